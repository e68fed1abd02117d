"""The stage of a Ray pipeline that turns prompts into results."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, Unpack

import pyarrow as pa
import ray

from .._context import Content, contents
from .._core import DEFAULT_MODEL, columns_in
from .._engine import Engine
from .._errors import TurnstileError
from .._records import Generation, generation_from
from .._request import TEXT, Options, Request
from .._schema import Schema, compiled
from .._table import Recipe
from ..masks import Grammar, Vocabulary

# A worker that dies loses no more than this many rows' work.
ROWS_PER_TASK = 32
ROW_OPTIONS = ["system", "max_tokens", "max_thinking_tokens", "temperature", "seed"]
OVERRULED = pa.list_(pa.struct([("path", pa.string()), ("wanted", pa.string())]))
PLACE = [("start", pa.int64()), ("end", pa.int64())]
RESULT = pa.struct(
    [
        ("text", pa.string()),
        ("valid", pa.bool_()),
        ("error", pa.string()),
        ("finish", pa.string()),
        ("steered", pa.list_(pa.string())),
        ("warnings", pa.list_(pa.string())),
        ("reasoning", pa.string()),
        ("seed", pa.uint64()),
        ("overruled", OVERRULED),
        ("restated", OVERRULED),
        ("confidence", pa.list_(pa.struct([("path", pa.string()), ("probability", pa.float64())]))),
        ("spans", pa.list_(pa.struct([("path", pa.string()), ("context", pa.string()), *PLACE]))),
        ("conflicts", pa.list_(pa.struct([("path", pa.string()), ("values", pa.list_(pa.string()))]))),
    ]
)


class Settings(Options, total=False):
    """The options of every request, and how the work is shared out."""

    model: str
    device: Literal["auto", "cpu", "cuda", "metal"]
    dtype: Literal["auto", "f32", "f16", "bf16", "q8_0", "q4_0"]
    workers: int
    cpus_per_worker: int
    gpus_per_worker: float
    batch_size: int
    prompt_column: str
    template: str
    chunk_tokens: int
    result_column: str


def generate(dataset: Any, schema: object = None, **settings: Unpack[Settings]) -> Any:
    """`dataset` with one more column, `result`. A row that fails has `valid` false and an `error`, and the job goes on.

    A row has a `prompt`. It may also have a `schema` and a `context` of its own, as JSON text, and `system`,
    `max_tokens`, `max_thinking_tokens`, `temperature` and `seed`. With a `template` its columns are only data, as in
    `Engine.table`, and a long text is split.
    """
    return stage(schema, None, **settings)(dataset)


def stage(
    schema: Any,
    json_column: str | None,
    *,
    model: str = DEFAULT_MODEL,
    device: str = "auto",
    dtype: str = "auto",
    workers: int = 1,
    cpus_per_worker: int = 1,
    gpus_per_worker: float = 0,
    batch_size: int = 8,
    prompt_column: str = "prompt",
    template: str | None = None,
    chunk_tokens: int | None = None,
    result_column: str = "result",
    **options: Any,
) -> Callable[[Any], Any]:
    """Checks the settings before any worker starts. With a `json_column`, a row's fields are in that one."""
    if min(workers, cpus_per_worker, batch_size) < 1:
        raise ValueError("workers, cpus_per_worker and batch_size must be at least 1")
    if options.get("tools") or schema is TEXT:
        raise ValueError("a result holds a document, so a job takes a schema, and neither tools nor free text")
    if template is None and chunk_tokens is not None:
        raise ValueError("chunk_tokens splits the text in a template, so it needs one")
    needed = [prompt_column] if template is None else columns_in(template)
    given = contents(options.pop("context", None))
    try:
        schema = schema if schema is None else compiled(schema, given)
    except TurnstileError as error:
        # Rows may bring the contexts.
        if "needs the context" not in str(error):
            raise
    Request(True, "", **(options if template is None else options | {"examples": ()}))
    shared = (schema._contents if isinstance(schema, Schema) else {}) | given
    if isinstance(schema, Schema) and options.get("mode", "turnstile") == "turnstile":
        Grammar(schema, Vocabulary([bytes([byte]) for byte in range(256)] + [b""], end_ids=[256]))

    class TurnstileWorker:
        engine: Engine | None = None

        def __call__(self, table: Any) -> Any:
            # Ray would restart a worker whose constructor fails, and an error here ends the job with its cause.
            os.environ["RAYON_NUM_THREADS"] = str(cpus_per_worker)
            self.engine = self.engine or Engine(model, **dict[str, Any](device=device, dtype=dtype))
            names = table.column_names
            if not json_column and (not set(needed) <= set(names) or result_column in names):
                wanted = ", ".join(map(repr, needed))
                raise ValueError(f"the columns must include {wanted} and not {result_column!r}: {names}")
            rows = list(map(json.loads, table[json_column].to_pylist())) if json_column else table.to_pylist()
            if template is None:
                column = _of_prompts(self.engine, rows, prompt_column, schema, shared, options, batch_size)
            else:
                columns = list(dict.fromkeys([*(name for row in rows for name in row), *needed]))
                recipe = Recipe(schema, columns, [], template, chunk_tokens, options | {"context": shared})
                column = _of_cells(self.engine, rows, recipe, batch_size)
            return table.append_column(result_column, pa.array(column, RESULT))

    def apply(dataset: Any) -> Any:
        # The input is read first, so that the workers may then have every CPU of the cluster.
        rows = dataset.repartition(target_num_rows_per_block=ROWS_PER_TASK).materialize()
        cluster = ray.cluster_resources()
        if cluster.get("CPU", 0) < workers * cpus_per_worker or cluster.get("GPU", 0) < workers * gpus_per_worker:
            raise ValueError(
                f"{workers} workers need {workers * cpus_per_worker} CPUs and {workers * gpus_per_worker} GPUs, but "
                f"the cluster has {cluster.get('CPU', 0):g} and {cluster.get('GPU', 0):g}"
            )
        pool = ray.data.ActorPoolStrategy(size=workers)
        resources: dict[str, Any] = {"num_cpus": cpus_per_worker, "num_gpus": gpus_per_worker}
        return rows.map_batches(
            TurnstileWorker, batch_size=ROWS_PER_TASK, batch_format="pyarrow", compute=pool, **resources
        )

    return apply


