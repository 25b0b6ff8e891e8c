"""Keeps a large Python heap cheap to use."""

import asyncio
import ctypes
import gc
import time

_EVERY_S = 10.0
# However large the heap, collecting takes no more than this share of the time.
_COLLECT_SHARE = 0.001
# glibc keeps freed memory that lies between used blocks. Other C libraries have no such call.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def prepare() -> None:
    """A node can hold millions of objects and makes few cycles, so the default would scan them for nothing."""
    gc.freeze()
    gc.set_threshold(50_000, 50, 100)


async def tend() -> None:
    """Until cancelled."""
    collect_at_s = 0.0
    while True:
        await asyncio.sleep(_EVERY_S)
        # A call that fails or is cancelled can leave a cycle, and our thresholds would let those pile up.
        if time.monotonic() >= collect_at_s:
            began_s = time.thread_time()
            gc.collect()
            collect_at_s = time.monotonic() + (time.thread_time() - began_s) / _COLLECT_SHARE
        if _trim:
            await asyncio.to_thread(_trim, 0)
