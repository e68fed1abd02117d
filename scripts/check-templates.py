"""Renders published chat templates with Turnstile and with the transformers library, and lists those that differ.

Usage: check-templates.py FOLDER, which is `models/templates` in llama.cpp's sources. It needs transformers, and cargo.

Where transformers raises an error, so must Turnstile. It exits with 1 if a template differs that docs/models.md does
not name.
"""

import json
import os.path
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

ROOT = Path(__file__).parents[1]
TOKENS: dict[str, Any] = {"bos_token": "<s>", "eos_token": "</s>"}

Json = dict[str, Any]


def tool(name: str, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": f"Does {name}.", "parameters": parameters}}


def call(number: int, name: str, **arguments: object) -> Json:
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number: int, name: str, content: str) -> Json:
    return {"role": "tool", "tool_call_id": f"call0000{number}", "name": name, "content": content}


def turn(role: str, content: str, **more: object) -> Json:
    return {"role": role, "content": content, **more}


TOOLS = [
    tool(
        "forecast",
        town={"type": "string", "description": 'The town\'s name, as in "Zürich" or <Leeds>.'},
        days={"type": "integer", "description": "How far ahead.", "minimum": 1, "default": 3},
        unit={"type": "string", "description": "The unit.", "enum": ["celsius", "fahrenheit"]},
    ),
    tool(
        "book",
        rooms={"type": "array", "description": "The rooms.", "items": {"type": "string"}},
        guest={"type": "object", "description": "Who.", "properties": {"name": {"type": "string"}}},
        paid={"type": "boolean", "description": "Whether it is paid.", "default": False},
        price={"type": "number", "description": "In euros.", "multipleOf": 0.00001},
        note={"type": ["string", "null"], "description": "Anything else.", "default": None},
    ),
]
SYSTEM, ASK = turn("system", "Be brief."), turn("user", " What's the weather in Zürich? 😀\n")
FORECAST = call(1, "forecast", town="Zürich", days=2)
BOOK = call(2, "book", rooms=["a", "it's"], guest={"name": "Sam\n"}, paid=True, price=12.0, note=None)
RAIN, BOOKED = result(1, "forecast", '{"rain": true}'), result(2, "book", "Booked.")
REPLY, AGAIN = turn("assistant", "It rains.", reasoning_content="Look outside."), turn("user", "And tomorrow?")
CHATS: dict[str, tuple[list[Json], list[Json]]] = {
    "one turn": ([ASK], []),
    "a chat": ([ASK, REPLY, AGAIN], []),
    "a system message": ([SYSTEM, ASK, turn("assistant", "It rains."), AGAIN], []),
    "tools": ([ASK], TOOLS),
    "a call": ([SYSTEM, ASK, turn("assistant", "", tool_calls=[FORECAST]), RAIN], TOOLS),
    "two calls": ([ASK, turn("assistant", "Wait.", tool_calls=[FORECAST, BOOK]), RAIN, BOOKED, REPLY, AGAIN], TOOLS),
}


def reference(file: Path, messages: list[Json], tools: list[Json], thinking: bool) -> Json:
    settings: Json = {
        "chat_template": file.read_text(),
        "add_generation_prompt": True,
        "enable_thinking": thinking,
    } | TOKENS
    try:
        return {"text": render_jinja_template([messages], list(tools) or None, **settings)[0][0]}
    except Exception as error:  # A template can raise anything.
        return {"error": str(error)}


def ours(cases: list[tuple[Path, list[Json], list[Json], bool]]) -> list[Json]:
    subprocess.run(["cargo", "build", "--quiet", "--workspace", "--example", "render"], cwd=ROOT, check=True)
    program = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/examples/render"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer_config.json").write_text(json.dumps(TOKENS))
        lines = "".join(json.dumps(case, default=str) + "\n" for case in cases)
        return [
            json.loads(line) for line in subprocess.check_output([program, folder], input=lines.encode()).splitlines()
        ]


def difference(found: Json, expected: Json) -> str:
    if "text" not in found or "text" not in expected:
        return f"{found.get('error', 'it renders')}, and in transformers: {expected.get('error', 'it renders')}"
    at = max(len(os.path.commonprefix([found["text"], expected["text"]])) - 30, 0)
    return f"{found['text'][at : at + 90]!r} in place of {expected['text'][at : at + 90]!r}"


def main() -> None:
    files = sorted(Path(sys.argv[1]).resolve().glob("*.jinja"))
    names = [(file, chat, thinking) for file in files for chat in CHATS for thinking in (False, True)]
    cases = [(file, *CHATS[chat], thinking) for file, chat, thinking in names]
    differing: dict[str, str] = {}
    rendered = 0
    for (file, chat, _), case, found in zip(names, cases, ours(cases), strict=True):
        expected = reference(*case)
        rendered += "text" in expected
        if found.get("text") != expected.get("text"):
            differing.setdefault(file.stem, f"with {chat}: {difference(found, expected)}")
    for name, reason in differing.items():
        print(f"{name}: {reason}")
    print(f"{len(files) - len(differing)} of {len(files)} templates agree")
    print(f"transformers renders {rendered} of their {len(cases)} chats, and raises an error at the others")
    documented = (ROOT / "docs/models.md").read_text()
    sys.exit(not files or any(f"`{name}`" not in documented for name in differing))


if __name__ == "__main__":
    main()
