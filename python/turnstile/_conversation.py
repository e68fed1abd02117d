"""Messages, worked examples and tools, as the native module takes them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pydantic_core import to_json

from . import _core
from ._schema import Schema, compiled

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]
Call: TypeAlias = tuple[str | None, str, str]
Turn: TypeAlias = tuple[str, str, str, list[Call], str | None, str | None]


class Tool:
    """A function that a model may call. Turnstile only writes the call: running it is the caller's part.

    `arguments` is their schema, in any form that `Schema` takes. The model is shown all three. With a regular
    expression, a choice or a grammar it is a custom tool, whose arguments are `{"input": text}`.
    """

    def __init__(self, name: str, description: str, arguments: object) -> None:
        self.name, self.description = name, description
        self.arguments: Schema[Any] = compiled(arguments)
        self._core = _core.Tool(name, description, self.arguments._core)

    def _read(self, arguments: str) -> Any:
        return json.loads(arguments) if self.arguments._notation else self.arguments._read(arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tool, (self.name, self.description, self.arguments)

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, {self.description!r}, {self.arguments!r})"


def turns(prompt: Prompt) -> list[Turn]:
    """A prompt is the user's words, or messages in the form of OpenAI's chat completions."""
    if isinstance(prompt, str):
        return [("user", prompt, "", [], None, None)]
    if not isinstance(prompt, Sequence) or not all(isinstance(message, Mapping) for message in prompt):
        raise TypeError('a prompt is a string, or a list of messages such as {"role": "user", "content": "..."}')
    messages: Sequence[Any] = prompt
    return [_turn(message, f"message {index}") for index, message in enumerate(messages)]


def _turn(message: Mapping[str, Any], place: str) -> Turn:
    fields = {name: value for name, value in message.items() if value not in (None, [])}
    role, content = fields.get("role"), fields.get("content", "" if "tool_calls" in fields else None)
    if not isinstance(role, str) or not isinstance(content, str):
        raise TypeError(f"{place} needs a role and a content that are strings")
    taken = {"assistant": {"tool_calls", "reasoning_content"}, "tool": {"tool_call_id", "name"}}.get(role, set())
    if unknown := fields.keys() - {"role", "content"} - taken:
        raise ValueError(f"{place} has {sorted(unknown)}, which a message of the role {role!r} cannot have here")
    calls = [_call(call, place) for call in fields.get("tool_calls", ())]
    return role, content, fields.get("reasoning_content", ""), calls, fields.get("tool_call_id"), fields.get("name")


def _call(call: Any, place: str) -> Call:
    match call:
        case {"function": {"name": str(name), "arguments": arguments}}:
            return call.get("id"), name, arguments if isinstance(arguments, str) else json.dumps(arguments)
    raise TypeError(f'a call in {place} is not of the form {{"function": {{"name": "...", "arguments": ...}}}}')


def examples(pairs: Sequence[tuple[str, Any]]) -> list[tuple[str, str]]:
    """Each prompt with the JSON of its answer."""
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError('examples is a list of pairs, as in examples=[("2 + 2?", 4)]')
    return [(prompt, to_json(answer, by_alias=True).decode()) for prompt, answer in pairs]
