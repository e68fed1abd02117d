"""Turnstile's own options on every route, and the scheduler's promises."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import CHAT, MODEL, Json, Server, chat, record, serve, stream_records, wait_until

CITY = record(city={"type": "string", "maxLength": 20}, is_capital={"type": "boolean"})
QUESTION = "Name the largest city of France."
ROUTES = [CHAT, "/v1/responses", "/api/chat", "/api/generate"]


def body_for(route: str, schema: Json, **fields: object) -> Json:
    bodies: dict[str, Json] = {
        CHAT: chat(QUESTION, schema),
        "/v1/responses": {
            "input": QUESTION,
            "text": {"format": {"type": "json_schema", "name": "a", "schema": schema}},
        },
        "/api/chat": chat(QUESTION, format=schema, stream=False),
        "/api/generate": {"prompt": QUESTION, "format": schema, "stream": False},
    }
    return bodies[route] | {"model": MODEL} | fields


def text_of(reply: Json) -> str:
    if "choices" in reply:
        return str(reply["choices"][0]["message"]["content"])
    if "output" in reply:
        return str(reply["output"][0]["content"][0]["text"])
    return str(reply["message"]["content"] if "message" in reply else reply["response"])


def ask(server: Server, body: Json, route: str = CHAT) -> Json:
    return dict(server.http.post(route, json=body).raise_for_status().json())


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_takes_a_style_and_a_trace(server: Server, route: str) -> None:
    reply = ask(server, body_for(route, CITY, whitespace="compact", trace=True), route)
    trace = reply["turnstile"]["trace"]
    assert text_of(reply) == json.dumps(json.loads(text_of(reply)), separators=(",", ":"))
    assert "".join(step["text"] for step in trace["steps"]) == text_of(reply)
    assert trace["prompt"].startswith("<|im_start|>system\n") and trace["prompt"].endswith("<|im_start|>assistant\n")

    refusal = server.http.post(route, json=body_for(route, CITY, whitespace="wide"))
    assert refusal.status_code == 400 and "one of compact, spaced, flexible" in refusal.text


@pytest.mark.parametrize("route", ROUTES)
def test_an_answer_that_fails_the_door_check_is_an_error_with_its_attempts(server: Server, route: str) -> None:
    # Only the door check takes a back-reference, and no free answer fits this one.
    schema = record(code={"type": "string", "pattern": "^(zq)\\1$"})
    assert server.http.post(route, json=body_for(route, schema)).status_code == 400
    response = server.http.post(route, json=body_for(route, schema, mode="door", repairs=1, stop=["."]))
    error = response.json()["error"] if route.startswith("/v1") else response.json()
    assert response.status_code == 422 and len(error["turnstile"]["failed_attempts"]) == 2


def test_a_stream_shows_nothing_of_an_answer_that_is_rejected(server: Server) -> None:
    response = server.http.post(CHAT, json=chat(QUESTION, {"const": 7}, mode="sign", stop=".", stream=True))
    *chunks, last = stream_records(response)
    assert last["error"]["code"] == "answer_rejected"
    assert not any(chunk["choices"][0]["delta"].get("content") for chunk in chunks)


def test_a_cut_document_is_an_error_and_so_is_a_limit_that_is_given_twice(server: Server) -> None:
    cut = server.http.post(
        CHAT, json=chat("Go on.", {"type": "string"}, on_limit="cut", max_tokens=2, seed=1, temperature=9)
    )
    assert (cut.status_code, cut.json()["error"]["code"]) == (422, "token_limit_reached")
    twice = server.http.post("/v1/responses", json={"input": QUESTION, "max_output_tokens": 3, "max_tokens": 8})
    assert (twice.status_code, twice.json()["error"]["param"]) == (400, "max_tokens")


def test_any_object_is_the_same_however_it_is_asked_for(server: Server) -> None:
    bodies = [
        chat(QUESTION, {"type": "object"}, max_tokens=30),
        chat(QUESTION, {"type": "object"}, max_tokens=30, mode="json"),
        chat(QUESTION, response_format={"type": "json_object"}, max_tokens=30),
    ]
    assert len({text_of(ask(server, body)) for body in bodies}) == 1


def test_a_short_request_overtakes_a_long_prompt(server: Server) -> None:
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(ask, server, chat("The tide came in, and went out again. " * 150, max_tokens=1))
        wait_until(lambda: server.metric("running_requests") == 1)
        ask(server, chat("Is water wet?", max_tokens=1))
        assert server.metric("running_requests") == 1 and not long.done()


def test_past_the_memory_for_caches_requests_wait_and_give_the_same_replies(server: Server) -> None:
    bodies = [chat(f"Write about {number} ships.", max_tokens=60, temperature=1, seed=number) for number in range(6)]
    # A token of this model takes 23 KB, so two of these fit at the start, and not at the end.
    with serve("--cache-memory", "4M") as small, ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda body: ask(small, body), bodies)
        wait_until(lambda: small.metric("queue_length") > 0)
        assert [text_of(reply) for reply in replies] == [text_of(ask(server, body)) for body in bodies]
        oversized = ask(small, chat("The tide came in. " * 60, max_tokens=1))
    assert "more than the memory for caches" in oversized["turnstile"]["warnings"][0]
