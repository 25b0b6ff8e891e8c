"""Time and randomness, passed in so that a simulation can supply its own. Sleeping is asyncio's."""

import secrets
import sys
import time
from typing import Protocol


class Clock(Protocol):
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
