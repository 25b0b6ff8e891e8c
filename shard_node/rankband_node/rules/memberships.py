"""Exclusive dimensions: a player is in one segment of each, and takes their records along to the next.

An event that is older than the player's membership moves nobody, and counts where the player is now. A move changes no
period that ended before it. In such a period the player stays where their record is, whatever arrives late.
"""

from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import NamedTuple, Protocol

from rankband_core.model.boards import Board
from rankband_core.model.keys import END, pack_time
from rankband_core.model.names import ladder_parts, membership_table, period_of
from rankband_core.model.segments import Membership, dimension_of, is_omitted
from rankband_core.model.writes import Effect, Write

# One player's value in a table; and the open ladders with a prefix and a suffix in which they have a record.
Value = Callable[[str], bytes]
Ladders = Callable[[str, str], list[str]]


class Records(Protocol):
    """What the rules of scoring read of a slot."""

    @property
    def tables(self) -> Collection[str]: ...

    def value(self, table: str, player: bytes) -> bytes: ...


class Placing(NamedTuple):
    ladders: list[str]  # those that the write feeds
    memberships: list[Effect]
    moves: dict[str, str]  # from ladder to ladder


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
        old = now = Membership.unpack(before := value(table))
        if not is_omitted(named) and (write.stamped or (write.time, named) >= (old.since, old.segment)):
            now = old.named(write.time, named)
            memberships.append((table, before, now.pack()))
            for ladder in open_ladders(board.id + "/", "/" + old.segment) if old.segment not in ("", named) else ():
                if ladder_parts(ladder)[2] == old.segment and now.since < _end(board, ladder):
                    moves[ladder] = f"{period_of(ladder)}/{named}"
        for ladder in [ladder for ladder in fed if ladder_parts(ladder)[2] == named]:
            end = _end(board, ladder)
            segment = now.segment if now.since < end else _in_ended(ladder, now.before(end), value, open_ladders)
            if segment and (not is_omitted(named) or board.segments.follows(segment)):
                fed[ladder] = f"{period_of(ladder)}/{segment}"
            else:
                del fed[ladder]
    return Placing(list(fed.values()), memberships, moves)


def followed(ladder: str, value: Value) -> str:
    """The ladder itself; or for a stand-in, that of the segment which the player is in."""
    if not is_omitted(ladder):
        return ladder
    board_id, _, omitted = ladder_parts(ladder)
    segment = Membership.unpack(value(membership_table(board_id, dimension_of(omitted)))).segment
    return f"{period_of(ladder)}/{segment or omitted}"


def _end(board: Board, ladder: str) -> bytes:
    period = board.calendar.named(ladder_parts(ladder)[1])
    return pack_time(period.end_us) if period else END


def _in_ended(ladder: str, remembered: str, value: Value, open_ladders: Ladders) -> str:
    """The segment that a late event feeds in a period which has ended."""
    named = ladder_parts(ladder)[2]
    for own in [ladder] if value(ladder) else open_ladders(f"{period_of(ladder)}/{dimension_of(named)}:", ""):
        return ladder_parts(own)[2]
    return remembered if is_omitted(named) else named
