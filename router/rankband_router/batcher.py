"""Turns concurrent calls into batches, so that a node is asked once for all of them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from rankband_core.errors import Failure, Reason

T = TypeVar("T")
R = TypeVar("R")
# A result for each item, and whether they may be stale.
Answers = tuple[list[R], bool]
Asker = Callable[[list[T]], Awaitable[Answers[R]]]

# A batch this large gains nothing from waiting for more.
_FULL_ITEMS = 500
# A slow batch holds up the next for no longer than this.
_PATIENCE_S = 0.02
# Under load, grpcio hands over one call in each turn of the loop.
_QUIET_TURNS_MAX = 4
_ENOUGH_CALLS = 64
_ITEMS_MAX = 500_000


class Batcher(Generic[T, R]):
    """A batch is whatever arrived during the last one. It starts after all its calls did, so they read their writes."""

    def __init__(self, work: Callable[[list[T]], Awaitable[Answers[R]]]) -> None:
        self._work = work
        self._items: list[T] = []
        self._calls: list[tuple[int, asyncio.Future[Answers[R]]]] = []
        self._running: dict[asyncio.Task[None], None] = {}
        self._unanswered = 0
        self._timer: asyncio.Handle | None = None
        self._had_company = False

    def __call__(self, items: list[T]) -> asyncio.Future[Answers[R]]:
        self.require_room(_ITEMS_MAX)
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Answers[R]] = loop.create_future()
        self._items += items
        self._unanswered += len(items)
        self._calls.append((len(self._items), future))
        if len(self._items) >= _FULL_ITEMS:
            self._start()
        elif self._timer is None:
            if self._running:
                self._timer = loop.call_later(_PATIENCE_S, self._start)
            elif self._had_company:
                self._linger()
            else:
                self._timer = loop.call_soon(self._start)
        return future

    def require_room(self, items_max: int) -> None:
        if self._unanswered >= items_max:
            raise Failure(Reason.OVERLOADED, "too many calls are waiting; try again in a moment")

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for task in self._running:
            task.cancel()
        for _, future in self._calls:
            future.cancel()
        self._calls = []

    def _linger(self, calls_seen: int = 0, quiet_turns: int = 0) -> None:
        """Lets the loop turn for as long as that brings more calls. It never sleeps, so light load pays nothing."""
        quiet_turns = 0 if len(self._calls) > calls_seen else quiet_turns + 1
        if quiet_turns < _QUIET_TURNS_MAX and len(self._calls) < _ENOUGH_CALLS:
            self._timer = asyncio.get_running_loop().call_soon(self._linger, len(self._calls), quiet_turns)
        else:
            self._start()

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._had_company = len(self._calls) > 1 or bool(self._running)
        task = asyncio.create_task(self._run(self._items, self._calls))
        self._items, self._calls, self._timer = [], [], None
        self._running[task] = None
        task.add_done_callback(self._finished)

    async def _run(self, items: list[T], calls: list[tuple[int, asyncio.Future[Answers[R]]]]) -> None:
        try:
            results, stale = await self._work(items)
            start = 0
            for end, future in calls:
                if not future.done():
                    future.set_result((results[start:end], stale))
                start = end
        except Exception as error:  # It is the callers' to report.
            for _, future in calls:
                if not future.done():
                    future.set_exception(error)
        finally:
            self._unanswered -= len(items)
            for _, future in calls:
                future.cancel()

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        if self._timer:
            self._timer.cancel()
            self._linger()
