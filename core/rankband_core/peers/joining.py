"""The calls that join records to others: the merge of two players, and the copy of a board.

What a merge stores with one player never has the other's id, only their slot and the merge's own id. So the erasure of
either has nothing to cut from the other's history.
"""

from msgspec import Struct

from rankband_core.model import formats
from rankband_core.model.names import MERGES, MERGING
from rankband_core.model.writes import Change, Effect, Write
from rankband_core.peers.messages import Call


class Parcel(Struct, array_like=True):
    """What a merge moves. It is the first player's value in `MERGING` until the second has it."""

    id: bytes
    from_slot: int
    into_slot: int
    time: bytes
    caller: str
    reason: bytes
    values: dict[str, bytes] = {}  # by table


# A player's value in `MERGES`. By each merge's id: since when they have been waiting for its parcel, or else 0.
Merges = dict[bytes, int]


def merges_in(value: bytes) -> Merges:
    return formats.decode(value, Merges) if value else {}


def merge_step(change: Change) -> int:
    """Which of a merge's four steps a `MERGE_STEP` notes. See the node's `merging`."""
    afters = {table: after for table, _, after in change.effects}
    if MERGING in afters:
        return 2 if afters[MERGING] else 4
    return 1 if merges_in(afters[MERGES])[change.write.event_id] else 3


class Merged(Struct):
    effects: list[Effect] = []  # on the player who is merged into
    known: bool = True  # they had a history before


class Merge(Call[Merged]):
    """To the home of the write's player. The write's event id is the merge's."""

    write: Write
    into: bytes
    dry_run: bool


class ExpectParcel(Call[Merged]):
    """Tries a parcel on a player, and notes that they wait for it."""

    parcel: Parcel
    player: bytes
    dry_run: bool


class DeliverParcel(Call[Merged]):
    """Gives a parcel to whoever waits for it. If nobody does, they have had it or have been erased."""

    parcel: Parcel


class CopyBoard(Call[int]):
    """Copies a board's open ladders to its clone for about a second, and gives how many of these slots are done."""

    slots: list[int]
    clone: str  # its id
    time: bytes
    caller: str
