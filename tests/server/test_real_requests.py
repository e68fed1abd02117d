"""Requests as real clients send them: loose schemas, odd tools, other servers' parameters, and stored responses."""

import json
from typing import Any

import ollama
import openai
import pytest
from serving import CHAT, MODEL, Json, Server, chat, record, serve

TOWN = record(town={"type": "string", "maxLength": 20})
WHERE = "I live in Leeds. Which town do I live in?"
DANGLING = record(filter={"$ref": "#/$defs/Filter"})


def tool(name: str, parameters: object) -> Json:
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def client_of(server: Server) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


def reply(server: Server, body: Json) -> tuple[Json, str]:
    """The message, and all the warnings."""
    response = server.http.post(CHAT, json=body)
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["message"], " ".join(response.json()["turnstile"]["warnings"])


def call(server: Server, prompt: str, parameters: Json) -> tuple[Any, str]:
    body = chat(prompt, tools=[tool("run", parameters)], tool_choice="required", parallel_tool_calls=False)
    message, warnings = reply(server, body | {"max_tokens": 80})
    return json.loads(message["tool_calls"][0]["function"]["arguments"]), warnings


def test_arguments_come_in_any_order(server: Server) -> None:
    number, arguments = {"type": "integer"}, {"path": "notes.txt", "offset": 30, "limit": 5}
    schema = record(limit=number, offset=number, path={"type": "string"}) | {"required": ["path"]}
    assert call(server, f"Call run with {json.dumps(arguments)}", schema)[0] == arguments


def test_a_nested_object_with_empty_properties_is_free_form(server: Server) -> None:
    arguments = {"headers": {"accept": "text/csv"}}
    schema = record(headers={"type": "object", "properties": {}})
    assert call(server, f"Call run with {json.dumps(arguments)}", schema)[0] == arguments


def test_a_loose_schema_is_read_with_a_warning(server: Server) -> None:
    schema = {"type": "OBJECT", "properties": {"town": {"type": "str", "required": True}}}
    message, warnings = reply(server, chat(WHERE, schema))
    assert list(json.loads(message["content"])) == ["town"] and '"OBJECT" is read as "object"' in warnings


def test_a_tool_that_the_masks_refuse_is_checked_afterwards(server: Server) -> None:
    doubled = record(word={"type": "string", "pattern": r"(.)\1"})
    arguments, warnings = call(server, 'Call run with {"word": "hello"}', doubled)
    assert arguments == {"word": "hello"} and "checked afterwards" in warnings
    never = record(word={"type": "string", "pattern": r"^(\x07)\1$"})
    body = chat('Call run with {"word": "cat"}', tools=[tool("run", never)], tool_choice="required")
    response = server.http.post(CHAT, json=body | {"parallel_tool_calls": False})
    assert response.status_code == 422 and "/word" in response.text


@pytest.mark.parametrize("odd", [tool("odd", DANGLING), {"type": "web_search", "name": "odd"}])
def test_a_tool_that_cannot_be_offered_is_left_out_unless_it_is_needed(server: Server, odd: Json) -> None:
    both = chat(WHERE, tools=[tool("run", TOWN), odd], max_tokens=30)
    assert '"odd" is not offered' in reply(server, both)[1]
    assert reply(server, both | {"tool_choice": tool("run", None)})[0]["tool_calls"]
    assert reply(server, both | {"tools": [odd], "tool_choice": "none"})[0]["content"]
    for change in ({"tool_choice": "required"}, {"tools": [odd]}):
        assert server.http.post(CHAT, json=both | change).status_code == 400


