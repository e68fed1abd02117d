"""Agent frameworks with their default settings. Each does its usual work, and none runs a call that the limit cut."""

import asyncio
import json
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import instructor
import openai
import pydantic_ai
import pytest
import smolagents
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai_like import OpenAILike
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from serving import Server

COMMAND = "rm -r /srv/app/cache/thumbnails/2019/old/holiday/pictures/from/the/north/coast/and/the/hills/above/it"
PROMPT = f"Run this command: {COMMAND}"
WHERE = "I live in Leeds, in England. Where do I live?"
# It falls inside the command, after the part that a stream holds back.
CUT_AT = 44


class Place(BaseModel):
    town: str
    country: str


class Run(BaseModel):
    command: str


class Shell:
    def __init__(self) -> None:
        self.commands: list[str] = []

        def run(command: str) -> str:
            """Run a shell command.

            Args:
                command: The command.
            """
            self.commands.append(command)
            return "Done."

        self.run = run


def assert_runs_only_a_whole_call(ask: Callable[[Shell, int | None], object]) -> None:
    """A framework may raise an error at a cut call, or go on without it."""
    cut, whole = Shell(), Shell()
    with suppress(Exception):
        ask(cut, CUT_AT)
    ask(whole, None)
    assert cut.commands == [] and set(whole.commands) == {COMMAND}


def test_the_vercel_ai_sdk(server: Server) -> None:
    script = Path(__file__).with_name("vercel.cjs")
    report = json.loads(subprocess.check_output(["node", script, f"{server.url}/v1", PROMPT, str(CUT_AT)]))
    assert list(report) == ["responses", "chat"]
    for found in report.values():
        assert "Sam" in found["answer"] and found["object"]["value"]["town"] == "Leeds" and found["object"]["parts"] > 1
        assert found["whole"] == [COMMAND, COMMAND] and found["cut"] == []


@pytest.mark.parametrize("streaming", [False, True])
def test_langchain(server: Server, streaming: bool) -> None:
    def model(limit: int | None) -> ChatOpenAI:
        return ChatOpenAI(base_url=f"{server.url}/v1", streaming=streaming, max_completion_tokens=limit)

    def ask(shell: Shell, limit: int | None) -> None:
        run = tool(shell.run, return_direct=True)
        # An answer with a schema of its own makes the agent require a call.
        create_agent(model(limit), [run], response_format=Place).invoke({"messages": [("user", PROMPT)]})

    assert model(None).with_structured_output(Place).invoke(WHERE).town == "Leeds"
    assert_runs_only_a_whole_call(ask)


@pytest.mark.parametrize("route", [OpenAIChatModel, OpenAIResponsesModel])
def test_pydantic_ai(server: Server, streams_arguments: bool, route: type[OpenAIChatModel]) -> None:
    async def outputs(output_type: object, prompt: str, limit: int | None) -> list[object]:
        agent = pydantic_ai.Agent(
            route("turnstile", provider=OpenAIProvider(f"{server.url}/v1")), output_type=output_type
        )
        async with agent.run_stream(prompt, model_settings={"max_tokens": limit} if limit else None) as result:
            if callable(output_type) and not isinstance(output_type, type):
                return [await result.get_output()]
            return [output async for output in result.stream_output(debounce_by=None)]

    runs = asyncio.run(outputs(Run, PROMPT, None))
    assert runs[-1] == Run(command=COMMAND) and (runs[0] != runs[-1]) == streams_arguments
    assert_runs_only_a_whole_call(lambda shell, limit: asyncio.run(outputs(shell.run, PROMPT, limit)))


def test_instructor(server: Server, streams_arguments: bool) -> None:
    client = instructor.from_openai(openai.OpenAI(base_url=f"{server.url}/v1"))

    def parts(limit: int | None) -> list[str | None]:
        messages = [{"role": "user", "content": PROMPT}]
        found = client.create_partial(model="turnstile", response_model=Run, messages=messages, max_tokens=limit)
        return [part.command for part in found]

    assert parts(None)[-1] == COMMAND and (len(set(parts(None))) > 2) == streams_arguments
    assert_runs_only_a_whole_call(lambda shell, limit: [shell.run(last) for last in parts(limit)[-1:] if last])


@pytest.mark.parametrize("streaming", [False, True])
def test_smolagents(server: Server, streaming: bool) -> None:
    def ask(shell: Shell, limit: int | None) -> None:
        model = smolagents.OpenAIModel("turnstile", api_base=f"{server.url}/v1", max_tokens=limit)
        agent = smolagents.ToolCallingAgent([smolagents.tool(shell.run)], model, stream_outputs=streaming)
        next(step for step in agent.run(PROMPT, stream=True) if isinstance(step, smolagents.ActionStep))

    assert_runs_only_a_whole_call(ask)


def test_smolagents_with_stop_strings_beside_a_schema(server: Server) -> None:
    model = smolagents.OpenAIModel("turnstile", api_base=f"{server.url}/v1")
    agent = smolagents.CodeAgent([], model, use_structured_outputs_internally=True)
    step = next(step for step in agent.run("What is 2 + 3?", stream=True) if isinstance(step, smolagents.ActionStep))
    assert set(json.loads(step.model_output)) == {"thought", "code"}


def test_llamaindex(server: Server) -> None:
    def ask(shell: Shell, limit: int | None) -> None:
        kinds = {"is_chat_model": True, "is_function_calling_model": True}
        model, run = OpenAILike(model="turnstile", api_base=f"{server.url}/v1", max_tokens=limit, **kinds), shell.run
        *_, reply = model.stream_chat_with_tools([FunctionTool.from_defaults(run)], PROMPT, tool_required=True)
        for call in model.get_tool_calls_from_response(reply):
            run(**call.tool_kwargs)

    assert (
        "Paris" in OpenAILike(model="turnstile", api_base=f"{server.url}/v1").complete("The capital of France is").text
    )
    assert_runs_only_a_whole_call(ask)
