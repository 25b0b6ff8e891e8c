"""Leagues. A period is one ladder, and each of its records begins with a *seat*, which a whole group shares.

    seat = league | slot | era | epoch | count

The league's byte puts the highest first. A home names a group by a slot that it holds, the low bytes of that slot's
epoch, and its own count of the groups that it has opened, so no two homes ever give out the same seat.
"""

from struct import Struct
from typing import NamedTuple

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import invalid
from rankband_core.model.keys import NO_SEAT
from rankband_core.model.names import NAME, NAME_RULE

_SIZE_DEFAULT, _PROMOTE_DEFAULT, _DEMOTE_DEFAULT = 30, 7, 5
_LOWEST = 0x80
_SEAT = Struct(">BBBH3s")


class Leagues(NamedTuple):
    names: tuple[str, ...]  # the lowest first
    group_size: int
    promote: int
    demote: int

    def name(self, key: bytes) -> str:
        """Of the league in a seat, a record or a key. Empty if it has no seat."""
        return self.names[league_of(key)] if is_seated(key) else ""

    def move(self, key: bytes, rank: int, total: int) -> pb.Move.ValueType:
        """Where a rank in a group of this size leads. In a small group, the first places outweigh the last."""
        if not is_seated(key):
            return pb.MOVE_UNSPECIFIED
        if rank <= self.promote:
            return pb.MOVE_UP if league_of(key) < len(self.names) - 1 else pb.MOVE_STAY
        return pb.MOVE_DOWN if rank > total - self.demote and league_of(key) else pb.MOVE_STAY


def new_seat(league: int, slot: int, epoch: int, count: int) -> bytes:
    return _SEAT.pack(_LOWEST - league, slot, (epoch >> 32) & 0xFF, epoch & 0xFFFF, (count & 0xFFFFFF).to_bytes(3))


def cloned_seat(record: bytes) -> bytes:
    """A record with its seat an era earlier, so that a clone's homes never give a new group the same seat."""
    return record[:2] + bytes([(record[2] - 1) % 256]) + record[3:] if is_seated(record) else record


def seat_of(key: bytes) -> bytes:
    return key[: len(NO_SEAT)]


def is_seated(key: bytes) -> bool:
    return bool(key) and bool(key[0])


def league_of(key: bytes) -> int:
    """Counted from the lowest."""
    return _LOWEST - key[0]


def stored_league(value: bytes) -> int:
    """From a player's value in the table of leagues. It counts from 1, as a value of zeros cannot be packed."""
    return value[0] - 1 if value else 0


def league_value(league: int) -> bytes:
    return bytes([league + 1])


def group_name(key: bytes) -> str:
    # The letter keeps a spreadsheet from taking it for a number.
    return "g" + key[1 : len(NO_SEAT)].hex() if is_seated(key) else ""


def group_bounds(key: bytes) -> tuple[bytes, bytes]:
    """The range of the keys in a key's group. Players who wait for a seat are ranked as one group too."""
    seat = seat_of(key)
    return seat, (int.from_bytes(seat) + 1).to_bytes(len(NO_SEAT))


def leagues_of(board: pb.Board) -> Leagues | None:
    return Leagues(tuple(board.leagues), board.group_size, board.promote, board.demote) if board.leagues else None


def complete_leagues(board: pb.Board) -> None:
    if not board.leagues:
        if board.group_size or board.HasField("promote") or board.HasField("demote"):
            raise invalid("board.leagues", "are needed with a group size, or a number to promote or demote")
        return
    if len(board.leagues) > limits.LEAGUES_MAX or len(set(board.leagues)) < len(board.leagues):
        raise invalid("board.leagues", f"takes up to {limits.LEAGUES_MAX} different names")
    if not all(map(NAME.fullmatch, board.leagues)):
        raise invalid("board.leagues", f"each {NAME_RULE}")
    if len(board.windows) > 1 or board.windows[0] == pb.WINDOW_ALL:
        raise invalid("board.windows", "a board with leagues has one window whose periods end, such as weekly")
    if board.segments or board.segments_max or board.exclusive_dimensions or board.no_global or board.tiers:
        raise invalid("board.leagues", "cannot be given with segments or tiers, as ranks are within a group")
    if board.live_top:
        raise invalid("board.live_top", "cannot be given with leagues, as every group is live")
    board.segments_max = 0
    size = board.group_size = board.group_size or _SIZE_DEFAULT
    if not 2 <= size <= limits.GROUP_SIZE_MAX:
        raise invalid("board.group_size", f"must be 2 to {limits.GROUP_SIZE_MAX}")
    if not board.HasField("promote"):
        board.promote = max(min(max(size * _PROMOTE_DEFAULT // _SIZE_DEFAULT, 1), size - board.demote), 0)
    if not board.HasField("demote"):
        board.demote = max(min(size * _DEMOTE_DEFAULT // _SIZE_DEFAULT, size - board.promote), 0)
    if board.promote + board.demote > size:
        raise invalid("board.promote", f"with those to demote, is more than a group of {size}")
