"""With --stream-arguments a call's arguments come as they are written, and still no unfinished call can be run."""

import json
from collections.abc import Iterator

import openai
import pytest
from serving import CHAT, MODEL, Json, Server, chat, record, serve, stream_records
from test_cut_calls import FUNCTION, values

# The start of a string is held back, since it may yet be mended.
COMMAND = "rm -r /srv/app/cache/thumbnails/2019/old/holiday/pictures/from/the/north/coast/and/the/hills/above/it"
PROMPT = f"Run this command: {COMMAND}"
REQUESTS: dict[str, tuple[Json, str]] = {
    CHAT: (chat(PROMPT, tools=[{"type": "function", "function": FUNCTION}]), "max_tokens"),
    "/v1/responses": ({"input": PROMPT, "tools": [{"type": "function", **FUNCTION}]}, "max_output_tokens"),
}


@pytest.fixture(scope="module")
def server() -> Iterator[Server]:
    with serve("--stream-arguments") as running:
        yield running


def pieces(records: list[Json]) -> list[str]:
    deltas = [one["delta"] for one in records if one.get("type") == "response.function_call_arguments.delta"]
    return deltas or values([one.get("choices") for one in records], "arguments")


@pytest.mark.parametrize("route", REQUESTS)
def test_at_any_limit_the_arguments_are_whole_or_the_stream_ends_with_an_error(server: Server, route: str) -> None:
    (request, limit_name), cut = REQUESTS[route], 0
    for limit in range(1, 90):
        body = request | {limit_name: limit, "stream": True, "tool_choice": "required", "parallel_tool_calls": False}
        response = server.http.post(route, json=body)
        if response.status_code == 400:
            continue
        records = stream_records(response)
        if "error" not in records[-1]:
            break
        cut += len(pieces(records)) > 0
        assert records[-1]["error"]["code"] == "token_limit_reached" and "}" not in "".join(pieces(records))
    # With drafts, one piece may hold many tokens.
    assert json.loads("".join(pieces(records))) == {"command": COMMAND} and len(pieces(records)) > 2 and cut > 5


def test_a_withheld_call_ends_the_stream_with_an_error(server: Server) -> None:
    parameters = record(reason={"type": "string"}, amount={"type": "integer", "maximum": 100})
    tools = [{"type": "function", "function": {"name": "refund", "parameters": parameters}}]
    prompt = 'Call refund with {"reason": "the parcel came late and was wet through", "amount": 4500}'
    body = chat(prompt, tools=tools, tool_choice="required", parallel_tool_calls=False, stream=True)
    records = stream_records(server.http.post(CHAT, json=body))
    assert records[-1]["error"]["code"] == "tool_call_withheld" and "parcel" in "".join(pieces(records))
    assert "}" not in "".join(pieces(records))


def test_openais_helpers_put_the_call_together(server: Server) -> None:
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
    asked: Json = {"model": MODEL, "tool_choice": "required", "parallel_tool_calls": False}
    flat: Json = {"input": PROMPT, "tools": [{"type": "function", "strict": True, **FUNCTION}]}
    with client.responses.stream(**asked, **flat) as events:
        [item] = events.get_final_response().output
    nested: Json = chat(PROMPT, tools=[{"type": "function", "function": FUNCTION | {"strict": True}}])
    with client.chat.completions.stream(**asked | nested) as chunks:
        [call] = chunks.get_final_completion().choices[0].message.tool_calls or []
    assert item.type == "function_call" and item.name == call.function.name == "run"
    assert json.loads(item.arguments) == json.loads(call.function.arguments) == {"command": COMMAND}
