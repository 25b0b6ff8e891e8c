"""What a coordinator asks of a node: its reports and audits, and the upkeep of journals and leagues."""

from typing import Literal

from msgspec import Struct

from rankband_core.clock import Reading
from rankband_core.peers.messages import Call


class Report(Struct):
    serving: dict[int, int]  # the epoch of each slot that it serves
    # For these slots and epochs, all that the map asked for up to this revision is done and confirmed: their keys
    # are in each loading band, and they refuse each closing period.
    settled: dict[int, int]
    settled_revision: int
    revision: int  # of its map
    keys: int
    unconfirmed_keys: int
    delivery_lag_s: float
    snapshot_lag_bytes: int
    trouble: str  # why it refuses writes, if it does
    clocks: list[Reading] = []  # its own, and those of the processes that have asked it the time
    damaged: dict[int, int] = {}  # the epoch of each slot that it cannot load
    damage: str = ""  # and why, for one of them
    append_lag_s: float = 0  # how long the store has left an append unanswered


class AskReport(Call[Report]):
    pass


class Checkup(Struct):
    has_store: bool
    unreached: list[str]  # incarnations


class Examine(Call[Checkup]):
    """Tries a write to the store, and a call to each of these incarnations."""

    others: list[str]
    timeout_s: float


class Resnapshot(Call[None]):
    """Snapshots the slots whose snapshots need this position of the journal, or an earlier one."""

    position: int


class EndBucket(Call[None]):
    """Fills the journal's bucket that has this position with empty entries, so that the retention can drop it."""

    position: int


class SeatWaiting(Call[bool]):
    """Seats the players of a closing league ladder who still wait. True once none does and their keys are confirmed.

    Refused unless the node serves all of these slots.
    """

    slots: list[int]
    ladder: str


class ChangeLeagues(Call[bool]):
    """Moves players a league up or down from their seats in a closing ladder. Safe to repeat, however late."""

    ladder: str
    up: list[bytes]
    down: list[bytes]


class Usage(Struct):
    """Reads and writes are counted for one incarnation, and a band's only since its ladder's entry last changed."""

    ladder_keys: dict[str, int]
    band_traffic: list[tuple[str, bytes, int, int]]  # ladder, the band's start, keys read, keys written
    slot_values: dict[int, int]
    slot_traffic: dict[int, int]
    process_bytes: int
    redis_bytes: int
    redis_bytes_max: int  # 0: no limit
    loading_keys: int  # what its bands hold of the ladders that are loading
    loading_records: int  # and what its slots do


class AskUsage(Call[Usage]):
    brief: bool = False  # leave out what is by ladder or by slot


class Fault(Struct, frozen=True, array_like=True):
    kind: Literal["store", "missing", "ghost"]
    table: str
    player: bytes
    key: bytes


class Audit(Struct):
    slots: list[int]  # those that were checked; ask about the others again
    faults: list[Fault]
    truncated: bool  # there are more, but in no other band
    damage: dict[int, str] = {}  # by slot: why its next home could not load it


class AuditSlots(Call[Audit]):
    """Does the store give these slots' records, and do the bands have their keys?"""

    slots: list[int]
    repair: bool = False  # snapshot those that the store has wrong


class AuditKeys(Call[Audit]):
    """Do these keys, found in the bands, have records?"""

    keys: dict[int, list[tuple[str, bytes]]]  # by slot: ladder and key
