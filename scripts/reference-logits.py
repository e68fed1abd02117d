#!/usr/bin/env python3
"""Writes crates/testkit/reference-logits.jsonl: what the transformers library computes with small random models.

The decoder's tests rebuild the same weights from the tensors' names, so they need no Python. Run this again after
adding a case to random_models.py. It needs torch, safetensors and transformers.
"""

import json
import re
import tempfile
from pathlib import Path

import torch
from random_models import CASES, Config, tensors, unquantised
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

OUTPUT = Path(__file__).resolve().parent.parent / "crates/testkit/reference-logits.jsonl"
# Longer than a page of the cache, and than every window.
TOKENS = [(index * index * 7 + index * 13 + 5) % 96 for index in range(45)]
POSITIONS = [0, 9, 21, 33, 44]
LOGITS_KEPT = 12


def run(name: str, config: Config, folder: Path) -> Config:
    weights = tensors(config, folder)
    text_shapes = {key: list(tensor.shape) for key, tensor in weights.items() if "vision_tower" not in key}
    for matrix in [key.removesuffix("_blocks") for key in weights if key.endswith("_blocks")]:
        parts = weights.pop(f"{matrix}_blocks"), weights.pop(f"{matrix}_scales")
        weights[matrix] = convert_moe_packed_tensors(*parts).contiguous()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(unquantised(config)))

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    logits = model(torch.tensor([TOKENS])).logits[0]
    return {
        "name": name,
        "config": config,
        "tensors": by_pattern(text_shapes, config.get("text_config", config)["num_hidden_layers"]),
        "tokens": TOKENS,
        "logits": [[at, [round(logit, 5) for logit in logits[at, :LOGITS_KEPT].tolist()]] for at in POSITIONS],
    }


def by_pattern(shapes: dict[str, list[int]], layers: int) -> dict[str, list[int]]:
    """A tensor that every layer has in the same shape is listed once, with {} for the layer."""
    listed = {}
    for key, shape in shapes.items():
        pattern = re.sub(r"layers\.\d+", "layers.{}", key)
        listed[pattern if all(shapes.get(pattern.format(layer)) == shape for layer in range(layers)) else key] = shape
    return listed


def main() -> None:
    lines = []
    for name, config in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            lines.append(json.dumps(run(name, config, Path(folder)), separators=(",", ":")) + "\n")
    OUTPUT.write_text("".join(lines))


if __name__ == "__main__":
    main()
