"""Checks with a real model that drafts change no token: `turnstile batch` answers 200 requests with them and without.

    python scripts/check-drafts.py target/release/turnstile MODEL

Half of the requests are greedy and half are sampled. They extract, quote, label, repeat and write freely. Every other
pair asks for log-probabilities, and those have to be equal to the last digit too.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
REQUESTS = 200
MAX_TOKENS = 40


def rows() -> list[dict[str, Any]]:
    mails = (ROOT / "benches/race-engine/mails.txt").read_text().split("=====")
    lines = [line for mail in mails for line in mail.splitlines() if len(line) > 40]
    text, number = {"type": "string"}, {"type": "number"}
    kinds: list[tuple[str, dict[str, Any] | None]] = [
        ("Extract the fields.", {"subject": text, "first_number": number, "last_number": number}),
        ("Quote its main words.", {"quote": text | {"x-quote-of": "line"}}),
        ("What is it about?", {"topic": {"enum": ["an item for sale", "an item returned", "a greeting"]}, "why": text}),
        ("Repeat that line twice.", None),
        ("Write a poem about that.", None),
    ]
    made = []
    for index in range(REQUESTS):
        line, (task, fields) = lines[index // len(kinds) % len(lines)], kinds[index % len(kinds)]
        options = {"temperature": 0.8 * (index % 2), "seed": index, "show_schema": False, "max_tokens": MAX_TOKENS}
        options |= {"top_logprobs": 0} if index % 4 < 2 else {}
        row = {"prompt": f"{line}\n\n{task}", "context": {"line": line}, "options": options}
        schema = {"type": "object", "properties": fields, "required": list(fields)} if fields else None
        made.append(row | ({"schema": schema} if schema else {"regex": "(?s).+"}))
    return made


def run(program: str, model: str, flags: list[str]) -> list[dict[str, Any]]:
    command = [program, "batch", "-", "--out", "-", "--model", model, "--batch-size", "1", *flags]
    prompts = "".join(json.dumps(row) + "\n" for row in rows())
    done = subprocess.run(command, input=prompts, capture_output=True, text=True, check=False)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    if len(records) != REQUESTS or not all(record.get("text") for record in records):
        sys.exit(done.stderr)
    return records


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with_drafts, without = (run(sys.argv[1], sys.argv[2], flags) for flags in ([], ["--no-drafts"]))
    passes = [sum(record["usage"].pop("forward_passes") for record in records) for records in (with_drafts, without)]
    for record in with_drafts + without:
        del record["timing_ms"]
    differing = [ours["row"] for ours, plain in zip(with_drafts, without, strict=True) if ours != plain]
    print(f"{REQUESTS - len(differing)} of {REQUESTS} are the same, in {passes[0]} passes against {passes[1]}")
    sys.exit(f"these rows differ: {differing}" if differing else 0)


if __name__ == "__main__":
    main()
