"""What it costs `turnstile batch` that each row has a text of its own, beside one long list that all rows share.

Run it with TURNSTILE_BINARY=target/release/turnstile. The two arms take turns, and write the same documents: in one the
text comes from `--context`, and in the other each row brings a copy, which is compiled as that row's own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SCHEMA = {
    "type": "object",
    "properties": {
        "quote": {"type": "string", "x-quote-of": "email", "maxLength": 20},
        "sku": {"type": ["string", "null"], "x-one-of": "skus", "maxLength": 40},
    },
    "required": ["quote", "sku"],
}
EMAIL = "Hello, please send 12 hex bolts, article SKU-0004417, by Friday. Thanks, Ann"


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float
    documents: list[str]


def write_inputs(folder: Path, rows: int, entries: int) -> dict[str, list[str]]:
    """The arguments of each arm."""
    (folder / "schema.json").write_text(json.dumps(SCHEMA))
    (folder / "email.txt").write_text(EMAIL)
    # Line by line, since a child's peak memory starts at that of this process.
    with (folder / "skus.txt").open("w") as file:
        file.writelines(f"SKU-{number * 7919 % 10_000_000:07}\n" for number in range(entries))
    for name, own in (("shared.jsonl", {}), ("own.jsonl", {"context": {"email": EMAIL}})):
        lines = (json.dumps({"prompt": f"Order {row}: what is ordered?", **own}) + "\n" for row in range(rows))
        (folder / name).write_text("".join(lines))
    common = ["--schema", "schema.json", "--context", "skus=skus.txt", "--out", "out.jsonl", "--seed", "1"]
    return {
        "everything shared": ["shared.jsonl", *common, "--context", "email=email.txt"],
        "a text each": ["own.jsonl", *common],
    }


def measure(command: list[str], folder: Path) -> Run:
    (folder / "out.jsonl").unlink(missing_ok=True)
    with (folder / "log.txt").open("w") as log:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stderr=log).pid, 0)
        seconds = time.perf_counter() - start
    if status != 0:
        sys.exit((folder / "log.txt").read_text())
    records = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, megabytes, sorted(record["text"] for record in records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    batch = [os.path.abspath(os.environ["TURNSTILE_BINARY"]), "batch", "--model", args.model]

    with tempfile.TemporaryDirectory() as name:
        arms = write_inputs(Path(name), args.rows, args.entries)
        rounds = [[measure(batch + arm, Path(name)) for arm in arms.values()] for _ in range(args.rounds)]
    if any(shared.documents != own.documents for shared, own in rounds):
        sys.exit("the two arms wrote different documents")

    by_arm = list(zip(*rounds, strict=True))
    seconds = [statistics.median(run.seconds for run in runs) for runs in by_arm]
    megabytes = [statistics.median(run.peak_megabytes for run in runs) for runs in by_arm]
    print(f"{f'{args.rows} rows, {args.entries:,} entries':32} seconds  peak MB")
    for index, arm in enumerate(arms):
        print(f"{arm:32} {seconds[index]:7.1f} {megabytes[index]:8.0f}")
    print(f"{'ratio':32} {seconds[1] / seconds[0]:7.2f} {megabytes[1] / megabytes[0]:8.2f}")


if __name__ == "__main__":
    main()