def test_a_call_names_its_namespace(server: Server) -> None:
    tools = [{"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "list"}]}]
    body = {"input": "List the files.", "tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    [item] = server.http.post("/v1/responses", json=body).json()["output"]
    assert (item["namespace"], item["name"], item["arguments"]) == ("files", "list", "{}")


@pytest.mark.parametrize(
    "fields", [{"guided_json": TOWN}, {"json_schema": TOWN}, {"structured_outputs": {"json": json.dumps(TOWN)}}]
)
def test_a_schema_has_other_names_and_no_stop_string_cuts_it(server: Server, fields: Json) -> None:
    message, warnings = reply(server, chat(WHERE, stop=["town"], **fields))
    assert list(json.loads(message["content"])) == ["town"] and "stop strings do not apply" in warnings


def test_penalties_biases_and_a_least_length_change_free_text(server: Server) -> None:
    def text(prompt: str, **fields: object) -> str:
        return str(reply(server, chat(prompt, max_tokens=30) | fields)[0]["content"])

    repeat = "Repeat the word cat ten times."
    assert text(repeat, frequency_penalty=2, presence_penalty=2) != text(repeat)
    assert text(repeat, frequency_penalty=2, penalty_window=0) == text(repeat)
    # The id of "A".
    assert text("Hi", logit_bias={"49": 100}, max_tokens=3) == "AAA"
    assert len(text("Hi", min_tokens=25)) > len(text("Hi"))


def test_the_assistants_last_message_is_continued(server: Server) -> None:
    body = chat("Count from one to six in words.", continue_final_message=True, add_generation_prompt=False)
    body["messages"].append({"role": "assistant", "content": "one, two, three,"})
    assert reply(server, body | {"max_tokens": 12})[0]["content"].startswith(" four")


def test_a_completion_goes_on_from_its_prompt(server: Server) -> None:
    client = client_of(server)
    fields: Json = {"model": MODEL, "prompt": "Monday, Tuesday, Wednesday,", "max_tokens": 4}
    [choice] = client.completions.create(**fields, logprobs=1).choices
    assert choice.text.startswith(" Thursday") and choice.logprobs
    assert "".join(choice.logprobs.tokens or ()) == choice.text
    assert "".join(chunk.choices[0].text for chunk in client.completions.create(**fields, stream=True)) == choice.text
    raw = ollama.Client(server.url).generate(MODEL, fields["prompt"], raw=True, options={"num_predict": 4})
    assert raw.response == choice.text


def test_a_stored_response_stands_for_its_history(server: Server) -> None:
    create: Any = client_of(server).responses.create
    hello, question = {"role": "user", "content": "My name is Sam."}, {"role": "user", "content": "What is my name?"}
    first = create(model=MODEL, input=[hello], max_output_tokens=10)
    histories = [
        {"input": [hello, *first.output, question]},
        {"input": [hello, {"type": "item_reference", "id": first.output[0].id}, question]},
        {"input": [question], "previous_response_id": first.id},
    ]
    replies = [create(model=MODEL, max_output_tokens=10, **history) for history in histories]
    assert len({(one.output_text, one.usage.input_tokens) for one in replies}) == 1
    unstored = create(model=MODEL, input="Hi", max_output_tokens=1, store=False)
    with pytest.raises(openai.BadRequestError, match="unknown"):
        create(model=MODEL, input="Hi", previous_response_id=unstored.id)


def test_storing_can_be_switched_off() -> None:
    with serve("--no-store") as server:
        first = server.http.post("/v1/responses", json={"input": "Hi", "max_output_tokens": 1}).json()
        again = server.http.post("/v1/responses", json={"input": "Hi", "previous_response_id": first["id"]})
        assert not first["store"] and again.status_code == 400 and "stores nothing" in again.text


def test_ollamas_defaults_and_version_are_taken(server: Server) -> None:
    options = {"temperature": 0.1, "tfs_z": 1.0, "repeat_last_n": 64, "repeat_penalty": 1.1, "penalize_newline": True}
    answer = server.http.post("/api/chat", json=chat(WHERE, format=TOWN, options=options, stream=False)).json()
    assert "options.penalize_newline has no effect" in answer["turnstile"]["warnings"]
    assert [int(part) for part in server.http.get("/api/version").json()["version"].split(".")] >= [0, 6, 4]


def test_a_decimal_that_loses_digits_is_warned_of(server: Server) -> None:
    body = json.dumps(chat("How much?", record(total={"type": "number", "maximum": 1.5}), max_tokens=20))
    response = server.http.post(CHAT, content=body.replace("1.5", "9999999999999999.99"))
    assert "9999999999999999.99 has more digits" in " ".join(response.json()["turnstile"]["warnings"])


def test_features_of_other_servers_are_taken_when_they_are_off(server: Server) -> None:
    off = {"ignore_eos": False, "echo": False, "best_of": 1, "skip_special_tokens": True, "id_slot": -1}
    assert "id_slot has no effect" in reply(server, chat(WHERE, TOWN) | off)[1]
    assert server.http.post(CHAT, json=chat(WHERE, TOWN, ignore_eos=True)).status_code == 400


def test_a_rounded_decimal_in_a_schema_that_is_sent_as_text_is_warned_of(server: Server) -> None:
    body = chat(WHERE, guided_json='{"type": "number", "maximum": 9999999999999999.99}', max_tokens=8)
    assert "more digits than a double" in reply(server, body)[1]
