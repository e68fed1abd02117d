"""Bent values, withheld calls, log-probabilities and several choices, through the real clients."""

import json
import math

import ollama
import openai
import pytest
from serving import CHAT, MODEL, Json, Server, chat, record, stream_records

ORDER = record(order_number={"type": "integer", "minimum": 1000, "maximum": 9999})
TOO_LONG = "Extract the order number: order 58213 never came."
CITY = record(city={"type": "string", "maxLength": 20})


def client_of(server: Server) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")


@pytest.mark.parametrize("stream", [False, True])
def test_a_bent_value_is_named_in_the_reply(server: Server, stream: bool) -> None:
    response = server.http.post(CHAT, json=chat(TOO_LONG, ORDER, stream=stream)).raise_for_status()
    remarks = (stream_records(response)[-1] if stream else response.json())["turnstile"]
    assert remarks["overruled"] == [{"path": "/order_number", "wanted": "58213"}]
    assert "58213" in remarks["warnings"][0]


def test_a_bent_value_can_be_an_error(server: Server) -> None:
    response = server.http.post(CHAT, json=chat(TOO_LONG, ORDER, on_overrule="error", repairs=0))
    assert (response.status_code, response.json()["error"]["code"]) == (422, "answer_rejected")


@pytest.mark.parametrize("stream", [False, True])
def test_the_client_raises_for_a_call_that_is_withheld(server: Server, stream: bool) -> None:
    tool: Json = {"type": "function", "function": {"name": "cancel_order", "parameters": ORDER}}
    body = chat("Cancel the order with the order_number 58213.", tools=[tool], tool_choice="required", stream=stream)
    with pytest.raises(openai.APIError, match=r"withheld.*58213"):
        list(client_of(server).chat.completions.create(**body))


def test_logprobs_come_in_the_shape_of_each_client(server: Server) -> None:
    question = "Name the capital of France."
    choice = client_of(server).chat.completions.create(**chat(question, CITY, logprobs=True, top_logprobs=3)).choices[0]
    assert choice.logprobs and choice.logprobs.content
    tokens = choice.logprobs.content
    assert b"".join(bytes(token.bytes or ()) for token in tokens).decode() == choice.message.content
    assert all(len(token.top_logprobs) == 3 and token.logprob <= token.top_logprobs[0].logprob for token in tokens)
    assert all(sum(math.exp(top.logprob) for top in token.top_logprobs) < 1.001 for token in tokens)

    messages = [{"role": "user", "content": question}]
    reply = ollama.Client(server.url).chat(MODEL, messages, format=CITY, logprobs=True, top_logprobs=2)
    assert [token.logprob for token in reply.logprobs or ()] == [token.logprob for token in tokens]


def test_choices_differ_share_the_prompt_and_stream_the_same(server: Server) -> None:
    body = chat("The tide came in. " * 20 + "Name any city.", CITY, n=4, temperature=1.5, seed=3)
    cached = server.metric("cached_tokens_total")
    whole = client_of(server).chat.completions.create(**body)
    texts = [choice.message.content for choice in whole.choices]
    assert [choice.index for choice in whole.choices] == [0, 1, 2, 3] and len(set(texts)) > 1
    assert all("city" in json.loads(text or "") for text in texts) and whole.usage
    assert server.metric("cached_tokens_total") - cached >= 3 * (whole.usage.prompt_tokens - 1)

    streamed = [""] * 4
    for chunk in client_of(server).chat.completions.create(**body, stream=True):
        for choice in chunk.choices:
            streamed[choice.index] += choice.delta.content or ""
    assert streamed == texts
