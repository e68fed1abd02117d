"""A program written against release 364b1f7. It uses every public name, option and keyword of the package.

Never edit this file. If it stops passing, a user's program has broken too: change the package.
It asserts only what that release's documentation promises. Newer names are tested elsewhere.
"""

import copy
import dataclasses
import json
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytest
import ray
import torch
import turnstile
import turnstile.ray
from pyarrow import parquet
from pydantic import BaseModel, Field, field_validator
from transformers import AutoModelForCausalLM, AutoTokenizer, LogitsProcessor
from turnstile import (
    DEFAULT_MODEL,
    Attempt,
    BatchError,
    Engine,
    Generation,
    ModelError,
    Options,
    PromptError,
    RejectedError,
    Request,
    Schema,
    SchemaError,
    Stream,
    Style,
    TokenLimitError,
    TurnstileError,
    TurnstileWarning,
    Violation,
    score,
    validate,
)
from turnstile.masks import Grammar, Matcher, Vocabulary, allocate_bitmask, apply_bitmask
from turnstile.transformers import SchemaLogitsProcessor

MODEL = "smollm2-135m"
HUB_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIXED = {"type": "object", "properties": {"unit": {"const": "kg"}, "ok": {"const": True}}, "required": ["unit", "ok"]}
WORD = {"type": "string", "minLength": 5, "maxLength": 12}
CODE = {"type": "string", "x-one-of": "codes"}
BACK_REFERENCE = {"properties": {"code": {"pattern": "(a)\\1"}}}
# At this temperature the allowed tokens are about equally likely, and very few of them end a string.
ENDLESS: Options = {"temperature": 100.0, "seed": 1, "max_tokens": 16, "show_schema": False}
END, NULL = 256, 257


class Review(BaseModel):
    stars: int = Field(ge=1, le=5)
    mood: Literal["happy", "angry"] = "happy"


class Story(BaseModel):
    text: str = Field(min_length=1)


class Never(BaseModel):
    count: int = Field(ge=0, le=9)

    @field_validator("count")
    @classmethod
    def refuse(cls, count: int) -> int:
        raise ValueError("no count will do")


@pytest.fixture(scope="module")
def engine() -> Engine:
    return Engine(model=MODEL, device="cpu", dtype="q8_0")


@pytest.fixture(scope="module")
def tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(HUB_ID, padding_side="left")


@pytest.fixture(scope="module")
def vocabulary() -> Vocabulary:
    """Each byte, an end id, and `null`."""
    return Vocabulary(tokens=[bytes([byte]) for byte in range(256)] + [b"", b"null"], end_ids=[END])


@pytest.fixture(scope="module")
def cluster() -> Iterator[None]:
    """conftest.py keeps it on loopback, with its usage statistics off."""
    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
    nodes: Callable[[], Any] = ray.nodes
    assert [node["NodeManagerAddress"] for node in nodes()] == ["127.0.0.1"]
    yield
    ray.shutdown()


def allowed(row: Any) -> list[int]:
    return [32 * at + bit for at, word in enumerate(row.tolist()) for bit in range(32) if word >> bit & 1]


def each_raises(*cases: tuple[type[Exception], Callable[[], object]]) -> None:
    for error, call in cases:
        with pytest.raises(error):
            call()


def test_constants_and_the_kinds_of_exceptions() -> None:
    assert DEFAULT_MODEL == "HuggingFaceTB/SmolLM2-360M-Instruct" and turnstile.__version__[0].isdigit()
    for error in [BatchError, ModelError, PromptError, RejectedError, SchemaError, TokenLimitError]:
        assert issubclass(error, TurnstileError)
    assert issubclass(TurnstileError, Exception) and issubclass(TurnstileWarning, UserWarning)


def test_a_schema_comes_from_a_dict_text_a_file_or_a_type(tmp_path: Path) -> None:
    (tmp_path / "word.json").write_text(json.dumps(WORD))
    (tmp_path / "word.yaml").write_text("type: string\nminLength: 5\nmaxLength: 12\n")
    for definition in [WORD, json.dumps(WORD), tmp_path / "word.json", tmp_path / "word.yaml"]:
        schema = Schema(definition)
        assert (schema.json_schema, schema.warnings) == (WORD, [])
    typed: Schema[Review] = Schema(definition=Review)
    assert typed.json_schema["required"] == ["stars", "mood"]
    assert Schema({"maximun": 3}).warnings
    grounded = pickle.loads(pickle.dumps(Schema(CODE, context={"codes": ["HB-8"]})))
    assert validate(grounded, '"HB-8"') == "HB-8"


