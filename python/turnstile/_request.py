"""What to generate, and how the outcome becomes a record or an exception."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

from . import _core
from ._errors import RejectedError, TokenLimitError
from ._records import Generation, generation_from
from ._schema import Context, Schema, compiled

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Style(TypedDict, total=False):
    """How a document is written. The defaults are the first of each."""

    key_order: Literal["declared", "any"]
    whitespace: Literal["spaced", "compact", "flexible"]
    undeclared_keys: Literal["omit", "allow"]


class Options(Style, total=False):
    """The settings of a request, with the meanings and defaults of the flags of `turnstile generate`.

    Each of `rules` is given the value of a document that fits the schema, and returns None, or a sentence that a repair
    hands the model.
    """

    system: str | None
    context: Context | None
    mode: Literal["turnstile", "door", "json", "sign"]
    rules: Sequence[Callable[[Any], str | None]]
    repairs: int | None
    extract: bool
    show_schema: bool
    trace: bool
    max_tokens: int
    max_thinking_tokens: int | None
    on_limit: Literal["close", "cut"]
    temperature: float
    top_k: int | None
    top_p: float
    min_p: float
    repetition_penalty: float
    seed: int | None


class Request(Generic[T_co]):
    """A prompt, its schema and its settings, for `Engine.batch`."""

    @overload
    def __init__(self, schema: Schema[T_co] | type[T_co], prompt: str, **options: Unpack[Options]) -> None: ...
    @overload
    def __init__(self: "Request[Any]", schema: object, prompt: str, **options: Unpack[Options]) -> None: ...
    def __init__(self, schema: Any, prompt: str, **options: Any) -> None:
        self._schema: Schema[T_co] = compiled(schema, options.pop("context", None))
        if callable(options.get("rules")):
            raise TypeError("rules is a list of functions, as in rules=[check]")
        self._rules = list(options.pop("rules", ()))
        # An object of a type has no place to say that it was closed early.
        self._on_limit = options.setdefault("on_limit", "cut" if self._schema._adapter else "close")
        self._core = _core.Request(self._schema._core, prompt, **options)


class Pending(Generic[T]):
    """A request that is under way."""

    def __init__(self, request: Request[T], *, is_streamed: bool = False) -> None:
        self.request = request
        self.raised: BaseException | None = None
        # With a rule, text is held back until it has passed. So a stream leaves its type to the end.
        has_rule = request._rules or (request._schema._adapter and not is_streamed)
        self.core = request._core.with_rule(self._object) if has_rule else request._core

    def _object(self, text: str) -> list[tuple[str, str, str]]:
        try:
            value = self.request._schema._read(text)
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

    def finish(self, outcome: str | Exception) -> Generation[T]:
        if self.raised:
            raise self.raised
        if isinstance(outcome, Exception):
            raise outcome
        generation = generation_from(outcome)
        if generation.finish == "length" and self.request._on_limit == "cut":
            raise TokenLimitError("the token limit was reached before the model ended the document", generation)
        try:
            return replace(generation, value=self.request._schema._read(generation.text))
        except RejectedError as error:
            failed = replace(generation, value=None, valid=False, errors=error.errors)
            raise RejectedError(str(error), error.errors, failed) from error.__cause__
