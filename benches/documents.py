"""Measures `turnstile batch` on big inputs: the model's recall in a long document, and the start on a million rows.

python benches/documents.py target/release/turnstile recall [FLAGS OF BATCH]
python benches/documents.py target/release/turnstile rows [FLAGS OF BATCH]
"""

import csv
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ITEMS = 50
# Ten times the context of SmolLM2.
LEAST_WORDS = 74_000
KINDS = ["steel", "brass", "nylon", "rubber", "copper", "plastic", "oak", "glass", "cotton", "ceramic"]
PARTS = ["washers", "hinges", "clamps", "gaskets", "rollers"]
WHO = ["The night shift", "The foreman", "A driver", "The new clerk", "The cleaning crew", "Our neighbour"]
DID = ["swept the yard", "checked the gate", "came in early", "had nothing to report", "repainted the fence"]
WHEN = ["before lunch", "in the rain", "as usual", "after the meeting", "on a quiet morning"]
TEMPLATE = "{{ text }}\n\nList each product that is ordered in this log."
QUOTE = {"type": "string", "x-quote-of": "text", "x-whole-words": True, "maxLength": 40}
ORDER = {"type": "object", "properties": {"quantity": {"type": "integer"}, "product": QUOTE}}
ORDERS = {"type": "array", "items": ORDER | {"required": ["quantity", "product"]}}
SCHEMA = {"type": "object", "properties": {"orders": ORDERS}, "required": ["orders"]}


def log(dice: random.Random, words: int, products: list[str]) -> str:
    """Paragraphs about nothing, among which each product is ordered once."""
    count = words // 10
    sentences = [f"{dice.choice(WHO)} {dice.choice(DID)} {dice.choice(WHEN)}." for _ in range(count)]
    for place, product in zip(sorted(dice.sample(range(count), len(products))), products, strict=True):
        sentences[place] = f"We ordered {dice.randrange(2, 90)} {product}."
    return "\n\n".join(" ".join(sentences[start : start + 6]) for start in range(0, count, 6))


def recall(batch: list[str], folder: Path) -> None:
    dice, products = random.Random(1), [" ".join(pair) for pair in itertools.product(KINDS, PARTS)][:ITEMS]
    text = log(dice, LEAST_WORDS, products)
    (folder / "log.jsonl").write_text(json.dumps({"text": text}))
    examples = []
    for own in (["iron nails"], [], ["wool mats", "tin cups"]):
        short = log(dice, 60, own)
        orders = [{"quantity": int(n), "product": it} for n, it in re.findall(r"ordered (\d+) ([a-z ]+)", short)]
        examples.append({"text": short, "answer": {"orders": orders}})
    (folder / "examples.jsonl").write_text("\n".join(map(json.dumps, examples)))
    flags = ["--schema", json.dumps(SCHEMA), "--template", TEMPLATE, "--examples", "examples.jsonl", "--out", "-"]
    done = subprocess.run([*batch, "log.jsonl", *flags], cwd=folder, capture_output=True, text=True, check=False)
    record = json.loads(done.stdout or sys.exit(done.stderr))
    found = [order["product"] for order in record["value"]["orders"]]
    spans = [record["spans"][f"/orders/{number}/product"] for number in range(len(found))]
    assert [text[span["start"] : span["end"]] for span in spans] == found
    hits = [sum(item.endswith(product) for item in found) for product in products]
    tokens = record["usage"]["prompt_tokens"] - record["usage"]["cached_tokens"]
    print(
        f"{len(record['chunks'])} chunks, {tokens} tokens: {sum(count > 0 for count in hits)} of {ITEMS} found, "
        f"{sum(count > 1 for count in hits)} of them more than once, and {len(found) - sum(hits)} other items"
    )


def rows(batch: list[str], folder: Path) -> None:
    dice = random.Random(1)
    with (folder / "rows.csv").open("w", newline="") as table, (folder / "rows.jsonl").open("w") as lines:
        writer = csv.writer(table)
        writer.writerow(["id", "text"])
        for number in range(1_000_000):
            text = log(dice, 30, ["brass hinges"])
            writer.writerow([number, text])
            lines.write(json.dumps({"id": number, "text": text}) + "\n")
    for name, start in itertools.product(["rows.csv", "rows.jsonl"], ["fresh", "resumed"]):
        out = folder / f"{name}.out"
        before, began = out.stat().st_size if out.exists() else 0, time.monotonic()
        command = [*batch, name, "--schema", '{"type": "integer"}', "--max-tokens", "4", "--out", str(out)]
        process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        while not out.exists() or out.stat().st_size <= before:
            assert process.poll() is None, command
            time.sleep(0.01)
        seconds = time.monotonic() - began
        process.kill()
        peak, size = os.wait4(process.pid, 0)[2].ru_maxrss * 1024, (folder / name).stat().st_size
        print(f"{name} of {size / 1e6:.0f} MB, {start}: the first record after {seconds:.1f} s, in {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("recall", "rows"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        measure = recall if sys.argv[2] == "recall" else rows
        measure([os.path.abspath(sys.argv[1]), "batch", *sys.argv[3:]], Path(name))