@pytest.mark.parametrize(
    ("definition", "kind"),
    [
        ({"type": "text"}, "invalid"),
        ('{"type": "integer", "type": "string"}', "invalid"),
        (Path("no-such-schema.json"), "invalid"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "unsatisfiable"),
    ],
)
def test_a_refused_schema_has_a_kind(definition: Any, kind: str) -> None:
    with pytest.raises(SchemaError) as raised:
        Schema(definition)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.kind, error.pointer, str(error)) == (kind, raised.value.pointer, str(raised.value))


def test_validate() -> None:
    assert validate(Review, '{"stars": 2, "mood": "angry"}') == Review(stars=2, mood="angry")
    assert validate(schema=BACK_REFERENCE, text='So: {"code": "aa"}', extract=True) == {"code": "aa"}
    with pytest.raises(RejectedError) as raised:
        validate(Review, '{"stars": 6, "mood": "angry"}')
    [violation] = raised.value.errors
    path, keyword, message = violation
    assert (path, keyword, raised.value.generation) == ("/stars", "maximum", None)
    assert violation == Violation(path=violation.path, keyword=violation.keyword, message=violation.message)
    assert message in str(violation)
    for schema, text in [(Review, '{"stars": 2}'), (Never, '{"count": 1}'), (True, "So: 1")]:
        with pytest.raises(RejectedError):
            validate(schema, text)
    with pytest.warns(TurnstileWarning):
        validate({"maximun": 3}, "4")


def test_score() -> None:
    texts = ['{"a": "x", "b": 2}', '{"a": "X", "b": 3}', "no", '{"a": 1, "b": 2}']
    answers = [{"text": text, "expected": {"a": "x", "b": 2}} for text in texts]
    schema = {"properties": {"a": {"type": "string"}, "b": {"type": "integer"}}}
    rates = score(schema, answers)
    names = ["parses", "conformity", "exact_match", "per_field_accuracy", "truncated", "closed_early"]
    assert [rates[name] for name in names] == [0.75, 0.5, 0.25, 0.25, 0, 0]
    assert score(schema=schema, answers=iter(answers), scored=["/a"], loose_strings=True)["exact_match"] == 0.5


def test_ask_gives_an_object_or_plain_values(engine: Engine) -> None:
    review: Review = engine.ask(Review, "Rate this: Works well.")
    assert isinstance(review, Review) and review.model_fields_set == {"stars", "mood"}
    assert engine.ask(Literal["yes", "no"], "Is water wet?") in ("yes", "no")
    assert engine.ask(schema=CODE, prompt="Which?", context={"codes": ["HB-8"]}) == "HB-8"
    quote = Schema({"type": "string", "x-quote-of": "mail"}, context={"mail": "Ten nuts."})
    with ThreadPoolExecutor() as pool:
        assert pool.submit(engine.ask, quote, "What is ordered?").result() in "Ten nuts."


def test_a_generation_is_a_valid_document_with_its_record(engine: Engine) -> None:
    generation: Generation[Any] = engine.generate(schema=FIXED, prompt="Answer.")
    assert isinstance(generation, Generation)
    assert (generation.value, generation.text) == ({"unit": "kg", "ok": True}, '{"unit": "kg", "ok": true}')
    assert (generation.valid, generation.finish, generation.attempts, generation.extracted) == (True, "stop", 1, False)
    assert not (generation.steered or generation.warnings or generation.errors or generation.failed_attempts)
    assert [generation.reasoning, generation.extracted_from, generation.seed, generation.trace] == [None] * 4
    counts = {f"{kind}_tokens" for kind in ["prompt", "cached", "reasoning", "completion", "forced", "discarded"]}
    assert generation.usage.keys() >= counts | {"forward_passes"}
    assert generation.timing_ms.keys() >= {"compile", "prefill", "decode", "mask"}
    assert 0 < generation.usage["forced_tokens"] <= generation.usage["completion_tokens"]
    assert pickle.loads(pickle.dumps(generation)) == generation
    assert dataclasses.asdict(generation)["text"] == generation.text


