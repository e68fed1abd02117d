"""Writes two GGUF files for `scripts/race-engine`: a few layers of a model with experts, and of a hybrid one.

Usage: wide_models.py FOLDER

They have the widths of Qwen3-30B-A3B and of Qwen3.5-4B, random weights in Q8_0, and SmolLM2's vocabulary, whose small
head leaves most of a step to the layers. It needs torch, transformers and sentencepiece, and `scripts/build-llama-cpp`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[1] / "target"))
MODELS: dict[str, dict[str, Any]] = {
    "qwen3_moe": {"num_hidden_layers": 4, "hidden_size": 2048, "head_dim": 128, "norm_topk_prob": True},
    "qwen3_5_text": {"num_hidden_layers": 8, "hidden_size": 2560, "intermediate_size": 9216},
}


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    for name, sizes in MODELS.items():
        config = AutoConfig.for_model(name, vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
        torch.manual_seed(1)
        with tempfile.TemporaryDirectory() as folder:
            AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            converter = [sys.executable, str(TARGET / "llama.cpp/source/convert_hf_to_gguf.py"), folder]
            converter += ["--no-mtp"] if name == "qwen3_5_text" else []
            subprocess.run([*converter, "--outtype", "q8_0", "--outfile", f"{sys.argv[1]}/{name}.gguf"], check=True)


if __name__ == "__main__":
    main()
