"""The engine, validation and scoring, with the real model."""

import json
import multiprocessing
import pickle
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pytest
import turnstile
from pydantic import AliasPath, BaseModel, Field, field_validator
from turnstile import Engine, Request, Schema

STORY = {"type": "object", "properties": {"story": {"type": "string", "minLength": 20}}, "required": ["story"]}
BACK_REFERENCE = {"properties": {"code": {"pattern": "(a)\\1"}}}
ORDER = "Order 9999 bolts, at once."


class Order(BaseModel):
    item: str = Field(max_length=20, alias="Item")
    quantity: int = Field(ge=1, le=50)
    urgency: Literal["low", "high"] = "low"


@dataclass
class Point:
    x: int = 0


@pytest.fixture(scope="module")
def engine() -> Engine:
    return Engine("smollm2-135m")


def test_a_class_gives_its_object_and_a_dict_gives_values(engine: Engine) -> None:
    order = engine.ask(Order, ORDER)
    assert isinstance(order, Order) and order.model_fields_set == {"item", "quantity", "urgency"}
    assert engine.generate(Point, "x is 3.").text.startswith('{"x": ')
    assert engine.ask(Literal["yes", "no"], "Is water wet?") in ("yes", "no")
    generation = engine.generate({"enum": [2, 4, 6]}, "How many legs has a dog?", temperature=1.0, seed=7)
    assert generation.value in (2, 4, 6) and (generation.seed, generation.finish) == (7, "stop")


def test_the_token_limit_is_never_silent(engine: Engine) -> None:
    with pytest.warns(turnstile.TurnstileWarning, match="/story") as caught:
        closed = engine.generate(STORY, "Tell a long story.", max_tokens=14)
    assert closed.finish == "length" and len(closed.value["story"]) >= 20 and caught[0].filename == __file__
    with pytest.raises(turnstile.TokenLimitError) as raised:
        engine.ask(STORY, "Tell a long story.", max_tokens=14)
    assert pickle.loads(pickle.dumps(raised.value)).generation.text.startswith('{"story": "')


@pytest.mark.parametrize(
    ("schema", "options", "error", "words"),
    [
        (BACK_REFERENCE, {}, turnstile.SchemaError, "/properties/code/pattern"),
        ('{"type": "integer", "type": "string"}', {}, turnstile.SchemaError, "repeated"),
        ({"maximum": float("nan")}, {}, turnstile.SchemaError, "not JSON"),
        (Path("nothing.json"), {}, turnstile.SchemaError, "nothing.json"),
        (threading.Thread, {}, turnstile.SchemaError, "has no JSON Schema"),
        (Order, {"max_tokens": 2}, turnstile.SchemaError, "the limit is 2"),
        (Order, {"system": "a " * 9000}, turnstile.PromptError, "context"),
        (Order, {"mode": "wall"}, ValueError, "turnstile, door, json, sign"),
        (Order, {"top_p": 2}, ValueError, "top-p"),
        (Order, {"max_new_tokens": 2}, TypeError, "max_new_tokens"),
        (Order, {"rules": [lambda order: 1 / 0]}, ZeroDivisionError, "zero"),
        (Order, {"rules": [lambda order: False]}, TypeError, "None or a sentence"),
    ],
)
def test_each_fault_has_its_exception(
    engine: Engine, schema: Any, options: Any, error: type[Exception], words: str
) -> None:
    with pytest.raises(error, match=words):
        engine.ask(schema, ORDER, **options)


@pytest.mark.parametrize("method", ["generate", "stream", "batch"])
def test_a_failure_comes_with_its_warnings(engine: Engine, method: str) -> None:
    question: Any = {"type": "array", "minItems": 1, "maxitems": 1}, "List ten fruits."
    options: Any = {"max_tokens": 4, "on_limit": "cut"}
    with pytest.warns(turnstile.TurnstileWarning, match="maxitems"), pytest.raises(turnstile.TurnstileError):
        if method == "batch":
            engine.batch([turnstile.Request(*question, **options)])
        else:
            list(getattr(engine, method)(*question, **options))


def test_a_missing_model_is_named() -> None:
    with pytest.raises(turnstile.ModelError, match="nothing"):
        Engine("nothing")


def test_a_validator_of_the_class_is_repaired_and_then_gives_its_reasons(engine: Engine) -> None:
    class Never(BaseModel):
        count: int = Field(ge=0, le=9)

        @field_validator("count")
        @classmethod
        def refuse(cls, count: int) -> int:
            raise ValueError("no count will do")

    with pytest.raises(turnstile.RejectedError, match="no count will do") as raised:
        engine.ask(Never, "Count.", repairs=2)
    assert raised.value.errors[0].path == "/count" and raised.value.generation
    assert len(raised.value.generation.failed_attempts) == 3


