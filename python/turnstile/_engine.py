"""A loaded model, and the ways to ask it for documents."""

import asyncio
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, Unpack, overload

from . import _core
from ._background import Background
from ._classify import Classification, Labels, classify
from ._conversation import Prompt
from ._errors import BatchError, ModelError, TurnstileError, warn
from ._records import Generation
from ._request import Options, Outcome, Pending, Request, Text
from ._schema import Schema
from ._table import answer_frame

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")


class Stream(Generic[T]):
    """Yields a document's pieces as the model writes them, in whole characters.

    It raises at the end if they are not valid.
    """

    def __init__(self, engine: _core.Engine, request: Request[T]) -> None:
        self._pending = Pending(engine, request, is_streamed=True)
        self._batch = engine.batch(is_open=False)
        self._batch.add(self._pending.job)
        self._outcome: Outcome | None = None
        self._generation: Generation[T] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while self._outcome is None:
            # The batch has one request, so a step has at most one update.
            for _, piece, outcome in self._batch.step():
                self._outcome = outcome
                if piece and not self._pending.judge.raised:
                    return piece
        self._generation = self._generation or _concluded(self._pending, self._outcome)
        raise StopIteration

    def result(self) -> Generation[T]:
        """The record, after decoding whatever is left."""
        for _ in self:
            pass
        assert self._generation
        return self._generation


