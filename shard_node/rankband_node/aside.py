"""Runs long work in a thread, so that the loop goes on."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

R = TypeVar("R")
# For less, the way to a thread and back takes longer than the work.
_BYTES_MIN = 1 << 18
# For work that no call waits for. It gets about a tenth of a busy core. Only on Linux has a thread its own priority.
LOW_PRIORITY = ThreadPoolExecutor(None, "low-priority", partial(os.nice, 10) if sys.platform == "linux" else None)


async def aside(size_bytes: int, work: Callable[[], R], threads: Executor | None = None) -> R:
    """The work must share nothing that the loop changes, and must let go of the GIL, as NumPy does when it sorts."""
    return await asyncio.get_running_loop().run_in_executor(threads, work) if size_bytes >= _BYTES_MIN else work()
