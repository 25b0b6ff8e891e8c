"""Time and randomness, passed in so that a simulation can supply its own. Sleeping is asyncio's.

A wall clock can jump. A process goes by it only while it keeps pace with elapsed time, and otherwise counts on from
where it was. `timekeeping` decides when to believe the jump, or the other processes.
"""

import secrets
import socket
import sys
import time
from collections.abc import Callable
from statistics import median_low
from typing import Protocol

from msgspec import Struct

# A wall clock that moves by less than this is followed.
STEP_US = 10**6
# Two processes that are closer than this agree.
TOLERANCE_US = 5 * 10**6


class ClockSource(Protocol):
    def now_us(self) -> int:
        """Microseconds since 1970 UTC."""

    def elapsed_s(self) -> float:
        """Seconds on a clock that never goes back and counts suspension, as a lease does."""

    def random_bits(self, count: int) -> int: ...


class SystemClock:
    def now_us(self) -> int:
        return time.time_ns() // 1000

    def elapsed_s(self) -> float:
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        else:  # noqa: RET505 - mypy follows the platform only through an else
            return time.clock_gettime(time.CLOCK_MONOTONIC)

    def random_bits(self, count: int) -> int:
        return secrets.randbits(count)


class Reading(Struct, array_like=True):
    """What one process says of the time."""

    process: int
    host: str
    now_us: int
    wall_ahead_us: int  # 0 while it goes by its wall clock
    last_step_us: int
    last_step_age_s: float


class Clock:
    def __init__(self, source: ClockSource, host: str) -> None:
        self.elapsed_s = source.elapsed_s
        self.random_bits = source.random_bits
        self.steps = 0  # of the wall clock, as far as `reading` has seen
        self.on_jump: list[Callable[[int], None]] = []
        # By incarnation: its last answer, and how far ahead of this process it was.
        self.answers: dict[str, tuple[Reading, int]] = {}
        # By process: what it last said when it asked, and when.
        self.heard: dict[int, tuple[Reading, float]] = {}
        self._source = source
        self._process = source.random_bits(63)
        self._host = host
        self._offset_us = source.now_us() - self._elapsed_us()
        self._wall_ahead_us = self._last_step_us = 0
        self._last_step_s = 0.0

    def now_us(self) -> int:
        """Microseconds since 1970 UTC."""
        wall_us, elapsed_us = self._source.now_us(), self._elapsed_us()
        if abs(wall_us - elapsed_us - self._offset_us) <= STEP_US:
            self._offset_us = wall_us - elapsed_us
        return elapsed_us + self._offset_us

    def confirmed_us(self) -> int:
        """For what cannot be undone: now, unless half of the processes are behind that, or none has answered."""
        if not self.answers:
            return 0
        return self.now_us() + min(median_low([0, *(ahead for _, ahead in self.others())]) + TOLERANCE_US, 0)

    def others(self) -> list[tuple[Reading, int]]:
        """The last answer of each other process."""
        by_process = {answer[0].process: answer for answer in self.answers.values()}
        return [answer for process, answer in by_process.items() if process != self._process]

    def reading(self) -> Reading:
        now_us = self.now_us()
        ahead_us = self._source.now_us() - now_us
        ahead_us = ahead_us if abs(ahead_us) > STEP_US else 0
        if abs(ahead_us - self._wall_ahead_us) > STEP_US:
            self.steps += 1
            if ahead_us:
                self._last_step_us, self._last_step_s = ahead_us, self.elapsed_s()
        self._wall_ahead_us, age_s = ahead_us, self.elapsed_s() - self._last_step_s
        return Reading(self._process, self._host, now_us, ahead_us, self._last_step_us, age_s)

    def jump(self, by_us: int) -> None:
        self._offset_us += by_us
        self._wall_ahead_us -= by_us
        for listener in self.on_jump:
            listener(by_us)
        self.answers = {
            incarnation: (reading, ahead_us - by_us) for incarnation, (reading, ahead_us) in self.answers.items()
        }

    def _elapsed_us(self) -> int:
        return int(self.elapsed_s() * 10**6)


# One for all of a process's roles, and for its store.
PROCESS_CLOCK = Clock(SystemClock(), socket.gethostname())
