"""Changes a stored value by compare-and-swap, whose outcome only another read can tell."""

import asyncio
from collections.abc import Awaitable, Callable

_RETRY_S = 0.05


async def rewrite(
    read: Callable[[], Awaitable[bytes | None]],
    swap: Callable[[bytes, bytes], Awaitable[None]],
    change: Callable[[bytes], bytes],
) -> None:
    """Until a read shows nothing left to change."""
    pause_s = 0.0
    while (old := await read()) and (new := change(old)) != old:
        await asyncio.sleep(pause_s)
        await swap(old, new)
        pause_s = _RETRY_S
