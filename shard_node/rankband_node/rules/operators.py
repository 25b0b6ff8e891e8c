"""The rules of scoring: what one write makes of one record."""

from rankband_core.formats import Action, Write
from rankband_core.keys import Layout, pack_time, unpack_time

SCORING_ACTIONS = (Action.BEST, Action.SET, Action.ADD, Action.REPLACE)
# Reading a member from an enum class costs as much as the rest of a rule.
_ADD, _BEST, _SET, _DELETE = Action.ADD, Action.BEST, Action.SET, Action.DELETE


def combine(layout: Layout, old: bytes, write: Write) -> bytes:
    """The record after a write. Raises OverflowError if a sum does not fit."""
    action, time = write.action, write.time
    if action is _DELETE:
        return b""
    if not old:
        return write.score + time + time + write.metadata
    score, reached, latest = layout.parts(old)
    if time > latest:
        newest = time
    elif write.stamped:
        # Routers' clocks differ, and a write that came later must count as later.
        newest = time = pack_time(unpack_time(latest) + 1)
    else:
        newest = latest

    if action is _ADD:
        if write.score == layout.nothing:
            return old
        score = layout.add(score, write.score)
        if time < reached:
            return score + old[layout.score_end :]
        return b"".join((score, time, newest, write.metadata))

    if action is _BEST:
        if write.score + time < score + reached:
            return write.score + time + newest + write.metadata
        return old

    if write.score == score:
        if action is _SET:
            return score + min(time, reached) + newest + (write.metadata if time >= latest else layout.metadata(old))
        return score + reached + newest + (write.metadata or layout.metadata(old))
    # Of two events at one time the better score stands, so that the order of arrival never matters.
    if action is _SET and (time < latest or (time == latest and score < write.score)):
        return old
    return write.score + time + newest + write.metadata


def edit(layout: Layout, old: bytes, write: Write) -> bytes:
    """A record with its score corrected, or its metadata replaced. Its times stay."""
    if write.action is Action.CORRECT:
        return write.score + old[layout.score_end :]
    return old[: layout.latest_end] + write.metadata
