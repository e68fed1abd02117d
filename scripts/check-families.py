"""Holds each family's GGUF files to llama.cpp: the same prompt tokens, and the same greedy tokens after them.

Usage: check-families.py [FAMILY...]

A small model with random weights gets the family's real vocabulary and template, and goes through llama.cpp's own
converter. Its folder has to give what its GGUF file does. Then the vocabularies' test texts have to tokenize as listed.
It needs torch, transformers, gguf, sentencepiece and mistral-common, and builds llama.cpp.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import vocabularies
from random_models import CASES, Config, tensors
from safetensors.torch import save_file
from transformers import AutoTokenizer

ROOT = Path(__file__).resolve().parents[1]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
SOURCES = TARGET / "llama.cpp/source"
VOCABULARIES = ["gemma-4", "qwen35", "qwen2", "llama-bpe", "llama-spm", "gpt-2"]
SEPARATOR = "\n__ggml_vocab_test__\n"
# How far apart the logit of a greedy token may be. With MXFP4, llama.cpp rounds the states to 8 bits.
CLOSE, CLOSE_IN_MXFP4 = 0.02, 0.2

CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name."}}, "required": ["city"]}
TOOL = {"type": "function", "function": {"name": "forecast", "description": "The weather.", "parameters": CITY}}
CALL = {"id": "call00001", "type": "function", "function": {"name": "forecast", "arguments": {"city": "Zürich"}}}
SYSTEM, ASK = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain in Zürich?\n\n😀 12345"}
CALLED = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "call00001", "name": "forecast", "content": "Rain."}
CHATS = [
    ([ASK], []),
    ([SYSTEM, ASK, {"role": "assistant", "content": "Yes."}, ASK], []),
    ([ASK, CALLED, RESULT], [TOOL]),
]


@cache
def vocabulary(name: str) -> Any:
    builders: dict[str, Callable[[], Any]] = {
        "gemma-4": lambda: vocabularies.gemma(SOURCES),
        "harmony": vocabularies.harmony,
        "tekken": vocabularies.tekken,
        "smollm3": lambda: AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B"),
    }
    return builders.get(name, lambda: vocabularies.qwen(SOURCES, name))()


def case(name: str, **changes: Any) -> Config:
    return CASES[name] | {"max_position_embeddings": 1024} | changes


# llama.cpp gives a recurrent layer's keys and values one size, and always rounds the ends of YaRN's ramp.
HYBRID: Config = {"linear_value_head_dim": 16}
ROUNDED: Config = {"rope_scaling": CASES["gpt_oss"]["rope_scaling"] | {"truncate": True}}
# Its GELU has 16 bits, which is enough to send a token to another expert at a near tie.
ALL: Config = {"top_k_experts": 6}
WHOLES = {
    "qwen3_5_text": ("qwen3_5", "Qwen3_5", "model.language_model."),
    "qwen3_5_moe_text": ("qwen3_5_moe", "Qwen3_5Moe", "model.language_model."),
    "gemma4_text": ("gemma4", "Gemma4", "model.language_model."),
    "ministral3": ("mistral3", "Mistral3", "language_model.model."),
}
# Each has a config, a vocabulary, a template unless that comes with one, and the dialect of its calls.
FAMILIES: dict[str, tuple[Config, str, str, str]] = {
    "smollm3": (case("smollm3"), "smollm3", "", "JSON"),
    "qwen3_moe": (case("qwen3_moe"), "qwen2", "Qwen-Qwen3-0.6B", "JSON"),
    "qwen3_5": (case("qwen3_5", **HYBRID), "qwen35", "Qwen3.5-4B", "Xml"),
    "qwen3_5_moe": (case("qwen3_5_moe", **HYBRID), "qwen35", "Qwen3.5-4B", "Xml"),
    "gemma4": (case("gemma4"), "gemma-4", "google-gemma-4-31B-it", "Gemma"),
    "gemma4_moe": (
        case("gemma4, with experts and keys for values", **ALL),
        "gemma-4",
        "google-gemma-4-31B-it",
        "Gemma",
    ),
    "gpt_oss": (case("gpt_oss", **ROUNDED), "harmony", "openai-gpt-oss-120b", "Harmony"),
    "gpt_oss_mxfp4": (case("gpt_oss, in MXFP4", **ROUNDED), "harmony", "openai-gpt-oss-120b", "Harmony"),
    "ministral3": (case("ministral3"), "tekken", "mistralai-Ministral-3-14B-Reasoning-2512", "Mistral"),
}


def as_published(config: Config, weights: dict[str, Any]) -> tuple[Config, dict[str, Any]]:
    """Most of these are a part of a model that also sees. Qwen 3.5 also has a layer that guesses further tokens."""
    if config["model_type"] not in WHOLES:
        return config, weights
    model_type, architecture, prefix = WHOLES[config["model_type"]]
    whole = {key.replace("model.", prefix, 1): tensor for key, tensor in weights.items()}
    if model_type.startswith("qwen3_5"):
        last = {key: tensor for key, tensor in weights.items() if key.startswith("model.layers.3.")}
        whole |= {key.replace("model.layers.3", "mtp.layers.0"): tensor.clone() for key, tensor in last.items()}
        for norm in ["norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"]:
            whole[f"mtp.{norm}.weight"] = weights["model.norm.weight"].clone()
        whole["mtp.fc.weight"] = weights["model.norm.weight"].repeat(config["hidden_size"], 2)
    text = {field: value for field, value in config.items() if field != "architectures"}
    outside = {"model_type": model_type, "architectures": [f"{architecture}ForConditionalGeneration"]}
    return outside | {"text_config": text, "tie_word_embeddings": config["tie_word_embeddings"]}, whole


def write(family: str, folder: Path) -> Path:
    config, name, template, _ = FAMILIES[family]
    tokenizer = vocabulary(name)
    config |= {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id, "pad_token_id": None}
    config |= {"bos_token_id": tokenizer.bos_token_id, "vocab_size_per_layer_input": len(tokenizer)}
    weights = tensors(config, folder)
    saved = json.loads((folder / "config.json").read_text()) | {
        "quantization_config": config.get("quantization_config")
    }
    saved, weights = as_published(saved, weights)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(saved))
    if template:
        tokenizer.chat_template = (SOURCES / f"models/templates/{template}.jinja").read_text()
    tokenizer.save_pretrained(folder)
    converter = [sys.executable, str(SOURCES / "convert_hf_to_gguf.py"), str(folder), "--outtype", "f32"]
    run = subprocess.run([*converter, "--outfile", str(folder / "model.gguf")], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return folder / "model.gguf"


def ask(program: Path, model: Path, jobs: list[Any]) -> list[Any]:
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    return [json.loads(line) for line in subprocess.check_output([program, model], input=lines.encode()).splitlines()]


def ours(model: Path, jobs: list[Any]) -> list[Any]:
    return ask(TARGET / "debug/examples/greedy", model, jobs)


def check(family: str, folder: Path) -> bool:
    file, jobs = write(family, folder), [{"messages": messages, "tools": tools} for messages, tools in CHATS]
    found, expected = ours(file, jobs), ask(TARGET / "llama.cpp/greedy", file, jobs)
    same = total = 0
    furthest = 0.0
    for own, theirs in zip(found, expected, strict=True):
        total += len(theirs["greedy"])
        for (token, logit), (their_token, their_logit) in zip(own["greedy"], theirs["greedy"], strict=True):
            # Where the tokens part, close logits show that it was a near tie.
            furthest = max(furthest, abs(logit - their_logit))
            if token != their_token:
                break
            same += 1
    verdicts = {
        "the prompts differ": [own["prompt"] for own in found] == [theirs["prompt"] for theirs in expected],
        "the logits differ": furthest < (CLOSE_IN_MXFP4 if "mxfp4" in family else CLOSE),
        "its folder differs": [tokens(own) for own in ours(folder, jobs)] == [tokens(own) for own in found],
        f"its calls are {found[0]['calls']}": found[0]["calls"] == FAMILIES[family][3],
    }
    faults = [fault for fault, is_right in verdicts.items() if not is_right]
    prompts = sum(len(own["prompt"]) for own in found)
    print(f"{family}: {prompts} prompt tokens, {same} of {total} greedy tokens, logits within {furthest:.1e}", *faults)
    return not faults


def tokens(answer: Any) -> list[int]:
    return [*answer["prompt"], *(token for token, _ in answer["greedy"])]


def check_vocabulary(name: str) -> bool:
    file = SOURCES / f"models/ggml-vocab-{name}.gguf"
    texts = Path(f"{file}.inp").read_bytes().decode().removesuffix(SEPARATOR).split(SEPARATOR)
    expected = [[int(token) for token in line.split()] for line in Path(f"{file}.out").read_text().splitlines()]
    wrong = [text for text, own, theirs in zip(texts, ours(file, [*texts]), expected, strict=True) if own != theirs]
    print(f"{name}: {len(texts) - len(wrong)} of {len(texts)} texts", *map(repr, wrong))
    return not wrong


def main() -> None:
    subprocess.run([ROOT / "scripts/build-llama-cpp"], check=True)
    subprocess.run(["cargo", "build", "--quiet", "--workspace", "--example", "greedy"], cwd=ROOT, check=True)
    verdicts = [check_vocabulary(name) for name in VOCABULARIES if not sys.argv[1:]]
    for family in sys.argv[1:] or FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append(check(family, Path(folder)))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
