"""Carries an erasure over to the journal entries that a backup had copied before it.

To read the journals again could take hours, and another erasure would come meanwhile. So the backup only notes the
player's hash, and its restore cuts them out.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Raw, Struct, field, msgpack

from rankband_core.cluster.backup.pieces import JournalEntry, PlayerCut, SlotSnapshot
from rankband_core.errors import Damaged, Misconfigured
from rankband_core.model import formats
from rankband_core.model.formats import Erased, Erasure
from rankband_core.model.keys import player_digest, slot_of
from rankband_core.model.names import ERASING
from rankband_core.store import Header, Store, journals


class _EntryOutline(Struct, array_like=True):
    time_us: int
    confirmed: int
    changes: Raw
    passes: Raw = Raw()
    erasures: list[Erasure] = []


class _SnapshotOutline(Struct, array_like=True):
    tables: dict[str, Raw] = {}
    generations: Raw = Raw()
    sources: Raw = Raw()
    unconfirmed: Raw = Raw()
    refusals: Raw = Raw()
    erased: Erased = field(default_factory=Erased)


class Erasures:
    """Follows them through the pieces. Damage is for `checks` to judge."""

    def __init__(self) -> None:
        self._under_way: dict[int, tuple[Header, list[Erasure]]] = {}  # by slot, in its snapshot
        self._ended: dict[tuple[str, bytes], int] = {}  # by journal and digest: the latest position

    def note_snapshot(self, piece: SlotSnapshot) -> None:
        with suppress(Damaged):
            snapshot = formats.decode(b"".join(piece.blocks), _SnapshotOutline)
            table, key = snapshot.tables.get(ERASING), snapshot.erased.key
            times = msgpack.decode(table, type=dict[bytes, bytes]) if table else {}
            begun = [Erasure(piece.slot, key, player_digest(key, player), time) for player, time in times.items()]
            self._under_way[piece.slot] = piece.header, begun

    def ended_in(self, piece: JournalEntry) -> list[Erasure]:
        try:
            ended = [one for one in formats.decode(piece.entry, _EntryOutline).erasures if not one.time]
        except (Damaged, Misconfigured):
            return []
        self._ended |= {(piece.journal, one.digest): piece.position for one in ended}
        return ended

    def unfinished(self) -> list[Erasure]:
        """Those that may have cut part of a player's chain, so that a restored home could not find the rest."""
        return [
            one
            for header, begun in self._under_way.values()
            for one in begun
            if self._ended.get((header.journal, one.digest), 0) <= header.position
        ]


async def cut_players(store: Store, cuts: Sequence[PlayerCut]) -> None:
    """In a store that is being restored. Each player's slot has a snapshot past their changes."""
    by_slot: defaultdict[int, list[PlayerCut]] = defaultdict(list)
    for cut in cuts:
        by_slot[cut.slot].append(cut)
    found: set[bytes] = set()
    for journal, first in (await store.journals()).items():
        last = max(cut.through.get(journal, 0) for cut in cuts)
        async for position, entry in store.read_journal(journal, first):
            if position > last:
                break
            kept = entry
            for player in _players(entry):
                for cut in by_slot.get(slot_of(player), ()):
                    if position <= cut.through.get(journal, 0) and player_digest(cut.key, player) == cut.digest:
                        kept = journals.without(kept, player)
                        found.add(player)
            if kept != entry:
                await store.swap_entry(journal, position, entry, kept)
    for player in found:
        await store.scrub(player)


def _players(data: bytes) -> set[bytes]:
    try:
        entry = journals.read_entry(data)
    except (Damaged, Misconfigured):
        return set()
    return set(entry.changes.writes.players)
