"""How long a call waits for the shard map to catch up with a move or a failover."""

from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason

WAIT_S = 5.0
_PAUSE_FIRST_S = 0.005
_PAUSE_MAX_S = 0.1


class NoTime(Exception):
    """A call that was to hurry would have had to wait, and has changed nothing."""


class RetryBudget:
    def __init__(self, context: Context, wait_s: float = WAIT_S) -> None:
        self._context = context
        self._left_s = wait_s
        self._began_s = context.clock.elapsed_s()
        self._pause_s = _PAUSE_FIRST_S

    async def again(self, revision: int) -> bool:
        """Pauses until the map is past the revision that an attempt used, or for a moment. False when out of time."""
        if self._context.clock.elapsed_s() - self._began_s >= self._left_s:
            return False
        await self._context.view.changed(revision, self._pause_s)
        self._pause_s = min(2 * self._pause_s, _PAUSE_MAX_S)
        return True


def home_not_ready() -> Failure:
    return Failure(Reason.NOT_READY, "the player's node is down or loading; try again")


def bands_not_ready() -> Failure:
    return Failure(Reason.NOT_READY, "part of the ladder is loading or out of reach, so no exact answer; try again")
