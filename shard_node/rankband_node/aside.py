"""Runs long work in a thread, so that the loop goes on."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

R = TypeVar("R")
# For less, the way to a thread and back takes longer than the work.
_BYTES_MIN = 1 << 18


async def aside(size_bytes: int, work: Callable[[], R]) -> R:
    """The work must share nothing that the loop changes, and must let go of the GIL, as NumPy does when it sorts."""
    return await asyncio.to_thread(work) if size_bytes >= _BYTES_MIN else work()
