"""The real openai, openai-agents and ollama packages, with nothing changed but the URL."""

import asyncio
import re
from typing import Any, Literal

import agents
import ollama
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, Field, TypeAdapter
from serving import CHAT, MODEL, Server, chat, stream_records

agents.set_tracing_disabled(True)
each_way = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


class Card(BaseModel):
    last_digits: str = Field(pattern=r"^[0-9]{4}$")


class Transfer(BaseModel):
    days: int = Field(ge=1, le=30)


class Order(BaseModel):
    item: str = Field(min_length=1, max_length=20)
    quantity: int = Field(ge=1, le=50)
    urgency: Literal["low", "high"]
    payment: Card | Transfer


class Weather(BaseModel):
    city: str = Field(max_length=30)
    degrees: int = Field(ge=-50, le=60)


ORDER: Any = [{"role": "user", "content": "Order 9999 bolts, at once, on the card that ends in 4417."}]


@pytest.fixture
def client(server: Server) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


@each_way
def test_chat_completions_parse(client: openai.OpenAI, streamed: bool) -> None:
    if streamed:
        with client.chat.completions.stream(model="gpt-4o", messages=ORDER, response_format=Order) as stream:
            pieces = [event.delta for event in stream if event.type == "content.delta"]
            completion = stream.get_final_completion()
        assert len(pieces) > 3 and "".join(pieces) == completion.choices[0].message.content
    else:
        completion = client.chat.completions.parse(model="gpt-4o", messages=ORDER, response_format=Order)
    assert isinstance(completion.choices[0].message.parsed, Order)
    assert completion.model == MODEL and completion.usage and completion.usage.completion_tokens > 10


@each_way
def test_responses_parse(client: openai.OpenAI, streamed: bool) -> None:
    if streamed:
        with client.responses.stream(model=MODEL, input=ORDER, text_format=Order) as stream:
            pieces = [event.delta for event in stream if event.type == "response.output_text.delta"]
            response = stream.get_final_response()
        assert len(pieces) > 3 and "".join(pieces) == response.output_text
    else:
        response = client.responses.parse(model=MODEL, input=ORDER, text_format=Order)
    assert isinstance(response.output_parsed, Order) and response.status == "completed"


