"""Exclusive dimensions: a player is in one segment of each, and takes their open records along to the next.

A membership is the time of the latest event that named the dimension, then the segment. An event that is older moves
nobody and counts where the player is now, so the result does not depend on the order of arrival.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from rankband_core.formats import Effect, Write
from rankband_core.names import ladder_parts, membership_table, period_of
from rankband_core.segments import dimension_of

_TIME_BYTES = 8


class Placing(NamedTuple):
    ladders: list[str]  # those that the write feeds
    memberships: list[Effect]
    moves: dict[str, str]  # from ladder to ladder


def place(
    write: Write,
    ladders: Iterable[str],
    exclusive: frozenset[str],
    value: Callable[[str], bytes],
    open_ladders: Callable[[], list[str]],
) -> Placing:
    """`value` reads the player's value in a table; `open_ladders` lists those of the board that the player is in."""
    placing = Placing(list(ladders), [], {})
    for dimension, named in _named(write.ladders, exclusive):
        table = membership_table(write.board, dimension)
        before = value(table)
        since, current = before[:_TIME_BYTES], before[_TIME_BYTES:].decode()
        if not write.stamped and (write.time, named) < (since, current):
            placing.ladders[:] = [_swapped(ladder, named, current) for ladder in placing.ladders]
            continue
        placing.memberships.append((table, before, max(write.time, since) + named.encode()))
        if current and current != named:
            left = [ladder for ladder in open_ladders() if ladder_parts(ladder)[2] == current]
            placing.moves.update((ladder, _swapped(ladder, current, named)) for ladder in left)
    return placing


@lru_cache(maxsize=1 << 14)
def _named(ladders: tuple[str, ...], exclusive: frozenset[str]) -> list[tuple[str, str]]:
    segments = dict.fromkeys(ladder_parts(ladder)[2] for ladder in ladders)
    return [(dimension_of(segment), segment) for segment in segments if dimension_of(segment) in exclusive]


def _swapped(ladder: str, old: str, new: str) -> str:
    return f"{period_of(ladder)}/{new}" if ladder_parts(ladder)[2] == old else ladder
