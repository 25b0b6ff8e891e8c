"""Judges a backup's pieces as a cluster that starts on them would, without any I/O.

Damage that costs only old history or final standings passes, or one bad byte would put an end to backups. Boards and
periods have been checked as `moment` read them.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Raw, Struct
from msgspec.structs import astuple

from rankband_core.cluster.backup.moment import item_name, standing_boards
from rankband_core.cluster.backup.pieces import JournalCut, JournalEntry, Piece, ShelfItems, SlotSnapshot
from rankband_core.cluster.catalog import ERA_SHIFT
from rankband_core.errors import Damaged, Misconfigured
from rankband_core.model import formats
from rankband_core.model.formats import (
    BOARDS_SHELF,
    ERAS_SHELF,
    INGESTS_SHELF,
    LADDERS_SHELF,
    PERIODS_SHELF,
    BoardVersion,
)
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.names import board_of, is_ladder, period_of
from rankband_core.shardmap.entries import Ingest, Ladder
from rankband_core.store import Header, journals
from rankband_core.store.buckets import bucket_of
from rankband_core.store.journals import RETENTION_SHELF, Kept

_NO_VALUES = b"\x80"  # an empty map, in MessagePack


class _SnapshotOutline(Struct, array_like=True):
    """To decode a large slot's records would hold up the router's other calls."""

    tables: dict[str, Raw] = {}
    generations: Raw = Raw()
    sources: Raw = Raw()
    unconfirmed: dict[str, Raw] = {}
    refusals: Raw = Raw()
    erased: Raw = Raw()
    players: Raw = Raw()
    columns: dict[str, Raw] = {}


@dataclass
class _Journal:
    first: int
    last: int = 0
    confirmed: int = 0
    fault: tuple[int, Exception] | None = None  # the last entry that cannot be read
    ladders: dict[str, int] = field(default_factory=dict)  # where each first got a key


def snapshot_name(slot: int) -> str:
    return f"the store's snapshot of slot {slot}"


class Inspection:
    """`add` and `finish` raise `Damaged`, or `Misconfigured` for a format that this release cannot read."""

    def __init__(self) -> None:
        self._headers: dict[int, Header] = {}
        self._journals: dict[str, _Journal] = {}
        self._written: set[int] = set()  # slots
        self._filled: set[str] = set()  # ladders with confirmed keys in a snapshot
        self._versions: list[BoardVersion] = []
        self._names: defaultdict[str, set[str]] = defaultdict(set)  # of the ladders, periods and eras
        self._retention: list[bytes] = []

    def add(self, piece: Piece) -> None:
        match piece:
            case JournalEntry(journal, position, entry):
                self._add_entry(journal, position, entry)
            case JournalCut(journal, before):
                self._journals[journal].first = before
            case SlotSnapshot(slot, header, blocks):
                snapshot = formats.decode(b"".join(blocks), _SnapshotOutline, snapshot_name(slot))
                tables = {name for name, values in snapshot.tables.items() if memoryview(values) != _NO_VALUES}
                self._filled.update(filter(is_ladder, tables.union(snapshot.columns).difference(snapshot.unconfirmed)))
                self._headers[slot] = header
            case ShelfItems(shelf, items):
                for name, item in items.items():
                    self._add_item(shelf, name, item)

    def _add_entry(self, name: str, position: int, data: bytes) -> None:
        journal, what = self._journals.setdefault(name, _Journal(position)), journals.entry_name(name, position)
        journal.last = position
        try:
            entry = journals.read_entry(data, what)
        except (Damaged, Misconfigured) as error:
            journal.fault = position, error if data else Damaged(what, "it is missing")
            return
        journal.confirmed = max(journal.confirmed, entry.confirmed)
        effects = zip(*astuple(entry.changes.effects)[1:], strict=True)
        for table in filter(is_ladder, {table for table, before, after in effects if after and not before}):
            journal.ladders.setdefault(table, position)
        if len(self._written) < SLOTS:
            self._written.update(map(slot_of, entry.changes.writes.players))

    def _add_item(self, shelf: str, name: str, item: bytes) -> None:
        if shelf == BOARDS_SHELF:
            self._versions.append(formats.decode(item, BoardVersion, item_name(shelf, name)))
        elif shelf == INGESTS_SHELF:
            formats.decode(item, Ingest, item_name(shelf, name))
        elif shelf.startswith(LADDERS_SHELF):
            formats.decode(item, Ladder, item_name(shelf, name))
            self._names[LADDERS_SHELF].add(name)
        elif shelf.startswith(PERIODS_SHELF):
            self._names[PERIODS_SHELF].add(name.rpartition("/")[0])
        elif shelf == ERAS_SHELF:
            self._names[ERAS_SHELF].add(name)
        elif shelf == RETENTION_SHELF == name:
            self._retention.append(item)

    def finish(self) -> None:
        for header in self._headers.values():
            self._require_tail(header)
        if bare := set(range(SLOTS)).difference(self._headers):
            self._require_unused(bare)
        self._require_ladders()
        # Or the restored cluster would take every slot for one that has had a later home.
        era = max((header.epoch >> ERA_SHIFT for header in self._headers.values()), default=0)
        if era > max(map(int, self._names[ERAS_SHELF]), default=0):
            raise Damaged(item_name(ERAS_SHELF, f"{era:010}"), "it is missing")

    def _require_tail(self, header: Header) -> None:
        journal, start = self._journals.get(header.journal, _Journal(1)), header.position + 1
        if journal.first > start:
            raise Damaged(journals.entry_name(header.journal, start), "it is missing")
        if journal.fault and journal.fault[0] >= start:
            raise journal.fault[1]
        # The bucket that a tail begins in is never dropped.
        if journal.last < header.position and bucket_of(header.position) == bucket_of(start):
            raise Damaged(journals.entry_name(header.journal, journal.last + 1), "it is missing")

    def _require_unused(self, bare: set[int]) -> None:
        """A slot gets a snapshot before its first write, and before any journal's drop. A node reads all to be sure."""
        what = item_name(RETENTION_SHELF, RETENTION_SHELF)
        dropped = any(formats.decode(item, Kept, what).horizon_us for item in self._retention)
        if lost := bare if dropped else bare & self._written:
            raise Damaged(snapshot_name(min(lost)), "it is missing")
        for journal in self._journals.values():
            if journal.fault:
                raise journal.fault[1]

    def _require_ladders(self) -> None:
        """A ladder is on its shelf before any key is confirmed in it. Without that, it would be restored as empty."""
        boards, deleted = standing_boards(self._versions)
        filled = self._filled.union(
            name
            for journal in self._journals.values()
            for name, at in journal.ladders.items()
            if at <= journal.confirmed
        )
        for ladder in sorted(filled - self._names[LADDERS_SHELF]):
            if board_of(ladder) not in boards and board_of(ladder) not in deleted:
                raise Damaged(f"the store's board {board_of(ladder)}", "it is missing")
            if board_of(ladder) in boards and period_of(ladder) not in self._names[PERIODS_SHELF]:
                raise Damaged(f"the store's ladder {ladder}", "it is missing")
