"""How a starting role waits for a server that it needs. Servers come back from an outage in any order."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rankband_core.errors import Damaged, Denied, Unreachable

T = TypeVar("T")
log = logging.getLogger(__name__)
# Enough for a server that was started at the same moment.
_QUIET_S = 1.0
_REMIND_S = 30.0
_PAUSE_FIRST_S = 0.05
_PAUSE_MAX_S = 1.0


async def wait_for(server: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeats the attempt until the server answers. A wrong setting or damaged data is raised, as it would not pass."""
    tell_at_s, pause_s = time.monotonic() + _QUIET_S, _PAUSE_FIRST_S
    while True:
        try:
            return await attempt()
        except (Damaged, Denied):
            raise
        except Unreachable as error:
            if time.monotonic() >= tell_at_s:
                log.warning("waiting for %s: %s", server, error)
                tell_at_s = time.monotonic() + _REMIND_S
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _PAUSE_MAX_S)
