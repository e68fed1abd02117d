"""The rows of a table, through a template: for `Engine.table`, and for the Ray stage."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, to_json

from . import _core
from ._context import contents
from ._errors import TurnstileError, warn
from ._request import TEXT, Judge, Outcome, Request
from ._schema import Schema, compiled

if TYPE_CHECKING:
    from pandas import DataFrame

Cells = Mapping[str, Any]
# How many rows are looked at to tell which column holds the text.
SAMPLE_ROWS = 100


@dataclass(frozen=True, kw_only=True)
class Ingredients:
    """What the native module makes a recipe from. Cells and answers are JSON text."""

    schema: _core.Schema
    contexts: list[Any]
    template: str | None
    columns: list[str]
    sample: str
    base: _core.Request
    options: dict[str, Any]
    chunk_tokens: int | None
    examples: list[tuple[str, str]]


class Recipe:
    """What all the rows have in common. A fault in it is raised here, before any row runs."""

    def __init__(
        self,
        schema: Any,
        columns: Sequence[str],
        sample: Sequence[Cells],
        template: str | None,
        chunk_tokens: int | None,
        options: Mapping[str, Any],
    ) -> None:
        if schema is None or schema is TEXT or options.get("tools"):
            raise ValueError("a table holds documents, so it takes a schema, and neither tools nor free text")
        options = dict(options)
        given = (schema._contents if isinstance(schema, Schema) else {}) | contents(options.pop("context", None))
        examples = [(_json(row), _json(answer)) for row, answer in options.pop("examples", ())]
        # Each row brings its own texts in place of these.
        schema = compiled(schema, dict.fromkeys(columns, "x") | given)
        request = Request(schema, "", **options)
        self.options, self.judge = request._options, Judge(request)
        ingredients = Ingredients(
            schema=schema._core,
            contexts=[content.core for content in given.values()],
            template=template,
            columns=list(columns),
            sample=json.dumps([{name: _as_text(cell) for name, cell in row.items()} for row in sample]),
            base=request._core.with_rule(self.judge) if request._rules or request._is_typed else request._core,
            options=self.options,
            chunk_tokens=chunk_tokens,
            examples=examples,
        )
        self.core = _core.Recipe(ingredients)

    def answer(
        self, engine: _core.Engine, rows: Iterable[tuple[Cells, dict[str, Any]]], batch_size: int
    ) -> Iterator[tuple[int, Outcome]]:
        """Each row's position and outcome, as they finish. A row comes with the options that are its own."""
        batch, waiting, used = _core.Documents(engine, batch_size), enumerate(rows), self.core.columns()
        while True:
            if batch.has_room() and (joining := next(waiting, None)):
                index, (cells, own) = joining
                try:
                    cells_used = _json({column: cells.get(column) for column in used})
                    batch.add(index, engine, self.core, cells_used, self.options | own)
                except (TurnstileError, ValueError, PydanticSerializationError) as error:
                    yield index, error
                continue
            if batch.is_empty():
                return
            finished = batch.step()
            if self.judge.raised:
                raise self.judge.raised
            yield from finished


def answer_frame(
    engine: _core.Engine,
    schema: object,
    frame: "DataFrame",
    template: str | None,
    explode: str | None,
    chunk_tokens: int | None,
    batch_size: int,
    options: dict[str, Any],
) -> "DataFrame":
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        raise TypeError(f"the rows are a pandas DataFrame, and not a {type(frame).__name__}")
    columns = [str(column) for column in frame.columns]
    if len(set(columns)) < len(columns):
        raise ValueError(f"each column needs a name of its own: {columns}")
    named = frame.set_axis(columns, axis="columns")
    recipe = Recipe(schema, columns, list(_cells(named.head(SAMPLE_ROWS))), template, chunk_tokens, options)
    recipe.core.flatten(explode, columns, [])

    seed = options.get("seed")
    cells = _cells(named[recipe.core.columns()])
    rows = ((row, {} if seed is None else {"seed": (seed + place) % 2**64}) for place, row in enumerate(cells))
    outcomes = dict(recipe.answer(engine, rows, batch_size))
    records = [_record(outcomes[place]) for place in range(len(frame))]
    header, flat = json.loads(recipe.core.flatten(explode, columns, records))

    places = [place for place, own in enumerate(flat) for _ in own]
    added = [row for own in flat for row in own]
    table = frame.iloc[places].copy()
    for number, name in enumerate(header):
        values = pandas.array([row[number] for row in added])
        # Parquet takes one type for a column.
        table[name] = values.astype("string") if values.dtype.name == "object" else values
    table["answer._record" if "_record" in columns else "_record"] = [records[place] for place in places]

    statuses = Counter(row[-3] for row in added if row[-3] != "ok")
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    warn([f"of {len(table)} rows: {counts}; see {header[-3]}"] if statuses else [], every_time=True)
    warn(dict.fromkeys(warning for record in records for warning in json.loads(record).get("warnings", ())))
    return table


def _cells(frame: "DataFrame") -> Iterator[Cells]:
    plain = frame.astype(object).where(frame.notna(), None)
    return (dict(zip(plain.columns, row, strict=True)) for row in plain.itertuples(index=False, name=None))


def _as_text(cell: Any) -> str | None:
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else None


def _json(value: Any) -> str:
    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return to_json(value, by_alias=True, inf_nan_mode="null", fallback=plain).decode()


def _record(outcome: Outcome) -> str:
    if isinstance(outcome, str):
        return outcome
    generation = getattr(outcome, "generation", None)
    kept = {"text": generation.text, "finish": generation.finish} if generation else {}
    return json.dumps(kept | {"valid": False, "error": str(outcome)})
