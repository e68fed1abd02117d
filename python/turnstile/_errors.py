"""Every way in which a caller can fail to get a valid document. Each can be pickled, to cross between processes."""

import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from ._records import Generation, Violation, generation_from


class TurnstileWarning(UserWarning):
    """A setting that could not be followed, a keyword with no effect, an overruled value, or an early close."""


class TurnstileError(Exception):
    """The base of Turnstile's exceptions. An argument that is wrong in itself raises ValueError or TypeError."""

    def __str__(self) -> str:
        return str(self.args[0])


class SchemaError(TurnstileError):
    """A schema that is refused, at the JSON pointer `pointer`.

    `kind` is invalid, unsupported, unsatisfiable or limit; or budget, if no valid document fits in the token limit.
    """

    def __init__(self, message: str, kind: str, pointer: str) -> None:
        super().__init__(message, kind, pointer)
        self.kind, self.pointer = kind, pointer


class ModelError(TurnstileError):
    """The model or its tokenizer cannot be loaded or run."""


class PromptError(TurnstileError):
    """The prompt is too long for the model, or the model's template or tokens cannot express it."""


class RejectedError(TurnstileError):
    """A document breaks its schema, its type or a rule. If a model wrote it, `generation` has every attempt."""

    def __init__(self, message: str, errors: list[Violation], generation: Generation[Any] | None = None) -> None:
        super().__init__(message, errors, generation)
        self.errors, self.generation = errors, generation


class TokenLimitError(TurnstileError):
    """The token limit was reached before the document was complete. `generation` has the text as far as it got."""

    def __init__(self, message: str, generation: Generation[Any]) -> None:
        super().__init__(message, generation)
        self.generation = generation


class InternalError(TurnstileError):
    """A bug in Turnstile, which is worth reporting. Nothing is wrong with the request."""


class BatchError(TurnstileError):
    """Some requests of a batch failed. `results` has a result or an exception for every request, in order."""

    def __init__(self, message: str, results: list[Any]) -> None:
        super().__init__(message, results)
        self.results = results


def _failed(message: str, record: str, is_at_limit: bool) -> TurnstileError:
    """The native module makes its exceptions through this one."""
    generation = generation_from(record)
    return (
        TokenLimitError(message, generation) if is_at_limit else RejectedError(message, generation.errors, generation)
    )


def warn(sentences: Iterable[str], *, every_time: bool = False) -> None:
    """Gives each warning the line of the first caller outside this package. Python shows it once for that line."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame = frame.f_back
    shown = None if every_time else frame.f_globals.setdefault("__warningregistry__", {})
    place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", "")
    for sentence in sentences:
        warnings.warn_explicit(sentence, TurnstileWarning, *place, registry=shown)
