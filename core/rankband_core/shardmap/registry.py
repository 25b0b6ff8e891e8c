"""Where the shard map is kept: etcd, or SQLite when embedded.

Every verb but `watch` may raise `Unreachable`, after which a change may or may not have been made.
"""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Protocol

# etcd takes 128 comparisons and 128 operations in a transaction.
SWAP_KEYS_MAX = 100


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
        """Lets go of the history before a revision."""

    async def close(self) -> None: ...
