"""Keeps a large Python heap cheap to use."""

import asyncio
import ctypes
import gc
import sys
import time
from contextlib import suppress

import psutil

_EVERY_S = 10.0
# However large the heap, collecting takes no more than this share of the time.
_COLLECT_SHARE = 0.001
_GROWTH_BYTES = 16 << 20
_REGION_BYTES_MIN = 4 << 20
_MADV_COLLAPSE = 25


def prepare() -> None:
    """A node can hold millions of objects and makes few cycles, so the default would scan them for nothing."""
    gc.freeze()
    gc.set_threshold(50_000, 50, 100)


async def tend() -> None:
    """Until cancelled."""
    collect_at_s, packed_bytes = 0.0, 0
    while True:
        await asyncio.sleep(_EVERY_S)
        # A call that fails or is cancelled can leave a cycle, and our thresholds would let those pile up.
        if time.monotonic() >= collect_at_s:
            began_s = time.thread_time()
            gc.collect()
            collect_at_s = time.monotonic() + (time.thread_time() - began_s) / _COLLECT_SHARE
        # It is only for speed, so a process that is short of files or threads goes on without.
        with suppress(OSError, RuntimeError, psutil.Error):
            process = psutil.Process()
            if sys.platform == "linux" and process.memory_info().rss > packed_bytes + _GROWTH_BYTES:
                await asyncio.to_thread(_use_huge_pages, process)
                packed_bytes = process.memory_info().rss


def _use_huge_pages(process: psutil.Process) -> None:
    """Each update touches several scattered pages, which are quicker to find if they are huge.

    Only memory that is nearly all in use is packed, so the process hardly grows. Before Linux 6.1 nothing happens.
    """
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for region in process.memory_maps(grouped=False):
        if region.path in ("[anon]", "[heap]") and region.size >= _REGION_BYTES_MIN and region.rss > 0.9 * region.size:
            advise(int(region.addr.partition("-")[0], 16), region.size, _MADV_COLLAPSE)
