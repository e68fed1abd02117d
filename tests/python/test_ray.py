"""A local Ray cluster with two workers."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
import ray
from jsonschema import validate
from pyarrow import parquet
from turnstile import SchemaError
from turnstile.ray import run

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 999}}, "required": ["n"]}
MODEL = "smollm2-135m"


@pytest.fixture(scope="module", autouse=True)
def cluster() -> Iterator[None]:
    ray.init(
        address="local",
        num_cpus=2,
        include_dashboard=False,
        object_store_memory=200 << 20,
    )
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    yield
    ray.shutdown()


def read(folder: Path) -> list[Any]:
    return [json.loads(line) for file in folder.iterdir() for line in file.read_bytes().splitlines()]


def workers() -> set[int]:
    """The processes of this test's cluster that are in the middle of some rows."""
    table = subprocess.check_output(["ps", "-e", "-ww", "-o", "pid=,ppid=,args="], text=True)
    processes = [
        (int(pid), int(parent), title) for pid, parent, title in (row.split(None, 2) for row in table.splitlines())
    ]
    children = {pid for pid, parent, _ in processes if parent == os.getpid()}
    return {pid for pid, parent, title in processes if parent in children and "TurnstileWorker)).submit" in title}


def test_every_row_comes_out_once_and_valid_though_a_worker_is_killed(tmp_path: Path) -> None:
    rows = [{"id": number, "prompt": f"The number is {number}."} for number in range(200)]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    out, seen, stopped, killed = tmp_path / "out", set(), None, False
    with ThreadPoolExecutor() as pool:
        job = pool.submit(run, tmp_path / "in.jsonl", out, SCHEMA, model=MODEL, workers=2)
        while not job.done():
            seen |= workers()
            # One worker is held with its rows until the other's are on disk, however fast the machine is.
            if seen and not stopped:
                os.kill(stopped := min(seen), signal.SIGSTOP)
            elif stopped and not killed and out.exists() and any(out.iterdir()):
                os.kill(stopped, signal.SIGKILL)
                killed = True
            time.sleep(0.1)
        assert job.result() == {"rows": 200, "failed": 0, "closed_early": 0}
    assert killed and len(seen) == 3
    results = sorted(read(out), key=lambda row: row["id"])
    for row in results:
        validate(row.pop("result")["value"], SCHEMA)
    assert results == rows


def test_rows_keep_their_own_fields_and_a_bad_one_fails_alone(tmp_path: Path) -> None:
    rows: list[Any] = [
        {"id": "2020-01-01", "prompt": "a\u2028b", "text": {"any": [1, "shape"]}},
        {"id": 2, "prompt": "?", "schema": {"type": "string", "x-one-of": "codes"}, "context": {"codes": ["HB-8"]}},
        {"id": 3, "prompt": "?", "max_tokens": 1},
        {"id": 4},
    ]
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    (tmp_path / "in.jsonl").write_bytes(text.encode())
    assert run(tmp_path / "in.jsonl", tmp_path / "out", SCHEMA, model=MODEL) == {
        "rows": 4,
        "failed": 2,
        "closed_early": 0,
    }
    written = read(tmp_path / "out")
    results = [row.pop("result") for row in written]
    assert written == rows and results[1]["value"] == "HB-8"
    assert "the limit is 1" in results[2]["error"] and "prompt" in results[3]["error"]
    with pytest.raises(SchemaError, match="/pattern"):
        run(tmp_path / "in.jsonl", tmp_path / "other", {"pattern": "(a)\\1"}, model=MODEL)
    with pytest.raises(ValueError, match="no line has 'question'"):
        run(tmp_path / "in.jsonl", tmp_path / "other", SCHEMA, model=MODEL, prompt_column="question")
    with pytest.raises(FileExistsError):
        run(tmp_path / "in.jsonl", tmp_path / "out", SCHEMA, model=MODEL)
    with pytest.raises(ValueError, match="3 workers need 3 CPUs"):
        run(tmp_path / "in.jsonl", tmp_path / "other", SCHEMA, model=MODEL, workers=3)


def test_parquet_keeps_its_columns_and_hidden_copies_are_passed_over(tmp_path: Path) -> None:
    table = pa.table(
        {"day": [date(2020, 1, 1)], "question": ["The number is 7."], "seed": [1.0], "context": ["Prose."]}
    )
    for folder in ["in/year=2020", "in/year=2021", "in/.ipynb_checkpoints"]:
        (tmp_path / folder).mkdir(parents=True)
        parquet.write_table(table, tmp_path / folder / "rows.parquet")
    run(tmp_path / "in", tmp_path / "out", SCHEMA, model=MODEL, prompt_column="question", seed=2)
    written = parquet.read_table(tmp_path / "out")
    assert written.drop_columns(["result", "year"]).equals(pa.concat_tables([table, table]))
    assert written["result"][0]["warnings"].as_py()[0] == "the row's field 'seed' replaces the job's option"
    validate(json.loads(written["result"][0]["text"].as_py()), SCHEMA)


def test_a_template_makes_the_prompts_and_a_quote_has_its_span(tmp_path: Path) -> None:
    rows = [{"mail": "Send it to Oslo.", "system": "metric"}, {"mail": "Deliver to Lima, please."}]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    schema = {"type": "string", "x-quote-of": "mail"}
    counts = run(tmp_path / "in.jsonl", tmp_path / "out", schema, model=MODEL, template="Which city? {{ mail }}")
    assert counts == {"rows": 2, "failed": 0, "closed_early": 0}
    for row in read(tmp_path / "out"):
        [span] = row["result"]["spans"]
        assert row["mail"][span["start"] : span["end"]] == row["result"]["value"]
