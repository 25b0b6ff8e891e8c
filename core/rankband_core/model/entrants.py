"""A board's limits on entry to each period, and what a home keeps of each entrant."""

from struct import Struct
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import invalid

_PACKED = Struct(">?QQ")
PLACE_HASH_BYTES = 32


class EntryLimits(NamedTuple):
    join_required: bool
    max_entrants: int  # 0 is any number
    max_attempts: int


class Entrant(NamedTuple):
    """One player's part in one period."""

    joined: bool = False
    used: int = 0
    granted: int = 0

    @classmethod
    def unpack(cls, value: bytes) -> "Entrant":
        return cls(*_PACKED.unpack(value)) if value else cls()

    def pack(self) -> bytes:
        return _PACKED.pack(*self)

    def attempts_left(self, entry: EntryLimits | None) -> int | None:
        if not (entry and entry.max_attempts):
            return None
        return min(max(entry.max_attempts + self.granted - self.used, 0), 2**32 - 1)


def place_hash(seed: int, period: str, player: bytes) -> bytes:
    """Stands for a player among a period's places, and says nothing of them. The seed is the board's."""
    return xxh3_128_hexdigest(period.encode() + b"/" + player, seed).encode()


def entry_limits_of(board: pb.Board) -> EntryLimits | None:
    entry = EntryLimits(board.join_required, board.max_entrants, board.max_attempts)
    return entry if any(entry) else None


def check_entry_limits(board: pb.Board) -> None:
    if board.max_entrants > limits.ENTRANTS_MAX:
        raise invalid("board.max_entrants", f"must be at most {limits.ENTRANTS_MAX:,}")
    if board.max_attempts > limits.ATTEMPTS_MAX:
        raise invalid("board.max_attempts", f"must be at most {limits.ATTEMPTS_MAX:,}")
    if entry_limits_of(board) and len(board.windows) > 1:
        raise invalid("board.windows", "a board that limits entry has one window, whose periods the limits are for")
