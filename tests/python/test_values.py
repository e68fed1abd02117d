"""Bent values, mending, confidence and classification, with the real model."""

import pytest
import torch
import turnstile
from pydantic import BaseModel, Field
from transformers import AutoModelForCausalLM, AutoTokenizer
from turnstile import Engine, Overruled

TOO_LONG = "Extract the order number: order 58213 never came."
DUE = {"type": "object", "properties": {"due": {"type": "string", "format": "date"}}, "required": ["due"]}


class Order(BaseModel):
    order_number: int | None = Field(ge=1000, le=9999)


@pytest.fixture(scope="module")
def engine() -> Engine:
    return Engine("smollm2-360m")


def test_a_bent_value_warns_and_can_be_null_or_raise(engine: Engine) -> None:
    with pytest.warns(turnstile.TurnstileWarning, match="58213"):
        assert engine.generate(Order, TOO_LONG).overruled == [Overruled("/order_number", "58213")]
    with pytest.warns(turnstile.TurnstileWarning, match="58213"):
        assert engine.ask(Order, TOO_LONG, on_overrule="null").order_number is None
    with pytest.warns(turnstile.TurnstileWarning), pytest.raises(turnstile.RejectedError, match="58213"):
        engine.ask(Order, TOO_LONG, on_overrule="error", repairs=0)


def test_a_mended_value_streams_once_and_has_a_confidence(engine: Engine) -> None:
    stream = engine.stream(DUE, "Extract: payment is due 28/11/2024.", confidence=True)
    assert "".join(stream) == '{"due": "2024-11-28"}'
    assert 0 < (stream.result().confidence or {})["/due"] <= 1


def test_logprobs_are_those_of_transformers() -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ours = Engine(name, dtype="f32").generate(DUE, "Extract: it is due 2024-11-28.", trace=True, top_logprobs=2)
    assert ours.trace and ours.logprobs
    prompt = AutoTokenizer.from_pretrained(name).encode(ours.trace["prompt"])
    tokens = [step["token"] for step in ours.trace["steps"] if not step["end"]]
    with torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        rows = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    for entry, token, row in zip(ours.logprobs, tokens, rows, strict=True):
        found = [entry["logprob"], *(top["logprob"] for top in entry["top_logprobs"])]
        assert found == pytest.approx([row[token].item(), *row.topk(2).values.tolist()], abs=0.01)


def test_texts_are_classified_alone_or_balanced(engine: Engine) -> None:
    labels = {"sports": None, "cooking": "recipes and food"}
    texts = ["The striker scored twice.", "Simmer the onions in butter."]
    results = engine.classify(labels, texts)
    assert [result.label for result in results] == ["sports", "cooking"]
    assert engine.classify(labels, texts[1]) == results[1]
    balanced = engine.classify(labels, texts, balance=True)
    assert sum(result.probabilities["sports"] for result in balanced) == pytest.approx(1, abs=0.01)
    assert engine.classify(labels, texts[0], offsets=balanced[0].offsets) == balanced[0]


def test_a_text_that_cannot_be_classified_costs_no_other(engine: Engine) -> None:
    with pytest.raises(turnstile.BatchError, match="text 0") as caught:
        engine.classify(["sports", "cooking"], ["", "The striker scored twice."])
    assert caught.value.results[1].label == "sports"
    with pytest.raises(ValueError, match="shares"):
        engine.classify(["a", "b"], ["x", "y"], balance={"a": 1})
    with pytest.raises(TypeError, match="list of names"):
        engine.classify("ab", "x")
