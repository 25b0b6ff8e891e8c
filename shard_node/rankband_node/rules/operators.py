"""The rules of scoring: what one write makes of one record."""

from rankband_core.model.keys import Layout, pack_time, unpack_time
from rankband_core.model.writes import Action, Write, WriteKind

SCORING_ACTIONS = (Action.BEST, Action.SET, Action.ADD, Action.REPLACE)
# Reading a member from an enum class costs as much as the rest of a rule.
_ADD, _BEST, _SET = Action.ADD, Action.BEST, Action.SET


def combine(layout: Layout, kind: Write | WriteKind, old: bytes, given: bytes, time: bytes, metadata: bytes) -> bytes:
    """The record after a write of the given score, or b"" if a sum does not fit. Neither has a seat."""
    action = kind.action
    if not old:
        return given + time + time + metadata
    score, reached, latest = layout.parts(old)
    if time > latest:
        newest = time
    elif kind.stamped:
        # Routers' clocks differ, and a write that came later must count as later.
        newest = time = pack_time(unpack_time(latest) + 1)
    else:
        newest = latest

    if action is _ADD:
        if given == layout.nothing:
            return old
        try:
            score = layout.add(score, given)
        except OverflowError:
            return b""
        if time < reached:
            return score + old[layout.score_end :]
        return b"".join((score, time, newest, metadata))

    if action is _BEST:
        if given + time < score + reached:
            return given + time + newest + metadata
        return old

    if given == score:
        if action is _SET:
            return score + min(time, reached) + newest + (metadata if time >= latest else layout.metadata(old))
        return score + reached + newest + (metadata or layout.metadata(old))
    # Of two events at one time the better score stands, so that the order of arrival never matters.
    if action is _SET and (time < latest or (time == latest and score < given)):
        return old
    return given + time + newest + metadata


def combine_seated(
    layout: Layout, kind: Write | WriteKind, old: bytes, given: bytes, time: bytes, metadata: bytes
) -> bytes:
    """`combine` for any board. On one with leagues, the record keeps its seat."""
    start = layout.seat_end
    record = combine(layout.bare, kind, old[start:], given[start:], time, metadata)
    return record and (old or given)[:start] + record


def edit(layout: Layout, old: bytes, write: Write) -> bytes:
    """A record with its score corrected, or its metadata replaced. Its times stay."""
    if write.action is Action.CORRECT:
        return old[: layout.seat_end] + write.score[layout.seat_end :] + old[layout.score_end :]
    return old[: layout.latest_end] + write.metadata