def test_every_option_is_taken(engine: Engine) -> None:
    style: Style = {"key_order": "declared", "whitespace": "compact", "undeclared_keys": "omit"}
    options: Options = {
        **style,
        "system": "Be brief.",
        "context": None,
        "mode": "turnstile",
        "rules": [lambda value: None if value["ok"] else "It must be ok."],
        "repairs": 0,
        "extract": True,
        "show_schema": False,
        "trace": True,
        "max_tokens": 40,
        "max_thinking_tokens": 0,
        "on_limit": "cut",
        "temperature": 0.7,
        "top_k": 40,
        "top_p": 0.9,
        "min_p": 0.05,
        "repetition_penalty": 1.1,
        "seed": 7,
    }
    [generation] = engine.batch([Request(schema=FIXED, prompt="Answer.", **options)])
    assert (generation.text, generation.seed) == ('{"unit":"kg","ok":true}', 7)
    assert engine.ask(FIXED, "Answer.", **options) == engine.stream(FIXED, "Answer.", **options).result().value

    trace = generation.trace
    assert trace and "Be brief." in trace["prompt"] and '"properties"' not in trace["prompt"]
    assert "".join(step["text"] for step in trace["steps"]) == generation.text

    unset = engine.generate(FIXED, "?", system=None, repairs=None, max_thinking_tokens=None, top_k=None, seed=None)
    assert unset.value == generation.value
    wide = engine.ask(FIXED, "?", key_order="any", whitespace="spaced", show_schema=False)
    assert wide == generation.value
    assert engine.ask({"enum": [1]}, "?", whitespace="flexible", undeclared_keys="allow", on_limit="close") == 1


def test_a_seed_repeats_a_generation(engine: Engine) -> None:
    first = engine.generate(WORD, "A word.", temperature=1.5)
    assert first.seed is not None
    assert engine.generate(WORD, "A word.", temperature=1.5, seed=first.seed).text == first.text
    with pytest.warns(TurnstileWarning):
        engine.generate(FIXED, "?", top_k=3)


@pytest.mark.parametrize(("mode", "attempts"), [("sign", 1), ("json", 1), ("door", 2), ("turnstile", 2)])
def test_each_mode_makes_its_attempts(engine: Engine, mode: Any, attempts: int) -> None:
    with pytest.raises((RejectedError, TokenLimitError)) as raised:
        engine.generate(FIXED, "Answer.", mode=mode, max_tokens=16, show_schema=False, rules=[lambda value: "No."])
    assert isinstance(raised.value, RejectedError | TokenLimitError) and raised.value.generation
    assert (raised.value.generation.attempts, raised.value.generation.valid) == (attempts, False)


def test_rules_and_validators_are_repaired_and_then_raised(engine: Engine) -> None:
    with pytest.raises(RejectedError) as raised:
        engine.ask(Review, "Rate it.", rules=[lambda review: f"Not {type(review).__name__}."], repairs=2)
    error = pickle.loads(pickle.dumps(raised.value))
    assert [(violation.keyword, violation.message) for violation in error.errors] == [("rule", "Not Review.")]
    last = error.generation.failed_attempts[2]
    assert isinstance(last, Attempt) and (last.text, last.errors) == (error.generation.text, error.errors)
    assert last.finish == "stop" and error.generation.value is None

    with pytest.raises(RejectedError) as raised:
        engine.ask(Never, "Count.")
    assert raised.value.generation and raised.value.generation.attempts == 2
    with pytest.raises(ZeroDivisionError):
        engine.ask(FIXED, "?", rules=[lambda value: str(1 / 0)])


def test_the_token_limit_is_never_silent(engine: Engine) -> None:
    plain = Story.model_json_schema()
    with pytest.warns(TurnstileWarning):
        closed = engine.generate(plain, "A story.", **ENDLESS)
    assert (closed.valid, closed.finish, closed.steered) == (True, "length", ["/text"])
    closing: Options = {**ENDLESS, "on_limit": "close"}
    with pytest.warns(TurnstileWarning):
        assert engine.ask(Story, "A story.", **closing).text
    with pytest.raises(TokenLimitError):
        engine.generate(Story, "A story.", **ENDLESS)
    with pytest.raises(TokenLimitError) as raised:
        engine.ask(plain, "A story.", **ENDLESS)
    cut = pickle.loads(pickle.dumps(raised.value)).generation
    assert cut.finish == "length" and cut.text.startswith('{"text": "')


