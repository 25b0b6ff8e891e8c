"""Runs long work in a thread or in steps, so that the loop goes on."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from rankband_core.model.costs import give_way

R = TypeVar("R")
REST_FOR_WORK = 9
# A step takes a few milliseconds. One that seems much longer has also waited for something.
_REST_MIN_S, _REST_MAX_S = 0.002, 0.1
# For less, the way to a thread and back takes longer than the work.
_BYTES_MIN = 1 << 18
# One thread, however many nodes share the process. Only on Linux has it a priority of its own.
_LOW_PRIORITY = ThreadPoolExecutor(1, "low-priority", partial(os.nice, 10) if sys.platform == "linux" else None)


async def aside(size_bytes: int, work: Callable[[], R]) -> R:
    """The work must share nothing that the loop changes, and must let go of the GIL, as NumPy does when it sorts."""
    return await asyncio.to_thread(work) if size_bytes >= _BYTES_MIN else work()


class Priority:
    """Work that calls are waiting for."""

    waited_s = 0.0  # for a core, or at rest

    async def give_way(self) -> None:
        await give_way()

    async def aside(self, size_bytes: int, work: Callable[[], R]) -> R:
        return await aside(size_bytes, work)


class LowPriority(Priority):
    """Work that gives way to calls. It gets about a tenth of the loop, and of a busy core."""

    def __init__(self) -> None:
        self._now_s = asyncio.get_running_loop().time
        self._woke_s = self._now_s()

    async def give_way(self) -> None:
        slept_s = self._now_s()
        await asyncio.sleep(min(max(REST_FOR_WORK * (slept_s - self._woke_s), _REST_MIN_S), _REST_MAX_S))
        self._woke_s = self._now_s()
        self.waited_s += self._woke_s - slept_s

    async def aside(self, size_bytes: int, work: Callable[[], R]) -> R:
        if size_bytes < _BYTES_MIN:
            return work()
        began_s = self._now_s()
        result, worked_s = await asyncio.get_running_loop().run_in_executor(_LOW_PRIORITY, _timed, work)
        self._woke_s = self._now_s()
        self.waited_s += self._woke_s - began_s - worked_s
        return result


def _timed(work: Callable[[], R]) -> tuple[R, float]:
    began_s = time.thread_time()
    return work(), time.thread_time() - began_s