@each_way
@pytest.mark.parametrize("route", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
@pytest.mark.parametrize("choice", [None, "required"])
def test_an_agent_calls_a_tool_and_returns_its_type(server: Server, streamed: bool, route: Any, choice: str) -> None:
    asked = []

    @agents.function_tool
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return f"It is 18 degrees in {city}."

    @agents.function_tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    async def run() -> object:
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
            agent = agents.Agent(
                name="Forecaster",
                model=route(MODEL, client),
                model_settings=agents.ModelSettings(tool_choice=choice),
                tools=[get_weather, add],
                output_type=Weather,
            )
            if not streamed:
                return (await agents.Runner.run(agent, "What is the weather in Paris?")).final_output
            result = agents.Runner.run_streamed(agent, "What is the weather in Paris?")
            assert len([event async for event in result.stream_events()]) > 10
            return result.final_output

    assert (asyncio.run(run()), asked) == (Weather(city="Paris", degrees=18), ["Paris"])


def test_a_document_that_is_closed_early_raises_in_the_clients(client: openai.OpenAI) -> None:
    class Story(BaseModel):
        text: str = Field(min_length=20)

    messages: Any = [{"role": "user", "content": "Tell a long story."}]
    with pytest.raises(openai.LengthFinishReasonError) as raised:
        client.chat.completions.parse(model=MODEL, messages=messages, response_format=Story, max_tokens=12)
    Story.model_validate_json(raised.value.completion.choices[0].message.content or "")
    remarks = {"steered": ["/text"], "overruled": [], "restated": [], "seed": None, "warnings": []}
    assert raised.value.completion.to_dict()["turnstile"] == remarks
    response = client.responses.parse(model=MODEL, input=messages, text_format=Story, max_output_tokens=12)
    assert response.status == "incomplete" and response.incomplete_details


def test_every_record_has_the_fields_that_the_clients_types_require(server: Server) -> None:
    function = {"name": "f", "parameters": Transfer.model_json_schema(), "strict": True}
    for choice in ["none", "required"]:
        body = chat("Hi", tools=[{"type": "function", "function": function}], tool_choice=choice, max_tokens=30)
        # The prompt gives the model nothing that fits the tool.
        body["withhold_calls"] = False
        ChatCompletion.model_validate(server.http.post(CHAT, json=body).json())
        chunks = stream_records(
            server.http.post(CHAT, json=body | {"stream": True, "stream_options": {"include_usage": True}})
        )
        assert [ChatCompletionChunk.model_validate(chunk) for chunk in chunks][-1].choices == []

        body = {
            "input": "Hi",
            "tools": [{"type": "function", **function}],
            "tool_choice": choice,
            "max_output_tokens": 30,
            "withhold_calls": False,
        }
        Response.model_validate(server.http.post("/v1/responses", json=body).json())
        records = stream_records(server.http.post("/v1/responses", json=body | {"stream": True}))
        events: list[Any] = [TypeAdapter(ResponseStreamEvent).validate_python(record) for record in records]
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert [event.item for event in events if event.type == "response.output_item.done"] == events[
            -1
        ].response.output


@each_way
def test_ollama_format(server: Server, streamed: bool) -> None:
    client: Any = ollama.Client(host=server.url)
    chatted = client.chat("llama3.2", ORDER, format=Order.model_json_schema(), stream=streamed)
    Order.model_validate_json("".join(part.message.content for part in (chatted if streamed else [chatted])))
    generated = client.generate(MODEL, "Name a colour.", format="json", options={"num_predict": 40}, stream=streamed)
    TypeAdapter(dict[str, Any]).validate_json(
        "".join(part.response for part in (generated if streamed else [generated]))
    )


@each_way
def test_ollama_tools(server: Server, streamed: bool) -> None:
    def get_weather(city: int | str) -> str:
        """Get the weather in a city."""
        return f"It is 18 degrees in {city}."

    client: Any = ollama.Client(host=server.url)
    messages: list[Any] = [{"role": "user", "content": "What is the weather in Paris?"}]
    settings = {"tools": [get_weather], "format": Weather.model_json_schema()}
    reply = client.chat(MODEL, messages, stream=streamed, **settings)
    [message] = [part.message for part in (reply if streamed else [reply]) if part.message.tool_calls]
    result = get_weather(**message.tool_calls[0].function.arguments)
    messages += [message, {"role": "tool", "tool_name": "get_weather", "content": result}]
    assert Weather.model_validate_json(client.chat(MODEL, messages, **settings).message.content).degrees == 18


def test_the_clients_find_the_model(server: Server, client: openai.OpenAI) -> None:
    assert [model.id for model in client.models.list()] == [client.models.retrieve(MODEL).id] == [MODEL]
    other = ollama.Client(host=server.url)
    [listed], [running], shown = other.list().models, other.ps().models, other.show(MODEL)
    assert listed.model == running.model == MODEL
    assert re.fullmatch("[0-9a-f]{64}", listed.digest or "")
    # Q8_0 takes 34 bytes for 32 weights, and the 35,136 weights of the norms are in no matrix.
    assert (listed.size, running.size_vram) == ((134_515_008 - 35_136) // 32 * 34, 0)
    assert shown.details and listed.details == shown.details
    assert (shown.details.parameter_size, shown.details.quantization_level) == ("134.52M", "Q8_0")
    assert shown.modelinfo and shown.modelinfo["general.parameter_count"] == 134_515_008
    assert shown.modelinfo[shown.modelinfo["general.architecture"] + ".context_length"] == 8192
    assert shown.capabilities == ["completion", "tools"]
    assert other.generate(MODEL).done_reason == "load"
    assert server.http.get("/api/version").json()["version"]


def test_ollamas_context_carries_a_conversation_on(server: Server) -> None:
    client, options = ollama.Client(host=server.url), {"num_predict": 8, "top_k": 40.0, "repeat_last_n": 64}
    first = client.generate(MODEL, "My name is Zoë.", options=options)
    second = client.generate(MODEL, "What is my name?", context=first.context, options=options)
    turns = [("user", "My name is Zoë."), ("assistant", first.response), ("user", "What is my name?")]
    chatted = client.chat(MODEL, [{"role": role, "content": text} for role, text in turns], options=options)
    assert (second.response, second.prompt_eval_count) == (chatted.message.content, chatted.prompt_eval_count)
