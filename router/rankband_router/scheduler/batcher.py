"""Joins the items of concurrent calls into batches, so that a node is asked once for all of them."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import chain
from typing import Generic, TypeVar

from rankband_router.scheduler.scheduler import Scheduler

T = TypeVar("T")
R = TypeVar("R")
# A result for each item, and whether they may be stale.
Answers = tuple[list[R], bool]
Asker = Callable[[list[T]], Awaitable[Answers[R]]]


class Batcher(Generic[T, R]):
    def __init__(self, work: Asker[T, R], size: Callable[[list[T]], int] = len) -> None:
        self._work = work
        self._size = size
        self._scheduler = Scheduler(self._run)
        self.require_room = self._scheduler.require_room

    async def __call__(self, items: list[T]) -> Answers[R]:
        if self._scheduler.idle:
            return await self._scheduler.alone(self._work(items), self._size(items))
        future: asyncio.Future[Answers[R]] = asyncio.Future()
        self._scheduler.add((items, future), self._size(items))
        return await future

    def close(self) -> None:
        for _, future in self._scheduler.close():
            future.cancel()

    async def _run(self, calls: list[tuple[list[T], asyncio.Future[Answers[R]]]]) -> None:
        try:
            results, stale = await self._work(list(chain.from_iterable([items for items, _ in calls])))
            at = 0
            for items, future in calls:
                if not future.done():
                    future.set_result((results[at : at + len(items)], stale))
                at += len(items)
        except Exception as error:  # It is the callers' to report.
            for _, future in calls:
                if not future.done():
                    future.set_exception(error)
