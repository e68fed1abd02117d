"""Messages, worked examples, tools, free text, traces and asyncio, with the real model."""

import asyncio
import json
import threading
from pathlib import Path
from typing import Any

import pytest
import turnstile
from pydantic import BaseModel, Field
from turnstile import TEXT, Engine, Request, Tool

EXAMPLES = Path(__file__).parents[2] / "examples/schemas"
ENDLESS = {"type": "string", "minLength": 6000}


class Weather(BaseModel):
    city: str = Field(max_length=20)


WEATHER = Tool("get_weather", "Gives the weather in a city.", Weather)


@pytest.fixture(scope="module")
def engine() -> Engine:
    return Engine("smollm2-135m")


def prompt_of(generation: turnstile.Generation[Any]) -> str:
    assert generation.trace
    return str(generation.trace["prompt"])


def test_free_text_ends_before_a_stop_string_and_streams_the_same(engine: Engine) -> None:
    whole = engine.ask(TEXT, "What is the capital of France?")
    assert "Paris" in whole
    assert engine.ask(TEXT, "What is the capital of France?", stop="aris") == whole[: whole.index("aris")]
    pieces = engine.stream(TEXT, "What is the capital of France?", stop=["?!", "aris"])
    assert "".join(pieces) == whole[: whole.index("aris")]
    with pytest.raises(turnstile.TokenLimitError):
        engine.ask(TEXT, "Tell a long story.", max_tokens=3)
    with pytest.warns(turnstile.TurnstileWarning, match="stop strings do not apply"):
        assert isinstance(engine.ask(Weather, "Paris.", stop="}"), Weather)


def test_messages_and_examples_reach_the_model_as_turns(engine: Engine) -> None:
    first = engine.generate(TEXT, "My name is Ada. Say hello.", stop=".")
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "My name is Ada. Say hello."},
        first.message,
        {"role": "user", "content": "What is my name?"},
    ]
    prompt = prompt_of(engine.generate(TEXT, messages, stop=" ", trace=True))
    assert prompt.startswith("<|im_start|>system\nBe brief.") and f"assistant\n{first.text}<|im_end|>" in prompt

    taught = engine.generate(
        Weather, "I live in Oslo.", examples=[("I live in Rome.", Weather(city="Rome"))], trace=True
    )
    assert 'assistant\n{"city": "Rome"}<|im_end|>' in prompt_of(taught) and taught.value.city == "Oslo"
    with pytest.raises(ValueError, match="example"):
        engine.generate(Weather, "I live in Oslo.", examples=[("I live in Rome.", {"town": "Rome"})])


def test_a_call_has_typed_arguments_and_its_result_goes_back(engine: Engine) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "What is the weather in Paris?"}]
    reply = engine.generate(TEXT, messages, tools=[WEATHER], require_tool_call=True, parallel_tool_calls=False)
    [call] = reply.tool_calls
    assert (call.name, call.arguments, reply.value) == ("get_weather", Weather(city="Paris"), None)

    messages += [reply.message, call.result("It is 18 degrees.")]
    assert "It is 18 degrees." in prompt_of(engine.generate(Weather, messages, trace=True))
    with pytest.raises(TypeError, match="use generate"):
        engine.ask(TEXT, messages, tools=[WEATHER])


def test_a_cut_call_is_never_returned(engine: Engine) -> None:
    shell = Tool("run", "Runs a command.", {"properties": {"command": {"type": "string"}}, "required": ["command"]})
    request: dict[str, Any] = {"tools": [shell], "require_tool_call": True, "parallel_tool_calls": False}
    prompt = "Run: rm -r /srv/app/cache/thumbnails/2019/old"
    tokens = engine.generate(TEXT, prompt, **request).usage["completion_tokens"]
    with pytest.raises(turnstile.TokenLimitError) as raised, pytest.warns(match="tool calls"):
        engine.generate(TEXT, prompt, max_tokens=tokens - 1, **request)
    assert raised.value.generation.tool_calls == []


def test_coroutines_get_the_answers_of_a_batch_and_a_cancelled_one_stops(engine: Engine) -> None:
    prompts = [f"I live in {city}." for city in ("Oslo", "Lima", "Rome", "Cairo")]

    finished: list[str] = []

    async def run() -> list[Weather]:
        endless = asyncio.create_task(engine.agenerate(ENDLESS, "Go on.", max_tokens=7000, rules=[finished.append]))
        answers = await asyncio.gather(*(engine.aask(Weather, prompt) for prompt in prompts))
        assert endless.cancel()
        with pytest.raises(turnstile.TokenLimitError):
            await engine.aask(TEXT, "Tell a long story.", max_tokens=3)
        return answers

    assert asyncio.run(run()) == [reply.value for reply in engine.batch(Request(Weather, text) for text in prompts)]
    for thread in threading.enumerate():
        if thread.name == "turnstile":
            thread.join()
    assert finished == []


@pytest.mark.filterwarnings("ignore::turnstile.TurnstileWarning")
def test_a_trace_changes_none_of_100_documents(engine: Engine) -> None:
    schemas = [json.loads((EXAMPLES / f"{name}.json").read_text()) for name in ("ticket", "reorder-bounded")]
    schemas += [Weather.model_json_schema(), {"type": "number"}, {"type": "object"}]

    def documents(trace: bool) -> list[tuple[object, ...]]:
        requests = [
            Request(
                schemas[number % 5],
                f"Order {number * 37} from Oslo came late.",
                temperature=number % 3 / 2,
                seed=number,
                repetition_penalty=1 + number % 4 // 3 / 5,
                max_tokens=48,
                trace=trace,
            )
            for number in range(100)
        ]
        replies = engine.batch(requests)
        assert all(bool(reply.trace) == trace for reply in replies)
        return [(reply.text, reply.finish, reply.steered, reply.usage["forced_tokens"]) for reply in replies]

    assert documents(trace=True) == documents(trace=False)
