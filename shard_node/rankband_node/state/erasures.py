"""A slot's memory of erasures: the players whose erasure is under way, and a keyed hash and a time for every one."""

from collections.abc import Mapping

from rankband_core.errors import Failure, Reason
from rankband_core.model.formats import Erased, Erasure
from rankband_core.model.keys import END, player_digest
from rankband_core.model.names import ERASING, is_partition
from rankband_core.model.writes import Write
from rankband_core.peers.messages import Declined

Tables = Mapping[str, Mapping[bytes, bytes]]
_UNDER_WAY = Declined(Reason.NOT_READY, "player: is being erased; try again")
_ERASED = Declined(Reason.PLAYER_ERASED, "time_us: the player was erased after this event")


def erased_at(erased: Erased, player: bytes) -> bytes:
    return erased.times.get(player_digest(erased.key, player), b"")


def horizon(erased: Erased, tables: Tables) -> bytes:
    """No write that is dated later can be refused, which spares nearly all of them the hash."""
    return END if tables.get(ERASING) else max(erased.times.values(), default=b"")


def refusal(write: Write, erased: Erased, tables: Tables) -> Declined | None:
    # A router's stamp says only that the write has just arrived, by a clock that may be slow.
    if (write.source or not write.stamped) and write.time <= erased_at(erased, write.player):
        return _ERASED
    # So that all which the store holds on the player meanwhile is to be cut.
    if write.player not in tables.get(ERASING, ()):
        return None
    # A file's row cannot wait, as later rows would overtake it.
    return _ERASED if write.source and not is_partition(write.source) else _UNDER_WAY


def require_none_under_way(tables: Tables, player: bytes) -> None:
    if player in tables.get(ERASING, ()):
        raise Failure(_UNDER_WAY.reason, _UNDER_WAY.message)


def apply(erasure: Erasure, erased: Erased, tables: Tables) -> list[bytes]:
    """Gives the player to forget, if the erasure has ended."""
    erased.key = erasure.key
    if erasure.time:
        erased.times[erasure.digest] = max(erasure.time, erased.times.get(erasure.digest, b""))
        return []
    return [player for player in tables.get(ERASING, ()) if player_digest(erasure.key, player) == erasure.digest]
