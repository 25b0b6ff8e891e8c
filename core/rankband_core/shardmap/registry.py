"""Where the shard map is kept: etcd, or SQLite when embedded.

Every verb but `watch` may raise `Unreachable`, after which a change may or may not have been made.
"""

from collections.abc import AsyncIterator, Iterator, Mapping
from typing import NamedTuple, Protocol

# etcd takes 128 comparisons and 128 operations in a transaction.
SWAP_KEYS_MAX = 100
# Of values. etcd takes a request of 1.5 MiB, keys and comparisons included.
SWAP_BYTES_MAX = 1 << 20
UNCOMPACTED = (
    "etcd does not let this user compact its history, which will grow until etcd refuses writes; "
    "start etcd with --auto-compaction-retention=5m"
)


class Uncompacted(Exception):
    """The registry does not let this user compact its history, and nobody else has for a long time."""


class Item(NamedTuple):
    key: str
    value: bytes | None  # None: deleted
    revision: int  # of this change


class Update(NamedTuple):
    """Brings a copy of the map to `revision`. It never holds only part of a transaction."""

    revision: int
    items: list[Item]
    whole: bool  # the items are the entire map, and any other key is gone


class Registry(Protocol):
    def watch(self) -> AsyncIterator[Update]:
        """Yields the whole map, then its changes in order. It rides out outages, by a whole map again if need be."""

    async def swap(self, expect: Mapping[str, int], change: Mapping[str, bytes | None], lease: int = 0) -> int | None:
        """Makes the change, atomically, if each expected key was last changed at that revision (0: is absent).

        Returns the revision after the change, or None if a key was not as expected. None deletes a key. The keys
        that are written vanish with `lease`, if one is given; a lease that has ended gives None.
        """

    async def revision_of(self, key: str) -> int:
        """When a key last changed, or 0 if it is absent. Linearizable."""

    async def grant(self, ttl_s: int) -> int:
        """Returns the id of a new lease, which lasts at least `ttl_s` from each renewal."""

    async def renew(self, lease: int) -> bool:
        """False if the lease has ended."""

    async def revoke(self, lease: int) -> None:
        """Ends a lease now, if it has not ended."""

    async def compact(self, revision: int) -> None:
        """Lets go of the history before a revision. May raise `Uncompacted`."""

    async def close(self) -> None: ...


def swap_batches(change: Mapping[str, bytes | None], keys_max: int) -> Iterator[dict[str, bytes | None]]:
    """Cuts a change into parts that each fit in one swap."""
    batch: dict[str, bytes | None] = {}
    size = 0
    for key, value in change.items():
        if batch and (len(batch) == keys_max or size + len(value or b"") > SWAP_BYTES_MAX):
            yield batch
            batch, size = {}, 0
        batch[key] = value
        size += len(value or b"")
    if batch:
        yield batch