def test_a_stream_joins_to_the_document(engine: Engine) -> None:
    stream: Stream[Review] = engine.stream(schema=Review, prompt="Rate it.")
    assert isinstance(stream, Stream) and iter(stream) is stream
    pieces = [next(stream), *stream]
    assert "".join(pieces) == stream.result().text and isinstance(stream.result().value, Review)
    assert list(engine.stream(FIXED, "?", rules=[lambda value: None])) == ['{"unit": "kg", "ok": true}']
    with pytest.raises(RejectedError):
        list(engine.stream(Never, "Count."))


def test_a_batch_keeps_its_order_and_a_failure_loses_nothing(engine: Engine) -> None:
    requests = [Request({"enum": [10 * tens, 10 * tens + 1]}, "?", show_schema=False) for tens in (3, 2, 1)]
    generations = engine.batch(requests=iter(requests), batch_size=2)
    assert [generation.value // 10 for generation in generations] == [3, 2, 1]
    with pytest.raises(BatchError) as raised:
        engine.batch([requests[0], Request(BACK_REFERENCE, "?"), requests[1]])
    first, refusal, last = pickle.loads(pickle.dumps(raised.value)).results
    assert (first.value // 10, last.value // 10) == (3, 2) and isinstance(refusal, SchemaError)
    assert (refusal.kind, refusal.pointer) == ("unsupported", "/properties/code/pattern")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"max_tokens": 1}, SchemaError),
        ({"system": "a " * 9000}, PromptError),
        ({"mode": "wall"}, ValueError),
        ({"on_limit": "wait"}, ValueError),
        ({"key_order": "sorted"}, ValueError),
        ({"whitespace": "wide"}, ValueError),
        ({"undeclared_keys": "forbid"}, ValueError),
        ({"max_tokens": 0}, ValueError),
        ({"temperature": -1.0}, ValueError),
        ({"top_k": 0}, ValueError),
        ({"top_p": 2}, ValueError),
        ({"min_p": 2}, ValueError),
        ({"repetition_penalty": 0}, ValueError),
        ({"context": {"codes": 1}}, ValueError),
        ({"max_new_tokens": 2}, TypeError),
        ({"max_tokens": "2"}, TypeError),
        ({"temperature": "warm"}, TypeError),
        ({"system": 1}, TypeError),
        ({"context": "text"}, TypeError),
        ({"rules": lambda value: None}, TypeError),
        ({"rules": [lambda value: False]}, TypeError),
    ],
)
def test_each_wrong_option_has_its_exception(engine: Engine, options: Any, error: type[Exception]) -> None:
    with pytest.raises(error):
        engine.generate(FIXED, "?", **options)


def test_other_wrong_arguments_have_their_exceptions(engine: Engine, tmp_path: Path) -> None:
    wrong: Any = "wrong"
    number: Any = 1
    each_raises(
        (ModelError, lambda: Engine("nothing")),
        (ModelError, lambda: Engine(tmp_path)),
        (ModelError, lambda: Vocabulary.load("nothing")),
        (ValueError, lambda: Engine(MODEL, device=wrong)),
        (ValueError, lambda: Engine(MODEL, dtype=wrong)),
        (ValueError, lambda: engine.batch([], batch_size=0)),
        (ValueError, lambda: score(True, [{"text": "{}"}])),
        (ValueError, lambda: Vocabulary([b"a"], end_ids=[])),
        (TypeError, lambda: engine.batch([wrong])),
        (TypeError, lambda: engine.generate(FIXED, number)),
        (TypeError, lambda: Schema("schema.json")),
        (TypeError, lambda: validate(True, number)),
        (TypeError, lambda: Vocabulary.from_tokenizer(wrong)),
    )


