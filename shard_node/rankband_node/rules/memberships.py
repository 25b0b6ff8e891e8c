"""Exclusive dimensions: a player is in one segment of each, and takes their records along to the next.

A membership is the time of the latest event that named the dimension, then the segment. An event that is older moves
nobody and counts where the player is now, so the result does not depend on the order of arrival.

A move changes no period that ended before it. In such a period, the player is wherever their record is.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from rankband_core.boards import Board
from rankband_core.formats import Effect, Write
from rankband_core.keys import END, pack_time
from rankband_core.names import ladder_parts, membership_table, period_of
from rankband_core.segments import dimension_of, is_omitted

_TIME_BYTES = 8
# One player's value in a table; and the open ladders with a prefix in which they have a record.
Value = Callable[[str], bytes]
Ladders = Callable[[str], list[str]]


class Placing(NamedTuple):
    ladders: list[str]  # those that the write feeds
    memberships: list[Effect]
    moves: dict[str, str]  # from ladder to ladder


class _Membership(NamedTuple):
    since: bytes
    segment: str


@lru_cache(maxsize=1 << 14)
def exclusive_segments(ladders: tuple[str, ...], exclusive: frozenset[str]) -> list[str]:
    """The segments of a write's ladders that depend on a membership, with the stand-ins for omitted dimensions."""
    segments = dict.fromkeys(ladder_parts(ladder)[2] for ladder in ladders)
    return [segment for segment in segments if dimension_of(segment) in exclusive or is_omitted(segment)]


def place(write: Write, ladders: Iterable[str], board: Board, value: Value, open_ladders: Ladders) -> Placing:
    """Which ladders a write feeds, and which of the player's records it moves."""
    fed = {ladder: ladder for ladder in ladders}
    memberships: list[Effect] = []
    moves: dict[str, str] = {}
    for named in exclusive_segments(write.ladders, board.segments.exclusive):
        table = membership_table(board.id, dimension_of(named))
        before = value(table)
        now = _Membership(before[:_TIME_BYTES], before[_TIME_BYTES:].decode())
        for ladder in [ladder for ladder in fed if ladder_parts(ladder)[2] == named]:
            then = _in_ended(board, ladder, now, value, open_ladders) if _end(board, ladder) <= now.since else now
            own = f"{period_of(ladder)}/{then.segment}"
            if _overrides(write, named, then):
                if then.segment and own != ladder and value(own):
                    moves[own] = ladder
            elif then.segment and (not is_omitted(named) or board.segments.follows(then.segment)):
                fed[ladder] = own
            else:
                del fed[ladder]
        if _overrides(write, named, now):
            memberships.append((table, before, max(write.time, now.since) + named.encode()))
            if now.segment and now.segment != named:
                for ladder in open_ladders(board.id + "/"):
                    if ladder_parts(ladder)[2] == now.segment and write.time < _end(board, ladder):
                        moves[ladder] = f"{period_of(ladder)}/{named}"
    return Placing(list(fed.values()), memberships, moves)


def followed(ladder: str, value: Value) -> str:
    """The ladder itself; or for a stand-in, that of the segment which the player is in."""
    if not is_omitted(ladder):
        return ladder
    board_id, _, omitted = ladder_parts(ladder)
    segment = value(membership_table(board_id, dimension_of(omitted)))[_TIME_BYTES:].decode()
    return f"{period_of(ladder)}/{segment or omitted}"


def _overrides(write: Write, named: str, membership: _Membership) -> bool:
    return not is_omitted(named) and (write.stamped or (write.time, named) >= membership)


def _end(board: Board, ladder: str) -> bytes:
    period = board.calendar.named(ladder_parts(ladder)[1])
    return pack_time(period.end_us) if period else END


def _in_ended(board: Board, ladder: str, now: _Membership, value: Value, open_ladders: Ladders) -> _Membership:
    """The player's membership as a period left it."""
    named = ladder_parts(ladder)[2]
    for own in [ladder] if value(ladder) else open_ladders(f"{period_of(ladder)}/{dimension_of(named)}:"):
        return _Membership(board.columns.parts(value(own))[2], ladder_parts(own)[2])
    return now if is_omitted(named) else _Membership(b"", "")
