"""Times the decoding of the transformers library on a GPU, with its default settings. `scripts/check-gpu` runs it.

Usage: transformers_decode.py FOLDER BATCH...

The model has the folder's shapes and random weights, in bf16. It prints tokens a second by batch, as JSON.
"""

import json
import sys
import time
from typing import Any

import torch
import transformers

PROMPT_TOKENS = 256
STEPS = 48


def seconds(model: Any, batch: int, tokens: int) -> float:
    prompt = torch.randint(1000, (batch, PROMPT_TOKENS), device="cuda")
    torch.cuda.synchronize()
    start = time.perf_counter()
    model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=tokens, max_new_tokens=tokens)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    folder, *batches = sys.argv[1:]
    library: Any = transformers
    with torch.device("cuda"):
        model = library.AutoModelForCausalLM.from_config(
            library.AutoConfig.from_pretrained(folder), dtype=torch.bfloat16
        )
    speeds: dict[str, float | str] = {"version": transformers.__version__}
    for batch in map(int, batches):
        # The first run warms up every shape.
        _, whole, prefill = (seconds(model.eval(), batch, tokens) for tokens in (STEPS + 1, STEPS + 1, 1))
        speeds[str(batch)] = round(batch * STEPS / (whole - prefill), 1)
    print(json.dumps(speeds))


if __name__ == "__main__":
    main()
