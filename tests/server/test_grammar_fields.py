"""Other servers' fields for grammars, and OpenAI's custom tools, through OpenAI's own client."""

import asyncio
import json
import re
from typing import Any

import agents
import openai
import pytest
from serving import CHAT, MODEL, Json, Server, chat, stream_records

CAPITAL = "What is the capital of France?"
LARK, GBNF = 'start: "Rome" | "Paris"', 'root ::= "Rome" | "Paris"'
EITHER = {"type": "or", "elements": [{"type": "const_string", "value": city} for city in ("Rome", "Paris")]}
TAG = {"type": "structural_tag", "format": EITHER}
SUM = {"syntax": "lark", "definition": 'start: NUMBER " + " NUMBER\nNUMBER: /[0-9]{1,3}/'}
TOOL = {"name": "calculate", "description": "Works out a sum."}
ASK = "Calculate 17 + 25"

agents.set_tracing_disabled(True)


def client(server: Server) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")


@pytest.mark.parametrize(
    "fields",
    [
        {"guided_regex": "Rome|Paris"},
        {"guided_choice": ["Rome", "Paris"]},
        {"guided_grammar": LARK},
        {"guided_grammar": GBNF},
        {"grammar": GBNF},
        {"grammar": "%llguidance {}\n" + LARK},
        {"regex": "Rome|Paris", "grammar": ""},
        {"ebnf": GBNF},
        {"structured_outputs": {"regex": "Rome|Paris", "json": None}},
        {"structured_outputs": {"choice": ["Rome", "Paris"]}},
        {"structured_outputs": {"grammar": GBNF}},
        {"structured_outputs": {"structural_tag": json.dumps(TAG)}},
        {"response_format": TAG},
    ],
)
def test_each_field_gives_the_text_itself(server: Server, fields: Json) -> None:
    fields |= {"show_schema": False}
    reply = server.http.post(CHAT, json=chat(CAPITAL, **fields)).json()
    assert reply["choices"][0]["message"]["content"] == "Paris"
    chunks = stream_records(server.http.post(CHAT, json=chat(CAPITAL, stream=True, **fields)))
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == "Paris"


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"grammar": 'root ::= a\na ::= "x" b'}, "grammar", "line 2"),
        ({"guided_choice": []}, "guided_choice", "at least one"),
        ({"guided_regex": "a", "guided_json": {}}, "guided_regex", "send one"),
        ({"grammar": GBNF, "grammar_lazy": True}, "grammar_lazy", "not supported"),
        ({"structured_outputs": {"regex": r"(a)\1"}}, "structured_outputs.regex", "reference"),
    ],
)
def test_a_fault_is_a_400_that_names_its_field(server: Server, fields: Json, param: str, words: str) -> None:
    response = server.http.post(CHAT, json=chat(CAPITAL, **fields))
    assert (response.status_code, response.json()["error"]["param"]) == (400, param) and words in response.text


def test_a_text_that_reaches_the_limit_is_an_error_unless_closing_is_asked_for(server: Server) -> None:
    body = chat("Tell a long story.", guided_regex="[A-Za-z ,]+!", max_tokens=4)
    assert server.http.post(CHAT, json=body).json()["error"]["code"] == "token_limit_reached"
    assert "error" in stream_records(server.http.post(CHAT, json=body | {"stream": True}))[-1]
    [closed] = server.http.post(CHAT, json=body | {"on_limit": "close"}).json()["choices"]
    assert closed["finish_reason"] == "length" and closed["message"]["content"].endswith("!")


def test_a_custom_tool_in_responses_whole_streamed_and_sent_back(server: Server) -> None:
    tools: Any = [{"type": "custom", **TOOL, "format": {"type": "grammar", **SUM}}]
    request: Any = {"model": MODEL, "tools": tools, "tool_choice": {"type": "custom", "name": "calculate"}}
    [call] = client(server).responses.create(input=ASK, temperature=0, **request).output
    assert call.type == "custom_tool_call" and call.input == "17 + 25"

    with client(server).responses.stream(input=ASK, temperature=0, **request) as stream:
        pieces = [event.delta for event in stream if event.type == "response.custom_tool_call_input.delta"]
        assert "".join(pieces) == call.input and stream.get_final_response().output[0].type == call.type

    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "42"}
    history: Any = [{"role": "user", "content": ASK}, call, result]
    answer = client(server).responses.create(model=MODEL, input=history, tools=tools, tool_choice="none", temperature=0)
    assert "42" in answer.output_text


def test_a_custom_tool_in_chat_completions(server: Server) -> None:
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": r"\d{1,3} \+ \d{1,3}"}}
    request: Any = {"model": MODEL, "tools": [{"type": "custom", "custom": {**TOOL, "format": grammar}}]}
    messages: Any = [{"role": "user", "content": ASK}]
    request |= {"temperature": 0, "parallel_tool_calls": False}
    message = (
        client(server).chat.completions.create(messages=messages, tool_choice="required", **request).choices[0].message
    )
    [call] = message.tool_calls
    assert call.type == "custom" and re.fullmatch(r"\d+ \+ \d+", call.custom.input)
    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": "42"}]
    assert (
        client(server)
        .chat.completions.create(messages=messages, tool_choice="none", **request)
        .choices[0]
        .message.content
    )


def test_no_limit_delivers_part_of_a_custom_tools_input(server: Server) -> None:
    tools, inputs = [{"type": "custom", **TOOL, "format": {"type": "grammar", **SUM}}], []
    for limit in range(10, 40):
        body = {"input": ASK, "tools": tools, "tool_choice": "required", "max_output_tokens": limit, "temperature": 0}
        reply = server.http.post(
            "/v1/responses", json=body | {"on_limit": "close", "parallel_tool_calls": False}
        ).json()
        inputs += [item["input"] for item in reply.get("output", ()) if item["type"] == "custom_tool_call"]
    assert set(inputs) == {"17 + 25"} and len(inputs) < 30


def test_the_agents_sdk_runs_a_custom_tool(server: Server) -> None:
    inputs: list[str] = []

    async def calculate(_context: Any, text: str) -> str:
        inputs.append(text)
        return "42"

    grammar: Any = {"type": "grammar", **SUM}
    tool = agents.CustomTool(
        name="calculate", description=TOOL["description"], on_invoke_tool=calculate, format=grammar
    )
    model = agents.OpenAIResponsesModel(MODEL, openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none"))
    settings = agents.ModelSettings(tool_choice="required", temperature=0, parallel_tool_calls=False)
    agent = agents.Agent(name="sums", model=model, tools=[tool], model_settings=settings)
    assert "42" in asyncio.run(agents.Runner.run(agent, ASK)).final_output and inputs == ["17 + 25"]
