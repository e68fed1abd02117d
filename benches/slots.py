"""Slot filling on the Snips validation set, with a nullable quote for each slot of the row's intent and no examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import quality
import turnstile
from quality import Json

PROMPT = "Extract the slots from this request: {}"


def schemas(rows: Sequence[Json]) -> dict[str, Json]:
    """By intent."""
    slots: dict[str, set[str]] = {}
    for row in rows:
        slots.setdefault(row["intent"], set()).update(row["slots"])
    quote = {"type": ["string", "null"], "x-quote-of": "text"}
    return {
        intent: {
            "type": "object",
            "properties": dict.fromkeys(sorted(names), quote),
            "required": sorted(names),
            "additionalProperties": False,
        }
        for intent, names in slots.items()
    }


def f1(rows: Sequence[Json], answers: Sequence[Json]) -> tuple[float, float, float]:
    """Precision, recall and F1 over all slots. A slot is right if its text is exactly the expected one."""
    pairs = zip(rows, answers, strict=True)
    right = sum(answer.get(slot) == text for row, answer in pairs for slot, text in row["slots"].items())
    given = sum(value is not None for answer in answers for value in answer.values())
    expected = sum(len(row["slots"]) for row in rows)
    return right / max(given, 1), right / expected, 2 * right / (given + expected)


def report(name: str, rows: Sequence[Json], generations: Sequence[turnstile.Generation[Any]]) -> None:
    precision, recall, score = f1(rows, [generation.value for generation in generations])
    line = f"{name}: precision {precision:.3f}, recall {recall:.3f}, F1 {score:.3f}"
    fields = [
        (generation.confidence[f"/{slot}"], value == row["slots"].get(slot), value is not None)
        for row, generation in zip(rows, generations, strict=True)
        if generation.confidence
        for slot, value in generation.value.items()
    ]
    if fields:
        filled = quality.auroc([(confidence, is_right) for confidence, is_right, is_filled in fields if is_filled])
        line += f"; AUROC {quality.auroc([field[:2] for field in fields]):.3f}, and of filled slots {filled:.3f}"
    print(line, flush=True)


def main() -> None:
    parser = quality.parser(__doc__)
    parser.add_argument("snips", type=Path, help="JSON Lines with intent, text and slots")
    parser.add_argument("--rows", default="::", help="a slice, as in 1::5")
    parser.add_argument("--prompt", default=PROMPT)
    args = parser.parse_args()
    rows = quality.rows(args.snips)
    by_intent, engine = schemas(rows), quality.engine(args.model)
    rows = rows[slice(*(int(part) if part else None for part in args.rows.split(":")))]
    rows.sort(key=lambda row: row["intent"])
    for name, options in (("version 1", quality.VERSION_1), ("default", {"confidence": True})):
        requests = [
            turnstile.Request(
                by_intent[row["intent"]], args.prompt.format(row["text"]), context={"text": row["text"]}, **options
            )
            for row in rows
        ]
        report(name, rows, engine.batch(requests))


if __name__ == "__main__":
    main()
