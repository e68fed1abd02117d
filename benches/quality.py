"""What the measurements of answers share: the engine, the public tasks, and the settings before mending."""

import argparse
import gzip
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import turnstile

Json = dict[str, Any]

# The settings of stored results of version 1.
VERSION_1: Json = {"schema_prompt": "raw", "mend": False, "escapes": "any", "stop_loops": False}


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--model", default=turnstile.DEFAULT_MODEL)
    return arguments


def engine(model: str) -> turnstile.Engine:
    """The records say all that the warnings do."""
    warnings.simplefilter("ignore", turnstile.TurnstileWarning)
    return turnstile.Engine(model)


def rows(path: Path) -> list[Json]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def auroc(scored: Sequence[tuple[float, bool]]) -> float:
    """The chance that a right answer has a higher confidence than a wrong one. A tie counts as half."""
    right, wrong = ([score for score, is_right in scored if is_right is kind] for kind in (True, False))
    pairs = len(right) * len(wrong)
    return sum((a > b) + (a == b) / 2 for a in right for b in wrong) / pairs if pairs else float("nan")


def share(part: int, whole: int) -> str:
    return f"{part} of {whole}" + (f" ({part / whole:.0%})" if whole else "")
