"""Runs the calls that arrive together as one batch, whoever sent them, so that each node is asked once for all.

A batch is whatever arrived during the last one. It starts after all its calls did, so they read their own writes. A
call whose answer is `Again` leaves the batch and is retried by itself, so that it delays no other.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason
from rankband_router.scheduler.retry import WAIT_S, Again, retrying

K = TypeVar("K", bound=Hashable)
C = TypeVar("C")
R = TypeVar("R")
# Takes calls of one kind and the seconds left for retries, and gives an answer for each call.
Attempt = Callable[[K, list[C], float], Awaitable[Sequence[R | Failure]]]
_Waiting = list[tuple[Any, asyncio.Future[Any]]]

# A batch this large gains nothing from waiting for more.
_FULL_ITEMS = 750
_ENOUGH_CALLS = 64
# A slow batch holds up the next for no longer than this.
_HOLD_S = 0.02
# A call takes a few turns of the loop to get from the server to its handler.
_QUIET_TURNS_MAX = 4
# Turns that other work fills are long, and those calls should not wait for several.
_LINGER_S = 0.002
# If no batch ends for this long, or one that began this much later ends first, a node may be silent. Only the calls
# that need it should wait, so calls go apart meanwhile. The parts are few, since a call alone costs several times more.
_STALLED_S = 0.1
_STALLED_PARTS = 8
# A call is in flight until its batch ends, even if its caller gave up, and no other limit counts it then.
_ITEMS_MAX = 500_000


class Scheduler(Generic[K, C, R]):
    def __init__(self, context: Context, attempt: Attempt[K, C, R], repeatable: bool = True) -> None:
        """If a batch of `repeatable` calls raises, each is tried by itself, since the fault may be one call's."""
        self._context = context
        self._attempt = attempt
        self._repeatable = repeatable
        self._waiting: defaultdict[K, _Waiting] = defaultdict(list)
        self._shared: set[Hashable] = set()
        self._calls = self._items = self._items_running = 0
        self._running: dict[asyncio.Task[None], tuple[int, float]] = {}  # with their items and start, oldest first
        self._stalled: asyncio.Task[None] | None = None
        self._progress_s = 0.0
        self._timer: asyncio.Handle | None = None
        self._had_company = False

    async def run(self, kind: K, call: C, items: int = 1, shared: Hashable = None) -> R:
        """Calls of one kind may share a batch. The items of those with the same `shared` are counted once."""
        if self._items_running >= _ITEMS_MAX:
            raise too_many_waiting()
        if shared is not None:
            items = 1 if shared in self._shared else items
            self._shared.add(shared)
        self._waiting[kind].append((call, answer := asyncio.Future[R]()))
        self._calls += 1
        self._items += items
        if self._items >= _FULL_ITEMS:
            self._start()
        elif self._timer is None:
            self._plan_start()
        try:
            return await answer
        except Again:
            pass
        return await self.run_alone(kind, call)

    async def run_alone(self, kind: K, call: C) -> R:
        """In the caller's own task, so it ends when the caller gives up."""
        return await retrying(self._context, partial(self._attempt_alone, kind, call))

    def close(self) -> None:
        # The server has stopped first, so nobody waits for these.
        if self._timer:
            self._timer.cancel()
        for task in self._running:
            task.cancel()

    async def _attempt_alone(self, kind: K, call: C, left_s: float) -> R:
        [answer] = await self._attempt(kind, [call], left_s)
        if isinstance(answer, Failure):
            raise answer
        return answer

    async def _attempt_batch(self, kind: K, batch: _Waiting) -> None:
        answers: Sequence[R | Exception]
        try:
            answers = await self._attempt(kind, [call for call, _ in batch], WAIT_S)
        except Exception as error:  # It is the callers' to report.
            answers = [Again(Reason.NOT_READY, "") if self._repeatable else error] * len(batch)
        for (_, future), answer in zip(batch, answers, strict=True):
            if future.cancelled():
                continue
            future.set_exception(answer) if isinstance(answer, Exception) else future.set_result(answer)

    def _plan_start(self) -> None:
        loop = asyncio.get_running_loop()
        if self._running and not self._stalled:
            self._timer = loop.call_later(_HOLD_S, self._start)
        elif self._had_company and not self._stalled:
            self._linger()
        else:
            self._timer = loop.call_soon(self._start)

    def _linger(self, calls_seen: int = 0, quiet_turns: int = 0, began_s: float | None = None) -> None:
        """Lets the loop turn for as long as that brings more calls. It never sleeps, so light load pays nothing."""
        quiet_turns = 0 if self._calls > calls_seen else quiet_turns + 1
        loop = asyncio.get_running_loop()
        began_s = loop.time() if began_s is None else began_s
        if quiet_turns < _QUIET_TURNS_MAX and self._calls < _ENOUGH_CALLS and loop.time() - began_s < _LINGER_S:
            self._timer = loop.call_soon(self._linger, self._calls, quiet_turns, began_s)
        else:
            self._start()

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
        now_s = asyncio.get_running_loop().time()
        if not self._running:
            self._progress_s = now_s
        elif now_s - self._progress_s >= _STALLED_S:
            self._stalled = next(iter(self._running))
        self._had_company = self._calls > 1 or bool(self._running)
        for kind, waiting in self._waiting.items():
            wanted = [pair for pair in waiting if not pair[1].cancelled()]
            parts = min(len(wanted), _STALLED_PARTS if self._stalled else 1)
            for batch in (wanted[n::parts] for n in range(parts)):
                task = asyncio.create_task(self._attempt_batch(kind, batch))
                self._running[task] = (items := self._items * len(batch) // self._calls), now_s
                self._items_running += items
                task.add_done_callback(self._finished)
        self._waiting.clear()
        self._shared.clear()
        self._calls, self._items, self._timer = 0, 0, None

    def _finished(self, task: asyncio.Task[None]) -> None:
        items, began_s = self._running.pop(task)
        self._items_running -= items
        self._progress_s = task.get_loop().time()
        if task is self._stalled:
            self._stalled = None
        if (oldest := next(iter(self._running), None)) and began_s - self._running[oldest][1] >= _STALLED_S:
            self._stalled = oldest
        if self._timer and not task.cancelled():
            self._timer.cancel()
            self._linger()


def too_many_waiting() -> Failure:
    return Failure(Reason.OVERLOADED, "too many calls are waiting; try again in a moment")
