"""The record of a generation, with the fields that `turnstile generate --json` prints."""

import json
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

T_co = TypeVar("T_co", covariant=True)


class Violation(NamedTuple):
    """One way in which a document is wrong. `path` is a JSON pointer."""

    path: str
    keyword: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class Overruled(NamedTuple):
    """A value that the mask kept the model from writing as it wanted. `call` is the place of its tool call, if any."""

    path: str
    wanted: str
    call: int | None = None


class Span(NamedTuple):
    """A passage of the text that is named `context`. It is `text[start:end]`."""

    context: str
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """An answer that failed."""

    text: str
    errors: list[Violation]
    finish: Literal["stop", "length"]


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A call that the model finished. `arguments` fit the tool's schema, as an object of its type if it has one."""

    id: str
    name: str
    arguments: Any
    text: str = field(repr=False)

    def result(self, content: str) -> dict[str, Any]:
        """The message that tells the model what the tool gave."""
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": content}


@dataclass(frozen=True, kw_only=True)
class Generation(Generic[T_co]):
    """A document and how it came about. One that is returned is valid; an invalid one comes only inside an exception.

    With `finish == "length"` it was closed early, and `steered` points at the values that the model did not choose.
    `overruled` has the values that do not say what the model meant, and `restated` those that were mended.
    `spans` has the place of each quote, by JSON pointer.
    Free text is its own `value`. Beside `tool_calls` the value is None.
    """

    value: T_co
    text: str
    finish: Literal["stop", "length"]
    steered: list[str]
    warnings: list[str]
    valid: bool = field(repr=False)
    errors: list[Violation] = field(repr=False)
    reasoning: str | None = field(repr=False)
    attempts: int = field(repr=False)
    failed_attempts: list[Attempt] = field(repr=False)
    extracted: bool = field(repr=False)
    extracted_from: str | None = field(repr=False)
    seed: int | None = field(repr=False)
    usage: dict[str, int] = field(repr=False)
    timing_ms: dict[str, float] = field(repr=False)
    trace: dict[str, Any] | None = field(default=None, repr=False)
    tool_calls: list[ToolCall] = field(default_factory=list)
    overruled: list[Overruled] = field(default_factory=list)
    restated: list[Overruled] = field(default_factory=list)
    confidence: dict[str, float] | None = field(default=None, repr=False)
    runners_up: dict[str, list[dict[str, Any]]] | None = field(default=None, repr=False)
    logprobs: list[dict[str, Any]] | None = field(default=None, repr=False)
    unbiased: dict[str, float] | None = field(default=None, repr=False)
    spans: dict[str, Span] | None = field(default=None, repr=False)
    chunks: list[Span] = field(default_factory=list, repr=False)
    conflicts: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @property
    def message(self) -> dict[str, Any]:
        """The reply as a turn of the conversation, to go on from."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
            for call in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text} | ({"tool_calls": calls} if calls else {})


def generation_from(record: str) -> Generation[Any]:
    def with_violations(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"errors": [Violation(**error) for error in fields["errors"]]}

    fields = with_violations(json.loads(record))
    fields["failed_attempts"] = [Attempt(**with_violations(attempt)) for attempt in fields["failed_attempts"]]
    fields["tool_calls"] = [ToolCall(**call) for call in fields.get("tool_calls", ())]
    for name in ("overruled", "restated"):
        fields[name] = [Overruled(**value) for value in fields[name]]
    if "spans" in fields:
        fields["spans"] = {path: Span(**span) for path, span in fields["spans"].items()}
    fields["chunks"] = [Span(**span) for span in fields.get("chunks", ())]
    return Generation(**fields)
