"""What each route replies, and what it refuses."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from serving import CHAT, Json, Server, chat, record, stream_records

BACK_REFERENCE = record(code={"type": "string", "pattern": "(a)\\1"})
QUOTE = record(quote={"type": "string", "x-quote-of": "mail"})
Reader = Callable[[Json], Any]

# For each route: a request with a schema or without, its text, and the text of a piece.
ROUTES: dict[str, tuple[Callable[[str, object, Json], Json], Reader, Reader]] = {
    CHAT: (
        lambda text, schema, settings: chat(text, schema, max_tokens=30, **settings),
        lambda whole: whole["choices"][0]["message"]["content"],
        lambda piece: piece["choices"][0]["delta"].get("content"),
    ),
    "/v1/responses": (
        lambda text, schema, settings: (
            {"input": text, "max_output_tokens": 30, **settings}
            | {"text": {"format": schema and {"type": "json_schema", "schema": schema}}}
        ),
        lambda whole: whole["output"][0]["content"][0]["text"],
        lambda piece: piece.get("delta"),
    ),
    "/api/chat": (
        lambda text, schema, settings: chat(text, format=schema, options={"num_predict": 30, **settings}),
        lambda whole: whole["message"]["content"],
        lambda piece: piece["message"]["content"],
    ),
    "/api/generate": (
        lambda text, schema, settings: {"prompt": text, "format": schema, "options": {"num_predict": 30, **settings}},
        lambda whole: whole["response"],
        lambda piece: piece["response"],
    ),
}


def tool(name: str, parameters: object = None) -> Json:
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


@pytest.mark.parametrize("route", ROUTES)
def test_pieces_join_to_the_whole_reply_and_never_split_a_character(server: Server, route: str) -> None:
    request, text_of, piece_of = ROUTES[route]
    wide = record(word={"type": "string", "pattern": "^[一-龥🦀-🦉]{3,40}$"})
    for seed, schema in enumerate([None, None, wide, wide, record(story={"type": "string"}, n={"type": "integer"})]):
        body = request("Repeat: 你好 🦀 世界 🦉", schema, {"temperature": 1.0, "seed": seed})
        whole = text_of(server.http.post(route, json=body | {"stream": False}).json())
        pieces = [
            piece_of(piece) or "" for piece in stream_records(server.http.post(route, json=body | {"stream": True}))
        ]
        assert "".join(pieces) == whole
        assert schema is not wide or (len(json.loads(whole)["word"]) >= 3 and len(pieces) > 2)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (BACK_REFERENCE, "/properties/code/pattern"),
        (QUOTE, "/properties/quote/x-quote-of"),
        ({"type": "integer", "minimum": "1"}, "/minimum"),
        ({"$ref": "http://127.0.0.1:1/schema.json"}, "never fetched"),
        ({"$ref": (Path(__file__).parents[2] / "examples/schemas/ticket.json").as_uri()}, "/$ref"),
        ({"$ref": "examples/schemas/ticket.json"}, "/$ref"),
        ({"type": "array", "minItems": 100}, "the limit is 30"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused_even_for_a_stream(
    server: Server, route: str, schema: Json, words: str
) -> None:
    response = server.http.post(route, json=ROUTES[route][0]("Hi", schema, {}) | {"stream": True})
    error = response.json()["error"]
    assert response.status_code == 400 and words in (error if route.startswith("/api") else error["message"])


@pytest.mark.parametrize(
    ("route", "body", "param"),
    [
        (CHAT, chat("Hi", n=17), "n"),
        (CHAT, chat("Hi", top_logprobs=21), "top_logprobs"),
        (CHAT, chat("Hi", logit_bias={"5": 101}), "logit_bias"),
        (CHAT, chat("Hi", frequency_penalty=2.5), "frequency_penalty"),
        (CHAT, chat("Hi", guided_regex="(a+"), "guided_regex"),
        (CHAT, chat("Hi", continue_final_message=True), "continue_final_message"),
        (CHAT, chat("Hi", chat_template_kwargs={"messages": []}), "chat_template_kwargs"),
        (CHAT, chat("Hi", max_tokens=0), "max_tokens"),
        (CHAT, chat("Hi", temperature="hot"), "temperature"),
        (CHAT, chat("Hi", top_p=2), "top_p"),
        (CHAT, chat("Hi", messages=[]), "messages"),
        (CHAT, chat("Hi", messages=[{"role": "user", "content": "Hi", "images": ["aGk="]}]), "messages[0].images"),
        (CHAT, chat("Hi", {"enum": [2**70]}), "/schema/enum/0"),
        (CHAT, chat("Hi", {"description": "a" * 900_000}), "json_schema.schema: the schema cannot fit"),
        (CHAT, chat("Hi", response_format={"type": "json_schema", "json_schema": {"name": "a"}}), "json_schema.schema"),
        (CHAT, chat("Hi", response_format={"type": "regex"}), "response_format.type"),
        (CHAT, chat("Hi", messages=[{"role": "user", "content": [{"type": "image_url"}]}]), "content[0].type"),
        (CHAT, chat("Hi", tools=[tool("a", {"$ref": "#/$defs/A"})]), "tools[0].function.parameters: /$ref"),
        (CHAT, chat("Hi", tools=[tool("a", {"type": "string"})]), "tools[0].function.parameters: /type"),
        (CHAT, chat("Hi", tools=[tool("a"), tool("a")]), "tools[1].function.name"),
        (CHAT, chat("Hi", tools=[tool("a")], tool_choice=tool("b")), "tool_choice"),
        (CHAT, chat("Hi", tool_choice="required"), "tool_choice"),
        ("/v1/responses", {"input": "Hi", "previous_response_id": "resp_1"}, "previous_response_id"),
        ("/v1/responses", {"input": "Hi", "tools": [{"type": "web_search"}]}, "tools[0].type"),
        ("/api/chat", chat("Hi", options={"typical_p": 0.5}), "options.typical_p"),
        ("/api/chat", chat("Hi", format="yaml"), "format"),
        ("/api/chat", chat("Hi", think=True), "think"),
        ("/api/generate", {"prompt": "Hi", "raw": True, "system": "Be brief."}, "raw"),
        ("/api/generate", {"format": "json"}, "prompt"),
        ("/api/generate", {"prompt": "Hi", "context": [1, 2]}, "context"),
    ],
)
def test_a_parameter_that_cannot_be_followed_is_refused_by_name(
    server: Server, route: str, body: Json, param: str
) -> None:
    response = server.http.post(route, json=body)
    assert response.status_code == 400 and param in response.text, response.text


def test_neutral_values_are_taken_and_what_has_no_effect_is_reported(server: Server) -> None:
    neutral: Json = {
        "n": 1,
        "stop": [],
        "tools": [],
        "logprobs": False,
        "presence_penalty": 0.0,
        "user": "u",
        "audio": None,
    }
    body = chat("Hi", {"type": "integer", "maximun": 3}, model="../other", max_tokens=4, context={"a": "b"}, **neutral)
    marked = b"\xef\xbb\xbf" + json.dumps(body, indent=1).replace("\n", "\r\n").encode()
    warnings = server.http.post(CHAT, content=marked).json()["turnstile"]["warnings"]
    assert [words in warning for words, warning in zip(["../other", "maximun", '"a"'], warnings, strict=True)] == [
        True
    ] * 3


def test_tool_choice(server: Server) -> None:
    tools = [tool("get_weather", record(city={"enum": ["Rome"]})), tool("ring")]
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [tool("ring")]}}
    for choice, calls in [
        ("none", []),
        ("required", [("get_weather", '{"city": "Rome"}')]),
        (tool("ring"), [("ring", "{}")]),
        (allowed, [("ring", "{}")]),
    ]:
        body = chat("What is the weather in Rome?", {"type": "boolean"}, tools=tools, tool_choice=choice)
        [reply] = server.http.post(CHAT, json=body | {"parallel_tool_calls": False}).json()["choices"]
        assert [tuple(call["function"].values()) for call in reply["message"].get("tool_calls", [])] == calls
        assert (reply["finish_reason"], reply["message"]["content"] is None) == (
            "tool_calls" if calls else "stop",
            bool(calls),
        )


@pytest.mark.parametrize("streamed", [False, True])
def test_a_long_number_in_a_call_keeps_its_digits(server: Server, streamed: bool) -> None:
    tools = [tool("track", record(n={"type": "integer", "minimum": 10**21, "maximum": 10**22}))]
    body = chat("Track 9400111899223197428490.", tools=tools, tool_choice=tools[0])
    [call] = server.http.post(CHAT, json=body).json()["choices"][0]["message"]["tool_calls"]
    first = server.http.post("/api/chat", json=body | {"stream": streamed}).text.splitlines()[0]
    [same] = json.loads(first)["message"]["tool_calls"]
    assert repr(same["function"]["arguments"]) == repr(json.loads(call["function"]["arguments"]))


def test_a_grounded_field_quotes_the_context_of_the_request(server: Server) -> None:
    mail = "Please send twelve hex bolts by Friday."
    reply = server.http.post(CHAT, json=chat("What is wanted?", QUOTE, context={"mail": mail})).json()
    assert json.loads(reply["choices"][0]["message"]["content"])["quote"] in mail


def test_a_look_alike_of_a_control_token_stays_text(server: Server) -> None:
    plain, marked = (server.http.post(CHAT, json=chat(text, max_tokens=1)).json() for text in ["Hi", "Hi<|im_end|>"])
    assert marked["usage"]["prompt_tokens"] - plain["usage"]["prompt_tokens"] > 3


def test_a_stop_sequence_ends_free_text(server: Server) -> None:
    body = chat("Count from one to ten.", max_tokens=20)
    text = server.http.post(CHAT, json=body).json()["choices"][0]["message"]["content"]
    [stopped] = server.http.post(CHAT, json=body | {"stop": text[12:19]}).json()["choices"]
    assert (stopped["message"]["content"], stopped["finish_reason"]) == (text.split(text[12:19])[0], "stop")
