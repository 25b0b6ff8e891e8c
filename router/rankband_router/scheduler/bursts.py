"""Answers the single calls that arrive together as one batch, so that the nodes are asked once for all of them.

A burst is answered in a hurry: it waits for no move and no failover. A call that would have had to is then answered
alone, with the usual patience, so it holds up none of the others. So is each read of a burst that failed as a whole,
as the fault may be one call's. A write is tried again only if its answer is `NoTime`, which says that nothing was done.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_router.scheduler.scheduler import Scheduler, too_many_waiting
from rankband_router.scheduler.retry import NoTime

K = TypeVar("K", bound=Hashable)
Q = TypeVar("Q")
R = TypeVar("R")
# A board may have been created a moment ago, through another router.
RETRY_MAY_HELP = (Reason.NOT_READY, Reason.BOARD_NOT_FOUND)


class Bursts(Generic[K, Q, R]):
    def __init__(
        self,
        kind_of: Callable[[Q], K],
        answer: Callable[[K, list[Q], bool], Awaitable[Sequence[R | Failure | NoTime | asyncio.Task[R]]]],
        size: Callable[[Q], int] | None = None,
        writes: bool = False,
    ) -> None:
        """`answer` takes requests of one kind, and whether to hurry. Only `kind_of` runs as the caller."""
        self._kind_of = kind_of
        self._answer = answer
        self._size = size
        self._writes = writes
        self._scheduler = Scheduler(self._run)
        self._apart: dict[asyncio.Task[None], None] = {}

    async def __call__(self, request: Q) -> R:
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._scheduler.add((self._kind_of(request), request, answer), self._size(request) if self._size else 1)
        return await answer

    def close(self) -> None:
        # The server has stopped first, so nobody waits for these.
        self._scheduler.close()
        for task in self._apart:
            task.cancel()

    async def _run(self, calls: list[tuple[K, Q, asyncio.Future[R]]]) -> None:
        kinds: defaultdict[K, list[tuple[K, Q, asyncio.Future[R]]]] = defaultdict(list)
        for call in calls:
            if not call[2].cancelled():
                kinds[call[0]].append(call)
        groups = list(kinds.values())
        for alike in groups[1:]:
            self._spawn(self._settle(alike, no_wait=True))
        if groups:
            await self._settle(groups[0], no_wait=True)

    async def _settle(self, calls: list[tuple[K, Q, asyncio.Future[R]]], no_wait: bool) -> None:
        replies: Sequence[R | Exception | asyncio.Task[R]]
        try:
            replies = await self._answer(calls[0][0], [request for _, request, _ in calls], no_wait)
        except Exception as error:  # It is the callers' to report.
            replies = [NoTime() if no_wait and not self._writes else error] * len(calls)
        for call, reply in zip(calls, replies, strict=True):
            if not isinstance(reply, _UNFINISHED):
                _give(call[2], reply)
            elif isinstance(reply, asyncio.Task) and reply.done():
                _pass_on(call[2], reply)
            elif isinstance(reply, asyncio.Task):
                reply.add_done_callback(partial(_pass_on, call[2]))
            elif isinstance(reply, Failure) and (self._writes or not no_wait or reply.reason not in RETRY_MAY_HELP):
                _give(call[2], reply)
            elif len(self._apart) >= limits.CALLS_IN_FLIGHT_MAX:  # No other limit counts those whose callers gave up.
                _give(call[2], too_many_waiting())
            elif not call[2].cancelled():
                self._spawn(self._settle([call], no_wait=False))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._apart[task] = None
        task.add_done_callback(self._apart.pop)


_UNFINISHED = (Failure, NoTime, asyncio.Task)


def _give(answer: asyncio.Future[R], reply: R | Exception) -> None:
    if not answer.cancelled():
        answer.set_exception(reply) if isinstance(reply, Exception) else answer.set_result(reply)


def _pass_on(answer: asyncio.Future[R], task: asyncio.Task[R]) -> None:
    if not task.cancelled():
        error = task.exception()
        _give(answer, error if isinstance(error, Exception) else task.result())