def test_a_matcher_fills_a_bitmask_in_vllms_layout(vocabulary: Vocabulary) -> None:
    assert (vocabulary.size, vocabulary.end_ids) == (258, [END])
    schema = {"type": "object", "properties": {"n": {"enum": [7, None]}}, "required": ["n"]}
    grammar = Grammar(schema, vocabulary, key_order="any", whitespace="compact", undeclared_keys="omit")
    matcher: Matcher = grammar.matcher()
    assert isinstance(matcher, Matcher) and matcher.forced_bytes() == b'{"n":'
    for byte in matcher.forced_bytes():
        matcher.advance(np.int64(byte))

    bitmask = allocate_bitmask(rows=2, size=300)
    assert (bitmask.shape, bitmask.dtype.name, len(allowed(bitmask[1]))) == ((2, 10), "int32", 320)
    matcher.fill_bitmask(bitmask, row=1)
    assert (len(allowed(bitmask[0])), allowed(bitmask[1])) == (320, [ord("7"), ord("n"), NULL])
    matcher.fill_bitmask(bitmask=torch.from_numpy(bitmask))
    assert allowed(bitmask[0]) == allowed(bitmask[1])
    array_and_tensor: list[Any] = [np.zeros((2, 300)), torch.zeros(2, 300)]
    for logits in array_and_tensor:
        apply_bitmask(logits=logits, bitmask=bitmask)
        assert [token for token, logit in enumerate(logits[1].tolist()) if logit > -np.inf] == allowed(bitmask[1])

    forks = [matcher.copy(), copy.copy(matcher), copy.deepcopy(matcher)]
    matcher.advance(token=NULL)
    assert (matcher.completion(0), matcher.completion(max_tokens=1)) == (None, [ord("}")])
    assert not matcher.is_complete()
    matcher.advance(ord("}"))
    matcher.fill_bitmask(bitmask, 0)
    assert (matcher.text(), matcher.is_complete(), allowed(bitmask[0])) == (b'{"n":null}', True, [END])
    matcher.rollback()
    matcher.rollback(tokens=1)
    assert [one.text() for one in [matcher, *forks]] == [b'{"n":'] * 4

    each_raises(
        (ValueError, lambda: matcher.advance(END)),
        (ValueError, lambda: matcher.rollback(9)),
        (ValueError, lambda: matcher.fill_bitmask(allocate_bitmask(1, 32))),
        (ValueError, lambda: apply_bitmask(np.zeros((3, 300)), bitmask)),
        (TypeError, lambda: matcher.fill_bitmask(np.zeros((1, 9), np.int64))),
        (IndexError, lambda: matcher.fill_bitmask(bitmask, 2)),
        (SchemaError, lambda: Grammar(schema=BACK_REFERENCE, vocabulary=vocabulary)),
    )


def test_a_vocabulary_comes_from_bytes_a_model_or_a_tokenizer(tokenizer: Any) -> None:
    stripping = Vocabulary([bytes([byte]) for byte in range(256)] + [b""], [END], strips_leading_space=True)
    matcher = Grammar(bool, stripping).matcher()
    matcher.advance(ord(" "))
    assert matcher.text() == b""

    for vocabulary in [Vocabulary.load(model=MODEL), Vocabulary.from_tokenizer(tokenizer)]:
        assert vocabulary.size == len(tokenizer) and tokenizer.eos_token_id in vocabulary.end_ids
        matcher = Grammar(Schema(Review), vocabulary).matcher()
        assert isinstance(validate(Review, tokenizer.decode(matcher.completion(40))), Review)
    wide = Vocabulary.from_tokenizer(tokenizer=tokenizer.backend_tokenizer, size=50_000, end_ids=[0, 2])
    assert (wide.size, wide.end_ids) == (50_000, [0, 2])


