"""What every role is given: the seams to the outside world, and the settings that they share."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from rankband_core.clock import Clock
from rankband_core.errors import Unreachable
from rankband_core.metrics import Meters
from rankband_core.peers.client import Peers
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import Store

T = TypeVar("T")
log = logging.getLogger(__name__)
_BACKOFF_FIRST_S = 0.02
_BACKOFF_MAX_S = 1.0


@dataclass(frozen=True)
class Settings:
    lease_s: int = 5
    retry_window_s: int = 3600
    journal_retention_s: int = 30 * 86_400
    publish_url: str = ""
    webhook_url: str = field(default="", repr=False)
    webhook_secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class Context:
    """Whoever makes one also runs `view.follow()` and holds `peers.watching()`. Roles in one process may share it."""

    clock: Clock
    store: Store
    view: ShardMap
    peers: Peers
    settings: Settings
    meters: Meters = field(default_factory=Meters)

    def new_id(self, digits: int = 16) -> str:
        return f"{self.clock.random_bits(4 * digits):0{digits}x}"


async def retry_forever(attempt: Callable[[], Awaitable[T]], what: str) -> T:
    """Repeats something that is safe to repeat until its outcome is known."""
    pause_s = _BACKOFF_FIRST_S
    while True:
        try:
            return await attempt()
        except Unreachable as error:
            if pause_s == _BACKOFF_FIRST_S:
                log.warning("could not %s, and will keep trying: %s", what, error)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _BACKOFF_MAX_S)


async def why_it_ended(work: Callable[[], Awaitable[None]], *expected: type[Exception]) -> str:
    """Runs work that has task groups, and returns the message of an expected error that ends it, or "".

    It gets a task of its own. A task group that is cancelled while it fails raises only the failure, so a loop that
    caught that itself would go on, and its process would never stop.
    """

    async def run() -> str:
        cause: BaseException | str = ""
        try:
            await work()
        except* expected as errors:
            cause = errors
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        return str(cause)

    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(run())
    return running.result()
