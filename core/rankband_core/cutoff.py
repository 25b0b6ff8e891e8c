"""Waits that end at a deadline, or when their owner says.

`asyncio.timeout` does the same, but with its timer for each wait it was a tenth of a small call's cost.
"""

import asyncio
import math
from collections.abc import Awaitable
from typing import Any, TypeVar

from msgspec import Struct

from rankband_core.errors import Unreachable

R = TypeVar("R")


class _Wait(Struct, eq=False):
    task: asyncio.Task[Any]
    deadline_s: float
    ended: bool = False


class Cutoff:
    def __init__(self) -> None:
        self._waits: dict[_Wait, None] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_s = math.inf

    async def wait(self, work: Awaitable[R], timeout_s: float, message: str) -> R:
        """Raises `Unreachable` with the message when cut off or out of time."""
        task = asyncio.current_task()
        assert task
        wait, cancels = _Wait(task, task.get_loop().time() + timeout_s), task.cancelling()
        self._waits[wait] = None
        self._ring_by(wait.deadline_s)
        try:
            return await work
        except asyncio.CancelledError:
            if not wait.ended or task.cancelling() > cancels + 1:
                raise
        except TimeoutError:
            pass
        finally:
            del self._waits[wait]
            if wait.ended:
                task.uncancel()
        raise Unreachable(message)

    def cut(self) -> None:
        """In a later turn, as the task that calls this may be one of those that wait."""
        for wait in self._waits:
            wait.deadline_s = 0
            self._ring_by(0)

    def _ring_by(self, time_s: float) -> None:
        if time_s < self._alarm_s:
            if self._alarm:
                self._alarm.cancel()
            self._alarm, self._alarm_s = asyncio.get_running_loop().call_at(time_s, self._ring), time_s

    def _ring(self) -> None:
        due_s = max(self._alarm_s, asyncio.get_running_loop().time())
        self._alarm, self._alarm_s = None, math.inf
        for wait in self._waits:
            if wait.deadline_s <= due_s:
                wait.deadline_s, wait.ended = math.inf, wait.ended or wait.task.cancel()
        self._ring_by(min((wait.deadline_s for wait in self._waits), default=math.inf))
