"""Which segments a board takes. A segment is DIMENSION:VALUE, or any other short text."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import invalid
from rankband_core.model.names import ladder_parts

_ANY = ":*"
_MOVES_KEPT = 4
_CAP_DEFAULT = 1_000
# Such a board is made of its segments: tracks, levels, guilds.
_CAP_DEFAULT_WITHOUT_GLOBAL = 10_000


class Membership(NamedTuple):
    """Which segment of an exclusive dimension a player is in. Times are packed, as in `keys`."""

    since: bytes  # the time of the latest event that named the dimension
    segment: str
    moves: tuple[str, ...]  # the last few, oldest first: each is its time in hexadecimal, then the segment left

    @classmethod
    def unpack(cls, value: bytes) -> "Membership":
        segment, *moves = value[8:].decode().split("\n")
        return cls(value[:8], segment, tuple(moves))

    def pack(self) -> bytes:
        return self.since + "\n".join([self.segment, *self.moves]).encode()

    def named(self, time: bytes, segment: str) -> "Membership":
        """After an event that names a segment."""
        since, moved = max(time, self.since), self.segment not in ("", segment)
        moves = (*self.moves, since.hex() + self.segment)[-_MOVES_KEPT:] if moved else self.moves
        return Membership(since, segment, moves)

    def before(self, time: bytes) -> str:
        """The segment that the player was in just before a time."""
        return next((move[16:] for move in self.moves if move[:16] >= time.hex()), self.segment)


def dimension_of(segment: str) -> str:
    dimension, colon, _ = segment.partition(":")
    return dimension if colon else ""


def is_omitted(name: str) -> bool:
    """Whether a segment, or its ladder, is the stand-in `DIMENSION:` for whichever one the player is in."""
    return name.endswith(":")


@lru_cache(maxsize=1 << 14)
def named_segments(ladders: tuple[str, ...]) -> tuple[str, ...]:
    """The segments that a write's caller named."""
    segments = dict.fromkeys(ladder_parts(ladder)[2] for ladder in ladders)
    return tuple(segment for segment in segments if segment and not is_omitted(segment))


def check_segment(segment: str, field: str) -> None:
    if not 0 < len(segment.encode()) <= limits.SEGMENT_BYTES_MAX:
        raise invalid(field, f"must be 1 to {limits.SEGMENT_BYTES_MAX} bytes")
    if not segment.isprintable() or segment != segment.strip() or segment.endswith((":", _ANY)):
        raise invalid(field, f"{segment!r} must be printable, have no space at either end, and a value after a colon")


def complete_segments(board: pb.Board) -> None:
    board.segments[:] = list(dict.fromkeys(board.segments))
    board.exclusive_dimensions[:] = list(dict.fromkeys(board.exclusive_dimensions))
    if len(board.segments) > limits.DECLARED_SEGMENTS_MAX:
        raise invalid("board.segments", f"lists at most {limits.DECLARED_SEGMENTS_MAX:,}; DIMENSION:* takes any value")
    if len(board.exclusive_dimensions) > limits.SUBMISSION_SEGMENTS_MAX:
        raise invalid("board.exclusive_dimensions", f"lists at most {limits.SUBMISSION_SEGMENTS_MAX}")
    for segment in board.segments:
        check_segment(dimension_of(segment) if segment.endswith(_ANY) else segment, "board.segments")
    for dimension in board.exclusive_dimensions:
        check_segment(dimension, "board.exclusive_dimensions")
        if ":" in dimension:
            raise invalid("board.exclusive_dimensions", "takes what comes before the colon, such as region")
    if not board.HasField("segments_max"):
        board.segments_max = _CAP_DEFAULT_WITHOUT_GLOBAL if board.no_global else _CAP_DEFAULT
    if not board.no_global <= board.segments_max <= limits.LADDERS_MAX:
        raise invalid("board.segments_max", f"must be {board.no_global:d} to {limits.LADDERS_MAX:,}")


class SegmentRules:
    def __init__(self, board: pb.Board) -> None:
        self.exclusive = frozenset(board.exclusive_dimensions)
        self.cap = board.segments_max
        self.has_global = not board.no_global
        self.declared = frozenset(board.segments)
        self._board = board.name

    def check(self, segment: str, field: str) -> None:
        check_segment(segment, field)
        if not self.cap:
            raise invalid(field, f"{self._board} takes no segments")
        if not self.takes(segment):
            raise invalid(field, f"{segment} is not one that {self._board} declares")

    def takes(self, segment: str) -> bool:
        declared = self.declared
        return bool(self.cap) and (not declared or segment in declared or dimension_of(segment) + _ANY in declared)

    def follows(self, segment: str) -> bool:
        """Whether a submission that omits the dimension feeds this segment, for a player who is in it."""
        return dimension_of(segment) in self.exclusive and self.takes(segment)

    def require_global(self, field: str) -> None:
        if not self.has_global:
            raise invalid(field, f"{self._board} has no global ranking, so name a segment")

    def fed(self, named: Iterable[str]) -> list[str]:
        """The segments that a submission feeds, the global one first, and a stand-in for each omitted dimension."""
        segments = list(dict.fromkeys(named))
        if len(segments) > limits.SUBMISSION_SEGMENTS_MAX:
            raise invalid("segments", f"a submission names at most {limits.SUBMISSION_SEGMENTS_MAX}")
        for segment in segments:
            self.check(segment, "segments")
        dimensions = [dimension for dimension in map(dimension_of, segments) if dimension in self.exclusive]
        if len(set(dimensions)) < len(dimensions):
            raise invalid("segments", f"a player is in one {max(dimensions, key=dimensions.count)} at a time")
        segments += [f"{dimension}:" for dimension in sorted(self.exclusive.difference(dimensions))]
        if not segments:
            self.require_global("segments")
        return ["", *segments] if self.has_global else segments
