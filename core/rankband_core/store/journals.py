"""Reads the journals as an audit log: each change points to the entry with its player's previous one."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from msgspec import Struct

from rankband_core.errors import Damaged
from rankband_core.model import formats
from rankband_core.model.formats import Entry
from rankband_core.model.names import pointer_parts
from rankband_core.model.writes import Change
from rankband_core.store import Store
from rankband_core.store.buckets import bucket_of
from rankband_core.store.compression import compressed, expanded
from rankband_core.store.migration import format_1

ACTIONS_SHELF = "actions/"  # + days since 1970: what admins did to boards, periods and the cluster
EVENTS_SHELF = "events/"  # + a part of the feed of events
DAY_US = 86_400 * 10**6
RETENTION_SHELF = _RETENTION = "retention"
_ANY_ENTRY = "an entry of the store's journals"


class Link(NamedTuple):
    """One entry of a player's chain."""

    pointer: bytes
    time_us: int
    changes: list[Change]  # the player's, in order

    @property
    def previous(self) -> bytes:
        return self.changes[0].previous


class Kept(Struct, array_like=True):
    """The retention that the coordinator keeps to."""

    retention_s: int
    horizon_us: int  # no entry later than this has been dropped


class _Dated(Struct, array_like=True):
    time_us: int


def entry_name(journal: str, position: int) -> str:
    return f"entry {position} of the store's journal {journal}"


async def require_dropped(store: Store, journal: str, missing: int, last: int) -> None:
    """Raises `Damaged` unless the retention explains a missing entry. `last` is the journal's last position.

    The last entry proves nothing, as a write of unknown outcome is seen by some reads only.
    """
    first = (await store.journals()).get(journal) if missing < last else None
    if first and bucket_of(first) <= bucket_of(missing):
        raise Damaged(entry_name(journal, missing), "it is missing")


def time_of(entry: bytes) -> int:
    return formats.decode(entry, _Dated).time_us


def read_entry(data: bytes, what: str = _ANY_ENTRY) -> Entry:
    return formats.decode(format_1.converted_entry(expanded(data, what), what), Entry, what)


def mentions(data: bytes, text: bytes) -> bool:
    """Whether a stored entry has these bytes anywhere. It is quicker than reading the entry."""
    return text in expanded(data, _ANY_ENTRY)


def without(data: bytes, player: bytes) -> bytes:
    """An entry with a player's changes cut out. One that has none is left as it is, whatever its format."""
    if not mentions(data, player) or player not in (entry := read_entry(data)).changes.writes.players:
        return data
    entry.changes = entry.changes.some([n for n, one in enumerate(entry.changes.writes.players) if one != player])
    return compressed(formats.encode(entry), len(entry.changes))


def _link(data: bytes, pointer: bytes, player: bytes) -> Link:
    entry = read_entry(data, entry_name(*pointer_parts(pointer)))
    own = entry.changes.some([n for n, one in enumerate(entry.changes.writes.players) if one == player])
    return Link(pointer, entry.time_us, list(own))


async def chain(store: Store, player: bytes, pointer: bytes) -> AsyncIterator[Link]:
    """Newest first. If the last link has a `previous`, the rest was dropped or cut."""
    while pointer:
        journal, position = pointer_parts(pointer)
        if (entry := await store.read_entry(journal, position)) is None:
            await require_dropped(store, journal, position, await store.last_position(journal))
            return
        link = _link(entry, pointer, player)
        if not link.changes:
            return
        yield link
        pointer = link.previous


async def kept(store: Store) -> Kept | None:
    found = await store.fetch(RETENTION_SHELF, [_RETENTION])
    return formats.decode(found[_RETENTION], Kept) if found else None


async def keep(store: Store, retention: Kept) -> None:
    await store.shelve(RETENTION_SHELF, {_RETENTION: formats.encode(retention)})


async def action_shelves(store: Store) -> dict[int, str]:
    """By day."""
    shelves = [shelf for shelf in await store.shelves() if shelf.startswith(ACTIONS_SHELF)]
    return {int(shelf.removeprefix(ACTIONS_SHELF)): shelf for shelf in shelves}
