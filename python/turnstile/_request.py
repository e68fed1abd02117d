"""What to generate, and how the outcome becomes a record or an exception."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any, Final, Generic, TypeAlias, TypeVar, Unpack, overload

from . import _conversation, _core
from ._conversation import Prompt, Tool
from ._errors import RejectedError, TokenLimitError
from ._options import DeclaredOptions
from ._records import Generation, generation_from
from ._schema import Context, Schema, compiled

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Text(Enum):
    """The type of `TEXT`, which stands in place of a schema to ask for free text."""

    TEXT = "text"


TEXT: Final = Text.TEXT

# A record as JSON, or the exception in its place.
Outcome: TypeAlias = str | Exception


class Options(DeclaredOptions, total=False):
    """The settings of a request, with the meanings and defaults of the flags of `turnstile generate`.

    Each of `rules` is given the value of a document that fits the schema, and returns None, or a sentence that a repair
    hands the model. Each of `examples` is a prompt and its answer, which the model sees as an earlier exchange.
    """

    context: Context | None
    rules: Sequence[Callable[[Any], str | None]]
    examples: Sequence[tuple[Any, Any]]
    tools: Sequence[Tool]
    require_tool_call: bool
    parallel_tool_calls: bool


class Request(Generic[T_co]):
    """A prompt, its schema and its settings, for `Engine.batch`."""

    @overload
    def __init__(self: "Request[str]", schema: Text, prompt: Prompt, **options: Unpack[Options]) -> None: ...
    @overload
    def __init__(self, schema: Schema[T_co] | type[T_co], prompt: Prompt, **options: Unpack[Options]) -> None: ...
    @overload
    def __init__(self: "Request[Any]", schema: object, prompt: Prompt, **options: Unpack[Options]) -> None: ...
    def __init__(self, schema: Any, prompt: Prompt, **options: Any) -> None:
        context = options.pop("context", None)
        if schema is TEXT and context:
            raise ValueError("a context is for the grounded fields of a schema; for free text, put it in the prompt")
        self._schema: Schema[T_co] | None = None if schema is TEXT else compiled(schema, context)
        self._is_typed = bool(self._schema and self._schema._adapter)
        if callable(options.get("rules")):
            raise TypeError("rules is a list of functions, as in rules=[check]")
        self._rules = list(options.pop("rules", ()))
        self._tools: list[Tool] = list(options.pop("tools", ()))
        if not all(isinstance(tool, Tool) for tool in self._tools):
            raise TypeError('tools is a list, as in tools=[turnstile.Tool("name", "What it does.", schema)]')
        # An object of a type has no place to say that it was closed early, and a grammar's text could change its sense.
        if options.get("on_limit") is None:
            options["on_limit"] = "cut" if self._is_typed or (self._schema and self._schema._notation) else "close"
        self._on_limit = options["on_limit"]
        self._options = options
        self._core = _core.Request(
            self._schema._core if self._schema else None,
            _conversation.turns(prompt),
            _conversation.examples(list(options.pop("examples", ()))),
            [tool._core for tool in self._tools],
            options.pop("require_tool_call", False),
            options.pop("parallel_tool_calls", True),
            options,
        )

    def _read(self, text: str) -> Any:
        return self._schema._read(text) if self._schema else text


class Judge:
    """Puts an answer's text to the type and the rules of a request, and gives their objections."""

    def __init__(self, request: Request[Any]) -> None:
        self.request = request
        self.raised: BaseException | None = None

    def __call__(self, text: str) -> list[tuple[str, str, str]]:
        try:
            value = self.request._read(text)
            sentences = [rule(value) for rule in self.request._rules]
            if not all(sentence is None or isinstance(sentence, str) for sentence in sentences):
                raise TypeError(f"a rule must return None or a sentence, but the rules returned {sentences!r}")
        except RejectedError as error:
            return list(error.errors)
        except BaseException as error:
            # That is the program's fault and not the model's, so the request ends, and `finish` raises it.
            self.raised = error
            return []
        return [("", "rule", sentence) for sentence in sentences if sentence is not None]


class Pending(Generic[T]):
    """A request that has passed every check, and is under way."""

    def __init__(self, engine: _core.Engine, request: Request[T], *, is_streamed: bool = False) -> None:
        self.request, self.judge = request, Judge(request)
        # With a rule, text is held back until it has passed. So a stream leaves its type to the end.
        has_rule = request._rules or (request._is_typed and not is_streamed)
        self.job = engine.prepare(request._core.with_rule(self.judge) if has_rule else request._core, is_streamed)

    def finish(self, outcome: Outcome) -> Generation[T]:
        if self.judge.raised:
            raise self.judge.raised
        if isinstance(outcome, Exception):
            raise outcome
        generation = generation_from(outcome)
        if generation.finish == "length" and self.request._on_limit == "cut":
            what = "document" if self.request._schema and not generation.tool_calls else "reply"
            raise TokenLimitError(f"the token limit was reached before the model ended the {what}", generation)
        try:
            if not generation.tool_calls:
                return replace(generation, value=self.request._read(generation.text))
            if self.request._rules:
                generation.warnings.append("rules are for answers, so the tool calls were not put to them")
            tools = {tool.name: tool for tool in self.request._tools}
            calls = [replace(call, arguments=tools[call.name]._read(call.text)) for call in generation.tool_calls]
            return replace(generation, tool_calls=calls)
        except RejectedError as error:
            failed = replace(generation, value=None, tool_calls=[], valid=False, errors=error.errors)
            raise RejectedError(str(error), error.errors, failed) from error.__cause__
