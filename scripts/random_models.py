"""Small models of every architecture, whose weights follow from the tensors' names."""

import json
import math
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

Config = dict[str, Any]

SIZES: Config = {
    "vocab_size": 100,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-3,
    "rope_theta": 500,
    "eos_token_id": 99,
    "pad_token_id": 98,
}
LLAMA3: Config = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LONGROPE: Config = {"type": "longrope", "short_factor": [1, 1.1, 1.5, 2, 3, 5], "long_factor": [1, 2, 3, 5, 7, 9]}
YARN: Config = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
GEMMA: Config = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 7, "num_hidden_layers": 7}
EXPERTS: Config = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
HYBRID: Config = {
    "num_hidden_layers": 5,
    "head_dim": 32,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500, "mrope_section": [2, 1, 1]},
}
GEMMA4: Config = {
    "num_hidden_layers": 6,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 7,
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "vocab_size_per_layer_input": 100,
    "final_logit_softcapping": 30.0,
}
GPT_OSS: Config = {
    "head_dim": 16,
    "sliding_window": 7,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "rope_scaling": {**YARN, "truncate": False},
}
VISION: Config = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def text_model(model_type: str, **fields: Any) -> Config:
    return {"model_type": model_type, **SIZES, **fields}


CASES: dict[str, Config] = {
    "llama": text_model("llama"),
    "llama, tied and scaled as Llama 3": text_model("llama", tie_word_embeddings=True, rope_scaling=LLAMA3),
    "llama, with sizes that fill no block": text_model("llama", hidden_size=40, intermediate_size=50, head_dim=6),
    "mistral": text_model("mistral", sliding_window=7, head_dim=24),
    "qwen2": text_model("qwen2", sliding_window=7, use_sliding_window=False, tie_word_embeddings=True),
    "qwen2, sliding from layer 1": text_model("qwen2", sliding_window=7, use_sliding_window=True, max_window_layers=1),
    "qwen3": text_model("qwen3", head_dim=32),
    "qwen3, with YaRN": text_model("qwen3", head_dim=32, rope_scaling=YARN),
    "llama, with every setting of YaRN": text_model(
        "llama",
        rope_scaling={**YARN, "beta_fast": 8, "beta_slow": 2, "mscale": 2.0, "mscale_all_dim": 0.5, "truncate": False},
    ),
    "smollm3": text_model("smollm3", num_hidden_layers=5),
    "smollm3, sliding where it does not rotate": text_model(
        "smollm3", no_rope_layers=[0, 1, 0], use_sliding_window=True, sliding_window=7, rope_scaling=YARN
    ),
    "phi3": text_model("phi3", num_key_value_heads=4, sliding_window=7),
    "phi3, with LongRoPE on part of each head": text_model(
        "phi3", original_max_position_embeddings=128, partial_rotary_factor=0.75, rope_scaling=LONGROPE
    ),
    "phi3, past LongRoPE's original context": text_model(
        "phi3", original_max_position_embeddings=32, partial_rotary_factor=0.75, rope_scaling=LONGROPE
    ),
    "ministral3": text_model(
        "ministral3",
        head_dim=32,
        rope_parameters={
            **YARN,
            "original_max_position_embeddings": 8,
            "factor": 64.0,
            "rope_theta": 500,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.3,
        },
    ),
    "qwen3_moe": text_model("qwen3_moe", **EXPERTS, head_dim=32, norm_topk_prob=True),
    "qwen3_moe, with a dense layer and weights as they come": text_model("qwen3_moe", **EXPERTS, mlp_only_layers=[1]),
    "qwen3_5": text_model("qwen3_5_text", **HYBRID),
    "qwen3_5_moe": text_model("qwen3_5_moe_text", **HYBRID, **EXPERTS, shared_expert_intermediate_size=64),
    "gemma4": text_model(
        "gemma4_text", **GEMMA4, hidden_size_per_layer_input=32, num_kv_shared_layers=2, use_double_wide_mlp=True
    ),
    "gemma4, with experts and keys for values": text_model(
        "gemma4_text",
        **GEMMA4,
        hidden_size_per_layer_input=0,
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        enable_moe_block=True,
        num_experts=6,
        top_k_experts=2,
        moe_intermediate_size=32,
    ),
    "gpt_oss": text_model("gpt_oss", **GPT_OSS),
    "gpt_oss, in MXFP4": text_model("gpt_oss", **GPT_OSS, quantization_config={"quant_method": "mxfp4"}),
    "gemma3": text_model("gemma3_text", **GEMMA),
    "gemma3, capped and in the newer spelling": text_model(
        "gemma3_text",
        head_dim=32,
        sliding_window=7,
        num_key_value_heads=1,
        query_pre_attn_scalar=20,
        final_logit_softcapping=3.0,
        layer_types=["full_attention", "sliding_attention", "full_attention"],
        rope_parameters={
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 900},
            "sliding_attention": {"rope_type": "default", "rope_theta": 50},
        },
    ),
    "gemma3, beside a vision tower": {
        "model_type": "gemma3",
        "text_config": text_model("gemma3_text", **GEMMA, rope_scaling={"rope_type": "linear", "factor": 8.0}),
        "vision_config": {**VISION, "image_size": 32, "patch_size": 2},
    },
}


def random(name: str, shape: torch.Size, centre: float) -> torch.Tensor:
    """The twin of `random` in crates/testkit/src/random.rs."""
    seed = 0
    for byte in name.encode():
        seed = (seed * 31 + byte) % 2**32
    bits = (torch.arange(shape.numel()) + seed) % 2**32
    for _ in range(3):
        bits = (bits ^ (bits >> 15)) * 0x2C1B3C6D % 2**32
    if name.endswith(("_blocks", "_scales")):
        return (bits >> 24 if name.endswith("_blocks") else 121 + (bits >> 24) % 3).reshape(shape).byte()
    centre, spread = (0.0, 2.0 / torch.tensor(math.sqrt(shape[-1]))) if len(shape) > 1 else (centre, 0.5)
    return (centre + spread * ((bits >> 8).float() / 2**23 - 1.0)).reshape(shape).bfloat16()


def unquantised(config: Config) -> Config:
    return {field: value for field, value in config.items() if field != "quantization_config"}


def tensors(config: Config, folder: Path) -> dict[str, torch.Tensor]:
    """The weights as a file on the hub would have them. It leaves files of its own in `folder`."""
    (folder / "config.json").write_text(json.dumps(unquantised(config)))
    # Saving gives the names that files have, which may differ from those in memory.
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    shapes = {}
    for key, tensor in load_file(folder / "model.safetensors").items():
        if "quantization_config" in config and re.search(r"experts\.\w+_proj$", key):
            experts, inputs, outputs = tensor.shape
            shapes[f"{key}_blocks"] = torch.Size([experts, outputs, inputs // 32, 16])
            shapes[f"{key}_scales"] = shapes[f"{key}_blocks"][:-1]
        else:
            shapes[key] = tensor.shape
    centre = 0.0 if config["model_type"].startswith(("gemma3", "qwen3_5")) else 1.0
    weights = {key: random(key, shape, centre) for key, shape in shapes.items()}
    # Gemma 4 does not scale its scores, and has small keys instead.
    small = [key for key in weights if config["model_type"].startswith("gemma4") and "k_norm" in key]
    return weights | {key: weights[key] / 4 for key in small}
