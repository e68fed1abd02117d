"""JSON Lines or Parquet in, and either out."""

import json
import os
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, Unpack

import pyarrow as pa
import ray
from pyarrow import fs, parquet
from pydantic_core import to_jsonable_python
from ray.data.datasource import BlockBasedFileDatasink

from .._schema import Schema, Untyped
from ._worker import Settings, stage

Format = Literal["jsonl", "parquet"]
# Ray's own reader of JSON makes a timestamp of whatever looks like a date, and wants one type for each field.
LINE = "input"


def run(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    schema: Schema[Any] | type | Untyped | None = None,
    *,
    output_format: Format | None = None,
    **settings: Unpack[Settings],
) -> dict[str, int]:
    """Answers each row of a file or a folder, and writes the rows with their `result` into a new folder, in no order.

    The output has the input's format unless `output_format` names one. It returns how many `rows` there were, and how
    many of them `failed` or were `closed_early`.
    """
    paths = [os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path) for path in (source, destination)]
    sources, result = _files(paths[0]), settings.get("result_column", "result")
    formats = {"parquet" if name.endswith(".parquet") else "jsonl" for name in sources}
    if len(formats) != 1:
        raise ValueError(
            f"{paths[0]} must hold JSON Lines files or .parquet files, and it holds {sources or 'nothing'}"
        )
    if _files(paths[1]):
        raise FileExistsError(f"{paths[1]} already holds files, which the results would be mixed with")
    if output_format not in (None, "jsonl", "parquet"):
        raise ValueError(f"output_format must be jsonl or parquet, but it is {output_format!r}")
    is_jsonl = formats == {"jsonl"}
    answer = stage(schema, LINE if is_jsonl else None, **settings)

    if is_jsonl:
        files = ray.data.read_binary_files(paths[0], include_paths=True)
        rows = files.map_batches(partial(_lines, result=result), batch_size=None, batch_format="pyarrow")
    else:
        rows = ray.data.read_parquet(paths[0])
    answered = answer(rows)
    # The workers may hold every CPU, and results should be written as they come.
    if (output_format or formats.pop()) == "jsonl":
        answered.write_datasink(_JsonLines(paths[1], result, is_jsonl), ray_remote_args={"num_cpus": 0})
    else:
        answered.write_parquet(paths[1], ray_remote_args={"num_cpus": 0})
    return _count(paths[1], result)


def _files(path: str) -> list[str]:
    system, inside = _system(path)
    if system.get_file_info(inside).is_file:
        return [inside]
    found = system.get_file_info(fs.FileSelector(inside, allow_not_found=True, recursive=True))
    return [file.path for file in found if file.is_file and not file.base_name.startswith((".", "_"))]


def _system(path: str) -> tuple[Any, str]:
    return fs.FileSystem.from_uri(path) if "://" in path else (fs.LocalFileSystem(), path)


def _lines(files: Any, result: str) -> Iterator[Any]:
    """A fault in a file ends the job here, before any row is answered."""
    for file in files.to_pylist():
        try:
            text = file["bytes"].decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"{file['path']} is not UTF-8; save it as that ({error.reason})") from None
        lines = {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if line.strip()}
        for number, line in lines.items():
            try:
                row = json.loads(line)
            except ValueError as error:
                raise ValueError(f"{file['path']}: line {number} is not JSON: {error}") from None
            if not isinstance(row, dict) or result in row:
                raise ValueError(f"{file['path']}: line {number} must be an object with no {result!r} of its own")
        yield pa.table({LINE: pa.array(lines.values(), pa.string())})


class _JsonLines(BlockBasedFileDatasink):
    def __init__(self, path: str, result: str, has_lines: bool) -> None:
        super().__init__(path, file_format="jsonl")
        self.result, self.has_lines = result, has_lines

    def write_block_to_file(self, block: Any, file: Any) -> None:
        for row in block.to_arrow().to_pylist():
            result = row.pop(self.result)
            result["value"] = json.loads(result["text"]) if result["valid"] else None
            fields = json.loads(row[LINE]) if self.has_lines else row
            file.write(json.dumps(fields | {self.result: result}, default=_for_json).encode() + b"\n")


def _for_json(value: Any) -> Any:
    """Parquet has dates, decimals and bytes."""
    return to_jsonable_python(value, bytes_mode="base64")


def _count(path: str, result: str) -> dict[str, int]:
    """From the files, so that it says what was written, whatever was retried."""
    system, counts = _system(path)[0], {"rows": 0, "failed": 0, "closed_early": 0}
    for name in _files(path):
        with system.open_input_file(name) as file:
            is_parquet = name.endswith(".parquet")
            rows = (
                parquet.read_table(file, columns=[result]).to_pylist()
                if is_parquet
                else map(json.loads, file.read().splitlines())
            )
            for outcome in (row[result] for row in rows):
                counts["rows"] += 1
                counts["failed"] += not outcome["valid"]
                counts["closed_early"] += outcome["valid"] and outcome["finish"] == "length"
    return counts