class Engine:
    """A model by its short name, its hub id, its folder, its GGUF file or `ollama:NAME`.

    Threads and coroutines can share it, and it releases the GIL. `cache_memory` is the most bytes for what the model
    remembers of a batch's requests; past it they wait their turn. The default is 4 GiB, or on a GPU three quarters of
    its free memory. `chat_template` is a Jinja file to use in place of the model's own.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = _core.DEFAULT_MODEL,
        *,
        device: Literal["auto", "cpu", "cuda", "metal"] = "auto",
        dtype: Literal["auto", "f32", "f16", "bf16", "q8_0", "q4_0"] = "auto",
        cache_memory: int | None = None,
        chat_template: str | os.PathLike[str] | None = None,
    ) -> None:
        _ensure_not_forked()
        self._name = os.fspath(model)
        template = None if chat_template is None else os.fspath(chat_template)
        self._core = _core.Engine(self._name, device, dtype, cache_memory, template)
        self._background = Background(self._core)

    @overload
    def ask(self, schema: Text, prompt: Prompt, **options: Unpack[Options]) -> str: ...
    @overload
    def ask(self, schema: Schema[T] | type[T], prompt: Prompt, **options: Unpack[Options]) -> T: ...
    @overload
    def ask(self, schema: object, prompt: Prompt, **options: Unpack[Options]) -> Any: ...
    def ask(self, schema: Any, prompt: Prompt, **options: Any) -> Any:
        """The answer alone: an object of the type, or plain values.

        At the token limit it raises, unless told to close.
        """
        return self.generate(schema, prompt, **_for_asking(options)).value

    @overload
    def generate(self, schema: Text, prompt: Prompt, **options: Unpack[Options]) -> Generation[str]: ...
    @overload
    def generate(self, schema: Schema[T] | type[T], prompt: Prompt, **options: Unpack[Options]) -> Generation[T]: ...
    @overload
    def generate(self, schema: object, prompt: Prompt, **options: Unpack[Options]) -> Generation[Any]: ...
    def generate(self, schema: Any, prompt: Prompt, **options: Any) -> Generation[Any]:
        """The answer with its record.

        At the token limit a type or a grammar raises, and a plain schema's document is closed early.
        """
        request = Request(schema, prompt, **options)
        [(_, result)] = self._run([request], 1)
        if isinstance(result, Exception):
            raise _explained(result)
        return _announced(result, request)

    @overload
    def stream(self, schema: Text, prompt: Prompt, **options: Unpack[Options]) -> Stream[str]: ...
    @overload
    def stream(self, schema: Schema[T] | type[T], prompt: Prompt, **options: Unpack[Options]) -> Stream[T]: ...
    @overload
    def stream(self, schema: object, prompt: Prompt, **options: Unpack[Options]) -> Stream[Any]: ...
    def stream(self, schema: Any, prompt: Prompt, **options: Any) -> Stream[Any]:
        """Like `generate`, piece by piece.

        With rules, or in another mode, the one piece is the document that passed.
        """
        _ensure_not_forked()
        return Stream(self._core, Request(schema, prompt, **options))

    @overload
    async def aask(self, schema: Text, prompt: Prompt, **options: Unpack[Options]) -> str: ...
    @overload
    async def aask(self, schema: Schema[T] | type[T], prompt: Prompt, **options: Unpack[Options]) -> T: ...
    @overload
    async def aask(self, schema: object, prompt: Prompt, **options: Unpack[Options]) -> Any: ...
    async def aask(self, schema: Any, prompt: Prompt, **options: Any) -> Any:
        """`ask` for asyncio."""
        return (await self.agenerate(schema, prompt, **_for_asking(options))).value

    @overload
    async def agenerate(self, schema: Text, prompt: Prompt, **options: Unpack[Options]) -> Generation[str]: ...
    @overload
    async def agenerate(
        self, schema: Schema[T] | type[T], prompt: Prompt, **options: Unpack[Options]
    ) -> Generation[T]: ...
    @overload
    async def agenerate(self, schema: object, prompt: Prompt, **options: Unpack[Options]) -> Generation[Any]: ...
    async def agenerate(self, schema: Any, prompt: Prompt, **options: Any) -> Generation[Any]:
        """`generate` for asyncio. Calls that overlap are decoded together, and one that is cancelled stops.

        Rules and validators run on another thread.
        """
        _ensure_not_forked()
        pending = await asyncio.to_thread(lambda: Pending(self._core, Request(schema, prompt, **options)))
        return _concluded(pending, await asyncio.wrap_future(self._background.submit(pending.job)))

    def batch(self, requests: Iterable[Request[T]], *, batch_size: int = 8) -> list[Generation[T]]:
        """Answers the requests in their order, decoding `batch_size` together.

        If any fails, the others still run, and a BatchError holds every result.
        """
        requests = list(requests)
        if not all(isinstance(request, Request) for request in requests):
            raise TypeError("a batch takes requests, as in [turnstile.Request(schema, prompt) for prompt in prompts]")
        results = [result for _, result in sorted(self._run(requests, batch_size), key=lambda pair: pair[0])]
        pairs = zip(results, requests, strict=True)
        generations = [_announced(result, request) for result, request in pairs if isinstance(result, Generation)]
        if failed := [
            (index, _explained(result)) for index, result in enumerate(results) if isinstance(result, Exception)
        ]:
            index, first = failed[0]
            raise BatchError(
                f"{len(failed)} of {len(results)} requests failed; request {index}: {first}", results
            ) from first
        return generations

    def table(
        self,
        schema: object,
        rows: "DataFrame",
        *,
        template: str | None = None,
        explode: str | None = None,
        chunk_tokens: int | None = None,
        batch_size: int = 8,
        **options: Unpack[Options],
    ) -> "DataFrame":
        """`rows` with a column for each field of their answers, as `turnstile batch` makes a table. It needs pandas.

        `template` is Jinja over the columns, and each column is a context. A text that does not fit is split. A row
        that fails says so in `_status` and `_error`, and `_record` has each row's record as JSON, with its spans.
        In `examples`, a prompt's place is taken by a row's text, or by a dict of its cells.
        """
        _check_batch(batch_size)
        return answer_frame(self._core, schema, rows, template, explode, chunk_tokens, batch_size, dict(options))

    @overload
    def classify(  # type: ignore[overload-overlap]
        self, labels: Labels, texts: str, *, question: str = "", offsets: Mapping[str, float] | None = None
    ) -> Classification: ...
    @overload
    def classify(
        self,
        labels: Labels,
        texts: Iterable[str],
        *,
        question: str = "",
        balance: bool | Mapping[str, float] = False,
        offsets: Mapping[str, float] | None = None,
    ) -> list[Classification]: ...
    def classify(
        self,
        labels: Labels,
        texts: str | Iterable[str],
        *,
        question: str = "",
        balance: bool | Mapping[str, float] = False,
        offsets: Mapping[str, float] | None = None,
    ) -> Classification | list[Classification]:
        """The label of one text or of each of many. `labels` are names, or a dict of their descriptions.

        A text's result depends on no other text, unless `balance` says that the labels are about equally common, or
        gives their shares. `offsets` are those of an earlier balanced result. If any text fails, the others still run,
        and a BatchError holds every result.
        """
        _ensure_not_forked()
        if not isinstance(texts, str):
            return classify(self._core, labels, list(texts), question, balance, offsets)
        try:
            return classify(self._core, labels, [texts], question, balance, offsets)[0]
        except BatchError as error:
            raise error.results[0] from None

    def _run(self, requests: Iterable[Request[T]], batch_size: int) -> Iterator[tuple[int, Generation[T] | Exception]]:
        """Each request's position and result, as they finish. A request joins as soon as another leaves."""
        _check_batch(batch_size)
        batch, waiting = self._core.batch(is_open=False), enumerate(requests)
        running: dict[int, tuple[int, Pending[T]]] = {}
        while True:
            if len(running) < batch_size and (joining := next(waiting, None)):
                index, request = joining
                try:
                    pending = Pending(self._core, request)
                    running[batch.add(pending.job)] = index, pending
                except Exception as error:
                    yield index, error
                continue
            if not running:
                return
            for number, _, outcome in batch.step():
                if outcome is not None:
                    index, pending = running.pop(number)
                    try:
                        yield index, pending.finish(outcome)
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


def _check_batch(batch_size: int) -> None:
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, but it is {batch_size}")
    _ensure_not_forked()


def _explained(error: Exception) -> Exception:
    """A warning, such as of a misspelt keyword, often tells why a generation failed."""
    warn(getattr(getattr(error, "generation", None), "warnings", ()))
    return error


def _for_asking(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("tools"):
        raise TypeError("ask gives only an answer, and would lose any calls; with tools, use generate")
    return options | {"on_limit": options.get("on_limit") or "cut"}


def _concluded(pending: Pending[T], outcome: Outcome) -> Generation[T]:
    try:
        return _announced(pending.finish(outcome), pending.request)
    except TurnstileError as error:
        raise _explained(error) from error.__cause__


def _announced(generation: Generation[T], request: Request[T]) -> Generation[T]:
    warn(generation.warnings)
    # Calls that were cut have a warning of their own.
    if generation.finish == "length" and not generation.tool_calls:
        is_loop = any(warning.startswith(_core.LOOP) for warning in generation.warnings)
        cause = "a loop" if is_loop else "the token limit"
        closed = f"{cause} closed the document early; the model did not choose: {generation.steered}"
        warn([closed if request._schema else f"{cause} cut the text short"], every_time=True)
    return generation
