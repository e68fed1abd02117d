#!/usr/bin/env python3
"""Writes crates/testkit/reference-logits.jsonl: what the transformers library computes with small random models.

The decoder's tests rebuild the same weights from the tensors' names, so they need no Python. Run this again after
adding a case. It needs torch, safetensors and transformers.
"""

import json
import math
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

Config = dict[str, Any]

OUTPUT = Path(__file__).resolve().parent.parent / "crates/testkit/reference-logits.jsonl"
# Longer than a page of the cache, and than every window below.
TOKENS = [(index * index * 7 + index * 13 + 5) % 96 for index in range(45)]
POSITIONS = [0, 9, 44]
LOGITS_KEPT = 12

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
LONGROPE: Config = {"type": "longrope", "short_factor": [1, 1.1, 1.5, 2, 3, 5], "long_factor": [9] * 6}
YARN: Config = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
GEMMA: Config = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 7, "num_hidden_layers": 7}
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
    centre, spread = (0.0, 2.0 / torch.tensor(math.sqrt(shape[1]))) if len(shape) == 2 else (centre, 0.5)
    return (centre + spread * ((bits >> 8).float() / 2**23 - 1.0)).reshape(shape).bfloat16()


def run(name: str, config: Config, folder: Path) -> Config:
    config_file, weights_file = folder / "config.json", folder / "model.safetensors"
    config_file.write_text(json.dumps(config))
    # Saving gives the names that files have, which may differ from those in memory.
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    config_file.write_text(json.dumps(config))
    shapes = {key: tensor.shape for key, tensor in load_file(weights_file).items()}
    centre = 0.0 if config["model_type"].startswith("gemma") else 1.0
    save_file({key: random(key, shape, centre) for key, shape in shapes.items()}, weights_file)

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    logits = model(torch.tensor([TOKENS])).logits[0]
    text_shapes = {key: shape for key, shape in shapes.items() if "vision_tower" not in key}
    return {
        "name": name,
        "config": config,
        "tensors": {re.sub(r"layers\.\d+", "layers.{}", key): list(shape) for key, shape in text_shapes.items()},
        "tokens": TOKENS,
        "logits": [[at, [round(logit, 5) for logit in logits[at, :LOGITS_KEPT].tolist()]] for at in POSITIONS],
    }


def main() -> None:
    lines = []
    for name, config in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            lines.append(json.dumps(run(name, config, Path(folder)), separators=(",", ":")) + "\n")
    OUTPUT.write_text("".join(lines))


if __name__ == "__main__":
    main()
