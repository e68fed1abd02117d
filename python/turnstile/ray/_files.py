"""JSON Lines or Parquet in, and either out."""

import io
import json
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, Unpack

import pyarrow as pa
import ray
from pyarrow import fs, parquet
from pydantic_core import to_json
from ray.data.datasource import BlockBasedFileDatasink

from .._core import columns_in
from ._worker import Settings, stage

Format = Literal["jsonl", "parquet"]
# Ray's own reader of JSON makes a timestamp of whatever looks like a date, and wants one type for each field.
LINE = "input"


def run(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    schema: object = None,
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
    if not sources:
        raise FileNotFoundError(f"{paths[0]} is neither a file nor a folder that holds any")
    if len(formats) != 1:
        raise ValueError(f"{paths[0]} holds .parquet files and others; give one kind")
    if _files(paths[1]):
        raise FileExistsError(f"{paths[1]} already holds files, which the results would be mixed with")
    if output_format not in (None, "jsonl", "parquet"):
        raise ValueError(f"output_format must be jsonl or parquet, but it is {output_format!r}")
    is_jsonl = formats == {"jsonl"}
    answer = stage(schema, LINE if is_jsonl else None, **settings)

    if is_jsonl:
        files = ray.data.read_binary_files(sources, filesystem=_system(paths[0])[0], include_paths=True)
        prompt = settings.get("prompt_column", "prompt")
        needed = columns_in(settings["template"]) if settings.get("template") else [prompt]
        rows = files.map_batches(
            partial(_lines, prompt=prompt, needed=needed, result=result),
            batch_size=None,
            batch_format="pyarrow",
        )
    else:
        rows = ray.data.read_parquet(sources, filesystem=_system(paths[0])[0])
    answered = answer(rows)
    # The workers may hold every CPU, and results should be written as they come. Ray starts a process for each task
    # that needs no CPU and finds none idle, so their number is capped.
    writers: dict[str, Any] = {"ray_remote_args": {"num_cpus": 0}, "concurrency": 1 + settings.get("workers", 1) // 4}
    if (output_format or formats.pop()) == "jsonl":
        answered.write_datasink(_JsonLines(paths[1], result, is_jsonl), **writers)
    else:
        answered.write_parquet(paths[1], **writers)
    return _count(paths[1], result)


def _files(path: str) -> list[str]:
    system, inside = _system(path)
    if system.get_file_info(inside).is_file:
        return [inside]
    found = system.get_file_info(fs.FileSelector(inside, allow_not_found=True, recursive=True))
    # Notebooks and file managers leave copies and notes under hidden names.
    return [file.path for file in found if file.is_file and not re.search("(^|/)[._]", file.path[len(inside) :])]


def _system(path: str) -> tuple[Any, str]:
    return fs.FileSystem.from_uri(path) if "://" in path else (fs.LocalFileSystem(), path)


def _lines(files: Any, prompt: str, needed: list[str], result: str) -> Iterator[Any]:
    """A fault in a file ends the job here, before any row is answered."""
    for file in files.to_pylist():
        try:
            text = file["bytes"].decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"{file['path']} is not UTF-8; save it as that ({error.reason})") from None
        lines = {number: line.strip() for number, line in enumerate(io.StringIO(text, None), 1) if line.strip()}
        names = set[str]()
        for number, line in lines.items():
            try:
                row = json.loads(line)
            except ValueError as error:
                raise ValueError(f"{file['path']}: line {number} is not JSON: {error}") from None
            if isinstance(row, str):
                lines[number] = json.dumps({prompt: row})
            elif not isinstance(row, dict) or result in row:
                raise ValueError(f"{file['path']}: line {number} must be a string, or an object without {result!r}")
            names.update([prompt] if isinstance(row, str) else row)
        if lines and (missing := [name for name in needed if name not in names]):
            raise ValueError(f"{file['path']}: no line has {missing[0]!r}; name the field in prompt_column or template")
        yield pa.table({LINE: pa.array(lines.values(), pa.string())})


class _JsonLines(BlockBasedFileDatasink):
    def __init__(self, path: str, result: str, has_lines: bool) -> None:
        super().__init__(path, file_format="jsonl")
        self.result, self.has_lines = result, has_lines

    def write_block_to_file(self, block: Any, file: Any) -> None:
        for row in block.to_arrow().to_pylist():
            result = row.pop(self.result)
            # A line and a document stay as they were written, to the last digit of their numbers.
            line = row[LINE] if self.has_lines else to_json(row, bytes_mode="base64", inf_nan_mode="strings").decode()
            value = re.sub("[\r\n]", " ", result["text"]) if result["valid"] else "null"
            added = f'{json.dumps(self.result)}: {{"value": {value}, {json.dumps(result)[1:]}'
            file.write(f"{line[:-1]}{', ' if line[1:-1].strip() else ''}{added}}}\n".encode())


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