def _of_prompts(
    engine: Engine,
    rows: list[Any],
    prompt_column: str,
    schema: Any,
    shared: dict[str, Content],
    options: dict[str, Any],
    batch_size: int,
) -> list[dict[str, Any]]:
    results: dict[int, Generation[Any] | Exception] = {}
    requests, warnings = {}, {}
    for index, row in enumerate(rows):
        try:
            requests[index], warnings[index] = _request(row, prompt_column, schema, shared, options)
        except (TurnstileError, ValueError, TypeError, OverflowError) as error:
            results[index] = error
    indices = list(requests)
    results |= {indices[place]: result for place, result in engine._run(requests.values(), batch_size)}
    return [_result(results[row], warnings.get(row, [])) for row in range(len(rows))]


def _of_cells(engine: Engine, rows: list[Any], recipe: Recipe, batch_size: int) -> list[dict[str, Any]]:
    outcomes = dict(recipe.answer(engine._core, ((row, {}) for row in rows), batch_size))
    in_order = (outcomes[row] for row in range(len(rows)))
    return [_result(generation_from(outcome) if isinstance(outcome, str) else outcome, []) for outcome in in_order]


def _request(
    row: Any, prompt_column: str, schema: Any, shared: dict[str, Content], options: dict[str, Any]
) -> tuple[Request[Any], list[str]]:
    """Also gives warnings, since a table may have a `temperature` or a `system` that means something else."""
    if not isinstance(row.get(prompt_column), str):
        raise ValueError(f"the row has no text under {prompt_column!r}")
    own, context = row.get("schema"), row.get("context")
    if own is None and schema is None:
        raise ValueError("the row has no schema, and none is given for all rows")
    with suppress(ValueError, TypeError):
        context = json.loads(context)
    # Many datasets have a column of that name for their own purposes.
    context = context if isinstance(context, dict) else {}
    if own is not None or context or not isinstance(schema, Schema):
        schema = compiled(schema if own is None else own, {**shared, **context})
    # pandas makes floats of a column of integers that has gaps.
    given = {name: row[name] for name in ROW_OPTIONS if row.get(name) is not None and row[name] == row[name]}
    whole: Any = {name: int(value) for name, value in given.items() if isinstance(value, float) and value.is_integer()}
    replaced = [name for name in given if options.get(name) not in (None, given[name])]
    warnings = [f"the row's field {name!r} replaces the job's option" for name in replaced]
    return Request(schema, row[prompt_column], **options | given | whole), warnings


def _result(result: Generation[Any] | Exception, warnings: list[str]) -> dict[str, Any]:
    generation = getattr(result, "generation", None) if isinstance(result, Exception) else result
    fields = {field.name: getattr(generation, field.name, None) for field in RESULT}
    fields["warnings"] = [*warnings, *(fields["warnings"] or ())]
    if generation:
        for name in ("overruled", "restated"):
            fields[name] = [{"path": value.path, "wanted": value.wanted} for value in getattr(generation, name)]
        if generation.confidence is not None:
            fields["confidence"] = [{"path": path, "probability": p} for path, p in generation.confidence.items()]
        if generation.spans is not None:
            fields["spans"] = [{"path": path, **span._asdict()} for path, span in generation.spans.items()]
        fields["conflicts"] = [
            {"path": conflict["path"], "values": [json.dumps(value) for value in conflict["values"]]}
            for conflict in generation.conflicts
        ]
    reason = " ".join([str(result), *getattr(result, "__notes__", ())]) if isinstance(result, Exception) else None
    return fields | ({"valid": False, "error": reason} if isinstance(result, Exception) else {})