@pytest.mark.parametrize(("mode", "attempts"), [("sign", 1), ("json", 1), ("door", 2), ("turnstile", 2)])
def test_each_mode_makes_its_attempts(engine: Engine, mode: Any, attempts: int) -> None:
    with pytest.raises((turnstile.RejectedError, turnstile.TokenLimitError)) as raised:
        engine.ask(Order, ORDER, mode=mode, max_tokens=40, rules=[lambda order: "No."])
    assert raised.value.generation and raised.value.generation.attempts == attempts


def test_a_stream_joins_to_the_document(engine: Engine) -> None:
    stream = engine.stream(Order, ORDER, temperature=1.0, seed=1)
    pieces = list(stream)
    assert len(pieces) > 3 and "".join(pieces) == stream.result().text
    assert stream.result().value == engine.ask(Order, ORDER, temperature=1.0, seed=1)


def test_a_batch_keeps_its_order_and_a_failure_loses_nothing(engine: Engine) -> None:
    requests = [Request({"const": "x" * (9 - size)}, "?") for size in range(9)]
    assert [len(generation.value) for generation in engine.batch(requests, batch_size=4)] == list(range(9, 0, -1))
    with pytest.raises(turnstile.BatchError, match="1 of 3 requests failed; request 1") as raised:
        engine.batch([Request(Order, ORDER), Request(BACK_REFERENCE, "?"), requests[0]])
    assert [type(result).__name__ for result in raised.value.results] == ["Generation", "SchemaError", "Generation"]


def test_other_threads_run_while_the_model_does(engine: Engine) -> None:
    # With no switching by the clock, this thread runs only when the other lets go of the GIL by itself.
    interval, worker, turns = sys.getswitchinterval(), threading.Thread(target=engine.ask, args=(Order, ORDER)), 0
    sys.setswitchinterval(1000)
    try:
        worker.start()
        while worker.is_alive():
            worker.join(0.001)
            turns += 1
    finally:
        sys.setswitchinterval(interval)
    assert turns > 10


def test_a_schema_file_with_a_context_survives_pickling(engine: Engine, tmp_path: Path) -> None:
    file = tmp_path / "quote.yaml"
    file.write_text("\ufefftype: string\r\nx-quote-of: mail\r\n", encoding="utf-8")
    schema = pickle.loads(pickle.dumps(Schema(file, context={"mail": "Send twelve bolts."})))
    assert engine.ask(schema, "What is wanted?") in "Send twelve bolts."
    assert engine.ask(file, "What is wanted?", context={"mail": "Ten nuts."}) in "Ten nuts."


def test_no_answer_is_replaced_by_a_default_or_a_rounded_number(engine: Engine) -> None:
    class Nested(BaseModel):
        age: int = Field(7, validation_alias=AliasPath("person", "age"))

    class Renamed(BaseModel, json_schema_mode_override="serialization"):
        age: int = Field(7, ge=30, le=40, serialization_alias="years")
        ratio: float = float("inf")

    class Large(BaseModel):
        count: int

    with pytest.raises(turnstile.SchemaError, match="alias path"):
        Schema(Nested)
    assert engine.ask(Renamed, "Ann is 33. Her ratio is 2.").model_fields_set == {"age", "ratio"}
    assert engine.ask(Large, "The count is 123456789012345678901234.").count > 2**64


def test_a_forked_process_is_refused_and_does_not_hang(engine: Engine) -> None:
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(turnstile.ModelError, match="spawn"):
        pool.apply_async(Engine, ["smollm2-135m"]).get(60)


def test_validate() -> None:
    assert turnstile.validate(BACK_REFERENCE, 'So: {"code": "aa"}', extract=True) == {"code": "aa"}
    with pytest.raises(turnstile.RejectedError) as raised:
        turnstile.validate(Order, '{"Item": "bolt", "quantity": "7", "urgency": "low"}')
    assert [error[:2] for error in raised.value.errors] == [("/quantity", "type")]
    with pytest.warns(turnstile.TurnstileWarning, match="maximun"):
        turnstile.validate({"maximun": 3}, "4")


def test_score() -> None:
    schema = {"properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
    texts = [json.dumps({"a": 1, "b": 2}), json.dumps({"a": 1, "b": 3}), "no", json.dumps({"a": "1", "b": 2})]
    rates = turnstile.score(schema, [{"text": text, "expected": {"a": 1, "b": 2}} for text in texts])
    assert [rates[name] for name in ["conformity", "exact_match", "per_field_accuracy"]] == [0.5, 0.25, 0.375]
    with pytest.raises(ValueError, match="answer 0: missing field `expected`"):
        turnstile.score(schema, [{"text": "{}"}])