def test_the_logits_processor_ends_every_document_within_the_limit(tokenizer: Any) -> None:
    model: Any = AutoModelForCausalLM.from_pretrained(HUB_ID, dtype=torch.float32)
    inputs = tokenizer(["A review:", "Is water wet?"], padding=True, return_tensors="pt")
    processor = SchemaLogitsProcessor(
        tokenizer=tokenizer,
        schemas=[Review, bool],
        max_new_tokens=40,
        end_ids=[tokenizer.eos_token_id],
        candidates=8,
        key_order="declared",
        whitespace="compact",
        undeclared_keys="omit",
    )
    assert isinstance(processor, LogitsProcessor)
    review, answer = processor.values(model.generate(**inputs, **processor.arguments))
    assert isinstance(review, Review) and isinstance(answer, bool) and processor.steered == [[], []]

    # Called directly, with scores that never want the string to end.
    processor = SchemaLogitsProcessor(tokenizer, str, max_new_tokens=4, end_ids=tokenizer.eos_token_id)
    ids, scores = inputs["input_ids"][1:], torch.zeros(1, len(tokenizer))
    scores[0, tokenizer.convert_tokens_to_ids(["a", '"'])] = torch.tensor([2.0, 1.0])
    with pytest.warns(TurnstileWarning):
        for _ in range(4):
            ids = torch.cat([ids, processor(input_ids=ids, scores=scores).argmax(1, keepdim=True)], 1)
    assert (processor.values(sequences=ids), processor.steered) == (["aa"], [[""]])
    with pytest.raises(ValueError):
        SchemaLogitsProcessor(tokenizer, bool, max_new_tokens=0)


@pytest.mark.usefixtures("cluster")
def test_ray_answers_a_file(tmp_path: Path) -> None:
    rows = [
        {"id": 1, "question": "Which?"},
        {"id": 2, "question": "?", "schema": FIXED, "system": "Be brief.", "temperature": 0.5, "seed": 4},
        {"id": 3, "question": "?", "context": {"codes": ["WN-4"]}, "max_thinking_tokens": 0},
        {"id": 4, "question": "?", "max_tokens": 1},
    ]
    source, destination = tmp_path / "rows.jsonl", tmp_path / "out"
    source.write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings: turnstile.ray.Settings = {
        "model": MODEL,
        "device": "cpu",
        "dtype": "q8_0",
        "workers": 1,
        "cpus_per_worker": 1,
        "gpus_per_worker": 0,
        "batch_size": 2,
        "prompt_column": "question",
        "result_column": "answer",
        "context": {"codes": ["HB-8"]},
        "show_schema": False,
    }
    counts = turnstile.ray.run(source=source, destination=destination, schema=CODE, **settings)
    assert (counts["rows"], counts["failed"], counts["closed_early"]) == (4, 1, 0)

    lines = [line for file in destination.iterdir() for line in file.read_text().splitlines()]
    written = sorted(map(json.loads, lines), key=lambda row: row["id"])
    results = [row.pop("answer") for row in written]
    assert written == rows
    assert [result["value"] for result in results] == ["HB-8", {"unit": "kg", "ok": True}, "WN-4", None]
    assert results[0].keys() >= {"text", "valid", "error", "finish", "steered", "warnings", "reasoning", "seed"}
    assert results[1]["seed"] == 4 and results[3]["error"] and not results[3]["valid"]

    wrong: Any = "csv"
    each_raises(
        (FileExistsError, lambda: turnstile.ray.run(source, destination, FIXED)),
        (FileNotFoundError, lambda: turnstile.ray.run(tmp_path / "absent", tmp_path / "new", FIXED)),
        (SchemaError, lambda: turnstile.ray.run(source, tmp_path / "new", BACK_REFERENCE)),
        (ValueError, lambda: turnstile.ray.run(source, tmp_path / "new", FIXED, output_format=wrong)),
        (ValueError, lambda: turnstile.ray.run(source, tmp_path / "new", FIXED, workers=0)),
    )


@pytest.mark.usefixtures("cluster")
def test_ray_writes_parquet_and_is_a_stage_of_a_dataset(tmp_path: Path) -> None:
    line = json.dumps({"prompt": "?", "schema": {"const": 7}})
    (tmp_path / "rows.jsonl").write_text(line + "\n")
    turnstile.ray.run(str(tmp_path / "rows.jsonl"), str(tmp_path / "out"), output_format="parquet", model=MODEL)
    [row] = parquet.read_table(tmp_path / "out").to_pylist()
    assert (row["input"], row["result"]["text"]) == (line, "7")

    dataset = ray.data.from_items([{"id": 1, "prompt": "Answer."}])
    [row] = turnstile.ray.generate(dataset=dataset, schema=FIXED, model=MODEL, whitespace="compact").take_all()
    assert (row["id"], row["result"]["text"]) == (1, '{"unit":"kg","ok":true}')
