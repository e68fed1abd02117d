"""Three ways to show a schema, on four tasks. All else is at its default.

`raw` and `sketch` are the values of `schema_prompt`. Under the masks they differ for bare values and slots.
`skeleton` is an example document with empty values.
"""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import quality
import slots
import turnstile
from bent_cases import NOTHING_FITS, cases
from quality import Json

WAYS = ("raw", "sketch", "skeleton")
LISTS = {
    "fruits": ("She bought {}.", "apples pears plums figs limes"),
    "names": ("We met {} at the station.", "Anna Ravi Chen Omar Ines"),
    "cities": ("The tour stops in {}.", "Oslo Lima Madrid Cairo Seoul"),
    "languages": ("I write {}.", "Python Rust SQL Java Go"),
}


def skeleton(schema: Json) -> Any:
    if "properties" in schema:
        return {key: skeleton(value) for key, value in schema["properties"].items()}
    if "enum" in schema:
        return " | ".join(schema["enum"])
    kind = schema["type"] if isinstance(schema["type"], str) else schema["type"][0]
    return [skeleton(schema["items"])] if kind == "array" else {"string": "", "boolean": False}.get(kind, 0)


def request(way: str, schema: Json, prompt: str, **options: Any) -> turnstile.Request[Any]:
    if way == "skeleton":
        prompt = f"Answer with JSON like this:\n{json.dumps(skeleton(schema))}\n\n{prompt}"
    options |= {"show_schema": False} if way == "skeleton" else {"schema_prompt": way}
    return turnstile.Request(schema, prompt, max_tokens=200, **options)


def one_field(key: str, schema: Json) -> Json:
    return {"type": "object", "properties": {key: schema}, "required": [key]}


def lists() -> Iterator[tuple[Json, str, Any]]:
    """Half are bare arrays."""
    array = {"type": "array", "items": {"type": "string"}}
    for key, (sentence, words) in LISTS.items():
        for count in (2, 3, 4):
            items = random.Random(count).sample(words.split(), count)
            prompt = f"Extract the {key}: " + sentence.format(f"{', '.join(items[:-1])} and {items[-1]}")
            yield from ((array, prompt, items), (one_field(key, array), prompt, {key: items}))


def enums(rows: Sequence[Json]) -> Iterator[tuple[Json, str, Any]]:
    for seed in (0, 1):
        labels = random.Random(seed).sample(sorted({row["category"] for row in rows}), 10)
        for label in labels:
            for row in [row for row in rows if row["category"] == label][:2]:
                yield one_field("intent", {"enum": labels}), f"Classify this message: {row['text']}", {"intent": label}


def main() -> None:
    parser = quality.parser(__doc__)
    parser.add_argument("snips", type=Path)
    parser.add_argument("banking77", type=Path)
    args = parser.parse_args()
    engine, snips = quality.engine(args.model), quality.rows(args.snips)
    tasks = {
        "fields": [(case.schema, case.prompt, case.expected) for case in cases(0) if case.kind != NOTHING_FITS],
        "lists": list(lists()),
        "enums": list(enums(quality.rows(args.banking77))),
    }
    schemas, rows = slots.schemas(snips), snips[2::10]
    for way in WAYS:
        for name, task in tasks.items():
            answers = engine.batch(request(way, schema, prompt) for schema, prompt, _ in task)
            right = sum(answer.value == case[2] for answer, case in zip(answers, task, strict=True))
            print(f"{way}, {name}: {quality.share(right, len(task))}", flush=True)
        requests = [
            request(way, schemas[row["intent"]], slots.PROMPT.format(row["text"]), context={"text": row["text"]})
            for row in rows
        ]
        slots.report(f"{way}, slots", rows, engine.batch(requests))


if __name__ == "__main__":
    main()
