"""How a call waits for the shard map to catch up with a move or a failover.

No stage of a call waits for either. It makes one attempt, and answers `Again` for what it could not do.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason

R = TypeVar("R")
WAIT_S = 5.0
_PAUSE_FIRST_S = 0.005
_PAUSE_MAX_S = 0.1


class Again(Failure):
    """A failure that another attempt may mend. It is the caller's answer if time runs out."""


async def retrying(context: Context, attempt: Callable[[float], Awaitable[R]]) -> R:
    """Repeats an attempt that raises `Again`, whenever the map changes or after a pause.

    An attempt is told the seconds that are left. The last is told 0, and may then settle for a partial answer.
    """
    view, elapsed_s = context.view, context.clock.elapsed_s
    end_s, left_s, pause_s = elapsed_s() + WAIT_S, WAIT_S, _PAUSE_FIRST_S
    while True:
        revision, began_s = view.revision, elapsed_s()
        try:
            return await attempt(left_s)
        except Again:
            if not left_s:
                raise
        await view.changed(revision, pause_s)
        # The next attempt may take as long as this one did, if a node is silent.
        left_s, pause_s = max(end_s - 2 * elapsed_s() + began_s, 0), min(2 * pause_s, _PAUSE_MAX_S)


def home_not_ready() -> Again:
    return Again(Reason.NOT_READY, "the player's node is down or loading; try again")


def bands_not_ready() -> Again:
    return Again(Reason.NOT_READY, "part of the ladder is loading or out of reach, so no exact answer; try again")
