"""A tool call that the token limit cuts is never delivered."""

import asyncio
import json
from typing import Any

import agents
import openai
import pytest
from serving import CHAT, MODEL, Json, Server, chat, record, stream_records

COMMAND = "rm -r /srv/app/cache/thumbnails/2019/old"
PROMPT = f"Run this command: {COMMAND}"
FUNCTION = {"name": "run", "description": "Run a shell command.", "parameters": record(command={"type": "string"})}

agents.set_tracing_disabled(True)


def request(route: str, limit: int) -> Json:
    """The answer's schema is there so that the small model calls the tool when it is free to choose."""
    if route == "/v1/responses":
        text = {"format": {"type": "json_schema", "schema": {"type": "boolean"}}}
        return {"input": PROMPT, "tools": [{"type": "function", **FUNCTION}], "max_output_tokens": limit, "text": text}
    tools = [{"type": "function", "function": FUNCTION}]
    if route == CHAT:
        return chat(PROMPT, {"type": "boolean"}, tools=tools, max_tokens=limit)
    return chat(PROMPT, tools=tools, format={"type": "boolean"}, options={"num_predict": limit})


def values(records: Any, key: str) -> list[Any]:
    """What `key` has, at any depth."""
    if isinstance(records, list):
        return [value for item in records for value in values(item, key)]
    if isinstance(records, dict):
        return ([records[key]] if records.get(key) else []) + values(list(records.values()), key)
    return []


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("route", [CHAT, "/v1/responses", "/api/chat"])
def test_no_limit_delivers_part_of_a_call(server: Server, route: str, streamed: bool, choice: str) -> None:
    cut = 0
    for limit in range(1, 60):
        body = request(route, limit) | {"stream": streamed, "tool_choice": choice, "parallel_tool_calls": False}
        response = server.http.post(route, json=body)
        if response.status_code == 400:
            assert cut == 0 and "the shortest" in response.text
            continue
        records = stream_records(response) if streamed else [response.json()]
        if calls := values(records, "arguments"):
            assert all((json.loads(call) if isinstance(call, str) else call) == {"command": COMMAND} for call in calls)
            break
        [[warning]] = values(records, "warnings")
        if not warning.endswith("no tool was offered"):
            endings = [ending for key in ["finish_reason", "done_reason", "status"] for ending in values(records, key)]
            assert "tool calls" in warning and endings[-1] in ("length", "incomplete") and "rm -r" not in response.text
            cut += 1
    else:
        pytest.fail("the call was never delivered")
    assert cut > 10


@pytest.mark.parametrize("route", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
def test_an_agent_does_not_run_a_cut_command(server: Server, route: Any) -> None:
    commands = []

    @agents.function_tool
    def run(command: str) -> str:
        """Run a shell command."""
        commands.append(command)
        return "Done."

    async def ask(limit: int) -> None:
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
            settings = agents.ModelSettings(tool_choice="required", max_tokens=limit, parallel_tool_calls=False)
            agent = agents.Agent(
                name="Operator",
                model=route(MODEL, client),
                model_settings=settings,
                tools=[run],
                tool_use_behavior="stop_on_first_tool",
            )
            await asyncio.gather(agents.Runner.run(agent, PROMPT), return_exceptions=True)

    asyncio.run(ask(24))
    assert commands == []
    asyncio.run(ask(60))
    assert commands == [COMMAND]
