"""The store: the only source of truth. It holds opaque bytes; `rankband_core.model.formats` says what they mean.

Every verb returns only once its effect is durable, and reads at the same strength. Every verb may raise
`Unreachable`, after which a write may or may not be visible, now or later. All writes can be repeated unchanged.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple, Protocol

# Journals are kept and dropped in buckets of this many entries. An entry is at most about 1 MiB.
BUCKET_ENTRIES = 64
BLOCK_BYTES_MAX = 1 << 20
# A prefix and this come after every name that starts with the prefix.
LAST_CHARACTER = "\U0010ffff"


class Header(NamedTuple):
    """Names a snapshot of a slot: its state as of `position` in `journal`. The latest is the greatest."""

    epoch: int
    position: int
    journal: str
    blocks: int


class Store(Protocol):
    async def append(self, journal: str, position: int, entry: bytes) -> None:
        """Writes one entry. Positions start at 1 and leave no gap."""

    def read_journal(self, journal: str, start: int) -> AsyncIterator[tuple[int, bytes]]:
        """Yields (position, entry) from `start` up to the first position that is missing, in bounded memory."""

    async def read_entry(self, journal: str, position: int) -> bytes | None: ...

    async def swap_entry(self, journal: str, position: int, old: bytes | None, new: bytes) -> None:
        """Replaces an entry only if it is still `old`; read it again to know. A late `append` does not undo it.

        With None, it writes one where there is none.
        """

    async def last_position(self, journal: str) -> int:
        """That of the last entry, or 0 if none is kept."""

    async def journals(self) -> dict[str, int]:
        """Every journal that has entries, with the first position that is still kept."""

    async def drop_journal(self, journal: str, before: int) -> None:
        """Drops the buckets that lie wholly before a position."""

    async def write_snapshot(self, slot: int, header: Header, blocks: Sequence[bytes | memoryview]) -> None:
        """Writes the blocks; then the header and the deletion of earlier headers as one; then drops earlier blocks."""

    async def latest_header(self, slot: int) -> Header | None: ...

    async def affirm_header(self, slot: int, header: Header) -> None:
        """Writes again a header that was read, since a read can see one that a later read misses."""

    async def read_snapshot(self, slot: int, header: Header) -> list[bytes] | None:
        """The blocks in order, or None if any is missing because a later snapshot replaced it."""

    async def shelve(self, shelf: str, items: Mapping[str, bytes | None]) -> None:
        """Writes named items of up to 4 MiB each on a shelf, or removes those given as None. Not atomic.

        A shelf holds what is neither journal nor snapshot, such as boards. Keep one under 100 MB.
        """

    async def fetch(self, shelf: str, names: Sequence[str]) -> dict[str, bytes]:
        """Those of the named items that exist."""

    async def swap_item(self, shelf: str, name: str, old: bytes | None, new: bytes) -> None:
        """Replaces an item only if it is still `old`, or with None writes one that is absent; read it again to know."""

    def read_shelf(self, shelf: str, prefix: str = "") -> AsyncIterator[tuple[str, bytes]]:
        """Yields every item whose name starts so, by name, in bounded memory."""

    async def shelves(self) -> list[str]:
        """Every shelf that has items."""

    async def drop_shelf(self, shelf: str) -> None: ...

    async def scrub(self, text: bytes) -> None:
        """Clears the files of deleted values that held this text, as far as this kind of store can."""

    async def close(self) -> None: ...
