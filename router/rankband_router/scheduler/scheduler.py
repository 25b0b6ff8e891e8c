"""Decides when the calls that have arrived start as one batch."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

from rankband_core.errors import Failure, Reason

C = TypeVar("C")
R = TypeVar("R")

# A batch this large gains nothing from waiting for more.
_FULL_ITEMS = 750
# A slow batch holds up the next for no longer than this.
_PATIENCE_S = 0.02
# A call takes a few turns of the loop to get from the server to its handler.
_QUIET_TURNS_MAX = 4
_ENOUGH_CALLS = 64
_ITEMS_MAX = 500_000


class Scheduler(Generic[C]):
    """A batch is whatever arrived during the last one. It starts after all its calls did, so they read their writes."""

    def __init__(self, work: Callable[[list[C]], Coroutine[Any, Any, None]]) -> None:
        self._work = work
        self._calls: list[C] = []
        self._items = 0
        self._running: dict[asyncio.Future[None], tuple[list[C], int]] = {}
        self._unanswered = 0
        self._timer: asyncio.Handle | None = None
        self._had_company = False

    def add(self, call: C, items: int) -> None:
        self.require_room(_ITEMS_MAX)
        self._calls.append(call)
        self._items += items
        self._unanswered += items
        if self._items >= _FULL_ITEMS:
            self._start()
        elif self._timer is None:
            if self._running:
                self._timer = asyncio.get_running_loop().call_later(_PATIENCE_S, self._start)
            elif self._had_company:
                self._linger()
            else:
                self._timer = asyncio.get_running_loop().call_soon(self._start)

    @property
    def idle(self) -> bool:
        return not (self._running or self._timer or self._had_company)

    async def alone(self, work: Awaitable[R], items: int) -> R:
        """When idle, a call can be its own batch in its own task, which saves three turns of the loop."""
        running: asyncio.Future[None] = asyncio.Future()
        self._running[running] = [], items
        self._unanswered += items
        try:
            return await work
        finally:
            self._finished(running)

    def require_room(self, items_max: int) -> None:
        if self._unanswered >= items_max:
            raise too_many_waiting()

    def close(self) -> list[C]:
        """Gives the calls that were waiting or being worked on."""
        if self._timer:
            self._timer.cancel()
        for task in self._running:
            task.cancel()
        left = [*(call for calls, _ in self._running.values() for call in calls), *self._calls]
        self._unanswered -= self._items
        self._calls, self._items, self._timer = [], 0, None
        return left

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
        task = asyncio.create_task(self._work(self._calls))
        self._running[task] = self._calls, self._items
        self._calls, self._items, self._timer = [], 0, None
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Future[None]) -> None:
        self._unanswered -= self._running.pop(task)[1]
        if self._timer:
            self._timer.cancel()
            self._linger()


def too_many_waiting() -> Failure:
    return Failure(Reason.OVERLOADED, "too many calls are waiting; try again in a moment")
