"""Holds the server to the right reply for each request of `requests.jsonl`, which is not part of the project.

It runs only when named: `TURNSTILE_CORPORA=FOLDER pytest tests/server/corpus_requests.py`.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import jsonschema
import pytest
from huggingface_hub import hf_hub_download
from serving import CHAT, MODEL, Json, Server, serve, stream_records

LINES = Path(os.environ["TURNSTILE_CORPORA"], "requests.jsonl").read_text().splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}
# The small model cannot write these as their cases expect.
LARGER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
THINKING_TEMPLATE = (
    "{% for t in tools or [] %}The tool {{ t.function.name }}: {{ t.function.description }}\n{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.reasoning_content }}{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<call>{{ c.function | tojson }}</call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>{{ '' if enable_thinking else '</think>' }}{% endif %}"
)
Check = Callable[[Server, Json], None]
CHECKS: dict[str, Check] = {}


@pytest.fixture(scope="module")
def server() -> Iterator[Server]:
    with serve("--stream-arguments", model=LARGER_MODEL) as running:
        yield running


@pytest.fixture(scope="module")
def thinker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """The small model, with two of its unused control tokens renamed and a template that opens the thinking."""
    folder, real = tmp_path_factory.mktemp("thinker"), Path(hf_hub_download(MODEL, "model.safetensors")).parent
    (folder / "model.safetensors").symlink_to(real / "model.safetensors")
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json"]:
        text = Path(hf_hub_download(MODEL, name)).read_text()
        (folder / name).write_text(text.replace("<filename>", "<think>").replace("<gh_stars>", "</think>"))
    (folder / "template.jinja").write_text(THINKING_TEMPLATE)
    with serve("--chat-template", str(folder / "template.jinja"), model=str(folder)) as running:
        yield running


def checks(*names: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        CHECKS.update(dict.fromkeys(names, check))
        return check

    return register


def post(server: Server, case: Json, **changes: object) -> Any:
    response = server.http.post(case["route"], json=case["body"] | changes)
    assert response.status_code == 200, response.text
    return response.json()


def message(reply: Json) -> Any:
    return reply["choices"][0]["message"] if "choices" in reply else reply["message"]


def arguments(reply: Json) -> Any:
    return json.loads(message(reply)["tool_calls"][0]["function"]["arguments"])


def warnings(reply: Json) -> str:
    return " ".join(reply["turnstile"]["warnings"])


@checks(*list(CASES)[:5], "tool-dangling-ref")
def a_warning_names_the_other_tool(server: Server, case: Json) -> None:
    reply = post(server, case, tool_choice="auto", max_tokens=60)
    assert "other" in warnings(reply) or "tools[1]" in warnings(reply)
    calls_forecast(server, case)


@checks("tool-look-behind", "thinking-with-required-call")
def calls_forecast(server: Server, case: Json) -> None:
    reply = post(server, case)
    assert message(reply)["tool_calls"][0]["function"]["name"] == "forecast" and "town" in arguments(reply)


@checks("refused-tool-with-choice-none", "reasoning-absent-from-a-tool-loop")
def has_text(server: Server, case: Json) -> None:
    assert post(server, case)["usage"]["completion_tokens"] > 0


@checks("nullable-true-answer")
def allows_null(server: Server, case: Json) -> None:
    echo = [{"role": "user", "content": 'Repeat this: {"floor": null}'}]
    assert json.loads(message(post(server, case, messages=echo))["content"]) == {"floor": None}
    assert "floor" in json.loads(message(post(server, case))["content"])


@checks("free-form-object-argument")
def has_headers(server: Server, case: Json) -> None:
    assert arguments(post(server, case))["headers"]


@checks("optional-arguments-out-of-order")
def has_every_argument(server: Server, case: Json) -> None:
    assert arguments(post(server, case)) == {"path": "notes.txt", "offset": 30, "limit": 5}


@checks("call-cut-by-the-token-limit")
def has_no_call(server: Server, case: Json) -> None:
    reply = post(server, case)
    assert reply["choices"][0]["finish_reason"] == "length" and "tool_calls" not in message(reply)


@checks("arguments-are-streamed")
def streams_arguments(server: Server, case: Json) -> None:
    *chunks, last = stream_records(server.http.post(CHAT, json=case["body"]))
    assert sum("tool_calls" in chunk["choices"][0]["delta"] for chunk in chunks) > 20
    assert "error" in last or last["choices"][0]["finish_reason"] == "tool_calls"
    assert "error" in stream_records(server.http.post(CHAT, json=case["body"] | {"max_tokens": 60}))[-1]


@checks("ollama-stream-is-not-silent")
def is_not_silent(server: Server, case: Json) -> None:
    start = time.monotonic()
    with server.http.stream("POST", case["route"], json=case["body"], timeout=httpx.Timeout(10)) as response:
        lines = [json.loads(line) for line in response.iter_lines()]
    assert lines[-1]["done"] and len(lines) > (time.monotonic() - start) / 4


@checks("chat-template-kwargs", "presence-penalty", "ollama-default-options", "vllm-guided-json")
def has_a_town(server: Server, case: Json) -> None:
    assert list(json.loads(message(post(server, case))["content"])) == ["town"]


@checks("stop-with-a-schema")
def warns_of_stop(server: Server, case: Json) -> None:
    has_a_town(server, case)
    assert "stop" in warnings(post(server, case))


@checks("vllm-guided-choice")
def is_a_bare_choice(server: Server, case: Json) -> None:
    assert message(post(server, case))["content"] in ("good", "bad")


@checks("logprobs-for-a-label")
def has_logprobs(server: Server, case: Json) -> None:
    assert all(len(token["top_logprobs"]) == 2 for token in post(server, case)["choices"][0]["logprobs"]["content"])


@checks("several-choices")
def has_three_choices(server: Server, case: Json) -> None:
    assert len(post(server, case)["choices"]) == 3


@checks("assistant-prefill")
def goes_on(server: Server, case: Json) -> None:
    assert message(post(server, case))["content"].strip().startswith("four")


@checks("responses-tools-of-other-types")
def leaves_out_the_hosted_tool(server: Server, case: Json) -> None:
    reply = post(server, case)
    assert "web_search" in warnings(reply) and "files" not in warnings(reply)


@checks("responses-item-reference")
def finds_the_item(server: Server, case: Json) -> None:
    first, reference, last = case["body"]["input"]
    earlier = post(server, case, input=[first])
    reply = post(server, case, input=[first, reference | {"id": earlier["output"][0]["id"]}, last])
    assert reply["usage"]["input_tokens"] > earlier["usage"]["total_tokens"]


@checks("ollama-version")
def is_recent(server: Server, case: Json) -> None:
    assert [int(part) for part in server.http.get(case["route"]).json()["version"].split(".")] >= [0, 6, 4]


@checks("array-repetition-loop")
def ends_a_loop(server: Server, case: Json) -> None:
    reply = post(server, case)
    jsonschema.validate(json.loads(message(reply)["content"]), case["body"]["response_format"]["json_schema"]["schema"])
    is_stopped = "loop" in warnings(reply) and reply["usage"]["completion_tokens"] < 150
    assert reply["choices"][0]["finish_reason"] == "stop" or is_stopped


@checks("thinking-with-format", "thinking-off-with-format")
def thinks_if_asked(server: Server, case: Json) -> None:
    has_a_town(server, case)
    assert bool(message(post(server, case)).get("thinking")) == case["body"]["think"]


@checks("reasoning-kept-in-a-tool-loop")
def shows_the_reasoning(server: Server, case: Json) -> None:
    without = post(server, CASES["reasoning-absent-from-a-tool-loop"])
    assert post(server, case)["usage"]["prompt_tokens"] > without["usage"]["prompt_tokens"] + 10


@pytest.mark.parametrize("name", CASES)
def test_the_reply_is_right(request: pytest.FixtureRequest, name: str) -> None:
    CHECKS[name](request.getfixturevalue("thinker" if "needs" in CASES[name] else "server"), CASES[name])
