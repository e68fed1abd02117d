"""Decodes the requests of coroutines together, on a thread that lives only while there are some."""

from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from threading import Lock, Thread

from . import _core
from ._errors import InternalError
from ._request import Outcome

# More would make each step slower, and on a CPU get no more done.
MOST_AT_ONCE = 16


class Background:
    def __init__(self, engine: _core.Engine) -> None:
        self._engine = engine
        self._lock = Lock()
        self._waiting: deque[tuple[_core.Job, Future[Outcome]]] = deque()
        self._is_running = False

    def submit(self, job: _core.Job) -> Future[Outcome]:
        """Cancelling the future drops the request at the next step."""
        future: Future[Outcome] = Future()
        with self._lock:
            if not self._is_running:
                Thread(target=self._run, name="turnstile", daemon=False).start()
                self._is_running = True
            self._waiting.append((job, future))
        return future

    def _run(self) -> None:
        batch = self._engine.batch(is_open=True)
        running: dict[int, Future[Outcome]] = {}
        while True:
            for number in [number for number, future in running.items() if future.cancelled()]:
                batch.cancel(number)
                del running[number]
            with self._lock:
                if not running and not self._waiting:
                    self._is_running = False
                    return
                while self._waiting and len(running) < MOST_AT_ONCE:
                    job, future = self._waiting.popleft()
                    running[batch.add(job)] = future
            try:
                ended = [(number, outcome) for number, _, outcome in batch.step() if outcome is not None]
            except BaseException as error:
                # Otherwise their coroutines would wait for ever.
                batch = self._engine.batch(is_open=True)
                ended = [(number, InternalError(f"this is a bug in Turnstile: {error}")) for number in running]
            for number, outcome in ended:
                with suppress(InvalidStateError):
                    running.pop(number).set_result(outcome)
