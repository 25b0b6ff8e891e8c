"""Settles the end of an ended incarnation's journal, whose last append may be on one replica or still on its way."""

from rankband_core.errors import Unreachable
from rankband_core.model import formats
from rankband_core.model.formats import Entry
from rankband_core.model.names import pointer
from rankband_core.store import Store, journals

# What a seal has for the position confirmed, which no true entry does.
_SEALED = -1


async def seal(store: Store, time_us: int, journal: str) -> bytes:
    """Ends the journal for good, and points to its last true entry. A seal in its place keeps a late append out."""
    position = await store.last_position(journal)
    while position and not is_seal(entry := await store.read_entry(journal, position)):
        if entry is None:
            await _seal_if_empty(store, journal, position, time_us)
        else:
            # Written again, or a read that missed it would find a gap.
            await store.append(journal, position, entry)
            position, time_us = position + 1, journals.time_of(entry)
    return pointer(journal, max(position - 1, 0))


async def keep_last(store: Store, journal: str, position: int, entry: bytes) -> None:
    """Makes sure that every later read finds a last entry that one read has found."""
    await store.append(journal, position, entry)
    # This swap changes nothing, but one that an erasure began earlier is decided before it.
    await _seal_if_empty(store, journal, position, journals.time_of(entry))
    if is_seal(await store.read_entry(journal, position)):
        raise Unreachable(f"{journals.entry_name(journal, position)} was sealed while it was read")


async def _seal_if_empty(store: Store, journal: str, position: int, time_us: int) -> None:
    await store.swap_entry(journal, position, None, formats.encode(Entry(time_us, _SEALED)))


def is_seal(entry: bytes | None) -> bool:
    return entry is not None and journals.read_entry(entry).confirmed == _SEALED
