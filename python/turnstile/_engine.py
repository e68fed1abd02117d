"""A loaded model, and the ways to ask it for documents."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Generic, Literal, Self, TypeVar, Unpack, overload

from . import _core
from ._errors import BatchError, ModelError, TurnstileError, warn
from ._records import Generation
from ._request import Options, Pending, Request
from ._schema import Schema

T = TypeVar("T")


class Stream(Generic[T]):
    """Yields a document's pieces as the model writes them, in whole characters.

    It raises at the end if they are not valid.
    """

    def __init__(self, engine: _core.Engine, request: Request[T]) -> None:
        self._pending = Pending(request, is_streamed=True)
        self._core = engine.stream(self._pending.core)
        self._outcome: str | Exception | None = None
        self._generation: Generation[T] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while self._outcome is None:
            piece, self._outcome = self._core.step()
            if piece and not self._pending.raised:
                return piece
        try:
            self._generation = self._generation or _announced(self._pending.finish(self._outcome))
        except TurnstileError as error:
            raise _explained(error) from error.__cause__
        raise StopIteration

    def result(self) -> Generation[T]:
        """The record, after decoding whatever is left."""
        for _ in self:
            pass
        assert self._generation
        return self._generation


class Engine:
    """A model by its short name, its hub id, its folder or its GGUF file.

    Threads can share it, and it releases the GIL.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = _core.DEFAULT_MODEL,
        *,
        device: Literal["auto", "cpu", "cuda", "metal"] = "auto",
        dtype: Literal["auto", "f32", "f16", "bf16", "q8_0", "q4_0"] = "auto",
    ) -> None:
        _ensure_not_forked()
        self._name = os.fspath(model)
        self._core = _core.Engine(self._name, device, dtype)

    @overload
    def ask(self, schema: Schema[T] | type[T], prompt: str, **options: Unpack[Options]) -> T: ...
    @overload
    def ask(self, schema: object, prompt: str, **options: Unpack[Options]) -> Any: ...
    def ask(self, schema: Any, prompt: str, **options: Any) -> Any:
        """The answer alone: an object of the type, or plain values.

        At the token limit it raises, unless told to close.
        """
        options.setdefault("on_limit", "cut")
        return self.generate(schema, prompt, **options).value

    @overload
    def generate(self, schema: Schema[T] | type[T], prompt: str, **options: Unpack[Options]) -> Generation[T]: ...
    @overload
    def generate(self, schema: object, prompt: str, **options: Unpack[Options]) -> Generation[Any]: ...
    def generate(self, schema: Any, prompt: str, **options: Any) -> Generation[Any]:
        """The answer with its record.

        At the token limit a type raises, and a plain schema's document is closed early.
        """
        [(_, result)] = self._run([Request(schema, prompt, **options)], 1)
        if isinstance(result, Exception):
            raise _explained(result)
        return _announced(result)

    @overload
    def stream(self, schema: Schema[T] | type[T], prompt: str, **options: Unpack[Options]) -> Stream[T]: ...
    @overload
    def stream(self, schema: object, prompt: str, **options: Unpack[Options]) -> Stream[Any]: ...
    def stream(self, schema: Any, prompt: str, **options: Any) -> Stream[Any]:
        """Like `generate`, piece by piece.

        With rules, or in another mode, the one piece is the document that passed.
        """
        _ensure_not_forked()
        return Stream(self._core, Request(schema, prompt, **options))

    def batch(self, requests: Iterable[Request[T]], *, batch_size: int = 8) -> list[Generation[T]]:
        """Answers the requests in their order, decoding `batch_size` together.

        If any fails, the others still run, and a BatchError holds every result.
        """
        requests = list(requests)
        if not all(isinstance(request, Request) for request in requests):
            raise TypeError("a batch takes requests, as in [turnstile.Request(schema, prompt) for prompt in prompts]")
        results = [result for _, result in sorted(self._run(requests, batch_size), key=lambda pair: pair[0])]
        generations = [_announced(result) for result in results if isinstance(result, Generation)]
        if failed := [
            (index, _explained(result)) for index, result in enumerate(results) if isinstance(result, Exception)
        ]:
            index, first = failed[0]
            raise BatchError(
                f"{len(failed)} of {len(results)} requests failed; request {index}: {first}", results
            ) from first
        return generations

    def _run(self, requests: Iterable[Request[T]], batch_size: int) -> Iterator[tuple[int, Generation[T] | Exception]]:
        """Each request's position and result, as they finish. A request joins as soon as another leaves."""
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, but it is {batch_size}")
        _ensure_not_forked()
        batch, waiting = self._core.batch(), enumerate(requests)
        running: dict[int, tuple[int, Pending[T]]] = {}
        while True:
            if len(running) < batch_size and (joining := next(waiting, None)):
                index, pending = joining[0], Pending(joining[1])
                try:
                    running[batch.add(pending.core)] = index, pending
                except Exception as error:
                    yield index, error
            elif not running:
                return
            elif finished := batch.step():
                index, pending = running.pop(finished[0])
                try:
                    yield index, pending.finish(finished[1])
                except Exception as error:
                    yield index, error

    def __repr__(self) -> str:
        return f"<Engine {self._name}: {self._core.describe()}>"


@cache
def _first_process() -> int:
    return os.getpid()


def _ensure_not_forked() -> None:
    """The threads that run the model are the process's, and a child would wait for them for ever."""
    if _first_process() != os.getpid():
        raise ModelError('an engine was loaded before this process was forked; use multiprocessing\'s method "spawn"')


def _explained(error: Exception) -> Exception:
    """A warning, such as of a misspelt keyword, often tells why a generation failed."""
    warn(getattr(getattr(error, "generation", None), "warnings", ()))
    return error


def _announced(generation: Generation[T]) -> Generation[T]:
    warn(generation.warnings)
    if generation.finish == "length":
        sentence = f"the token limit closed the document early; the model did not choose: {generation.steered}"
        warn([sentence], every_time=True)
    return generation
