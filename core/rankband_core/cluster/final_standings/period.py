"""One revision of a closed period: its ladders, and who has a place in them."""

from collections.abc import Collection
from functools import partial
from typing import Self

from rankband_core.cluster.final_standings import finals
from rankband_core.cluster.final_standings.amendments import Amendments
from rankband_core.cluster.final_standings.cache import ITEM, Cache, gone
from rankband_core.cluster.final_standings.finals import Manifest
from rankband_core.cluster.final_standings.ladder import FinalLadder
from rankband_core.errors import invalid
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.names import ladder_parts
from rankband_core.peers.band_queries import in_groups
from rankband_core.shardmap.entries import PeriodEntry


class ClosedPeriod:
    def __init__(
        self, cache: Cache, board: Board, name: str, entry: PeriodEntry, revision: int, amendments: Amendments
    ) -> None:
        self.board = board
        self.name = name
        self.revision = revision
        self.amendments = amendments
        self.edition = entry.editions[min(revision, len(entry.editions)) - 1]
        self._cache = cache
        self._entry = entry
        # Only the last edition is ever amended.
        self._number = max(revision - len(entry.editions), 0)

    @classmethod
    async def open(cls, cache: Cache, board: Board, name: str, entry: PeriodEntry | None, revision: int = 0) -> Self:
        """Revision 0 is the latest."""
        if entry is None or entry.state != "closed":
            raise gone()
        if revision > entry.revision:
            raise invalid("revision", f"these standings have none above {entry.revision}")
        amendments = await cache.amendments(board, name, entry.editions[-1])
        return cls(cache, board, name, entry, revision or entry.revision, amendments)

    def at(self, revision: int) -> "ClosedPeriod":
        return ClosedPeriod(self._cache, self.board, self.name, self._entry, revision, self.amendments)

    async def ladder(self, name: str) -> FinalLadder:
        address = finals.address(self.edition, name, "manifest")
        manifest = await self._cache.get(address, partial(formats.decode, kind=Manifest, what=ITEM))
        if manifest is None:
            # A ladder that nobody fed has no manifest, so only their number shows that one was lost.
            await self._manifests()
        return self._ladder(name, manifest)

    async def ladders(self, also: Collection[str] = ()) -> dict[str, FinalLadder]:
        """All that it has, and these."""
        manifests, amended = await self._manifests(), (f"{self.name}/{one}" for one in self.amendments.by_segment)
        return {name: self._ladder(name, manifests.get(name)) for name in sorted({*manifests, *amended, *also})}

    async def records(self, players: Collection[bytes]) -> dict[bytes, dict[str, bytes]]:
        """By player and ladder, for those who have a place."""
        ladders, wanted = await self.ladders() if players else {}, set(players)

        async def read(name: str) -> tuple[str, dict[bytes, bytes]]:
            return name, await ladders[name].records_of(wanted)

        found: dict[bytes, dict[str, bytes]] = {}
        async for name, records in in_groups(read, ladders):
            for player, record in sorted(records.items()):
                found.setdefault(player, {})[name] = record
        return found

    async def disqualified(self, players: Collection[bytes]) -> dict[bytes, int]:
        """Those who are, with the revision that removed each."""
        copies, marked = len(self._entry.editions), self.amendments.disqualified
        found = {player: copies + marked[player] for player in players if player in marked}
        # Format 1 made a copy without the player, and kept no other note of it.
        left = await self.at(1).records(players) if copies > 1 else {}
        for revision in range(2, copies + 1):
            still = await self.at(revision).records(left)
            found |= dict.fromkeys(left.keys() - still.keys(), revision)
            left = still
        return found

    def revisions_of(self, player: bytes) -> list[int]:
        """Those in which a record of the player's may first appear, and the latest."""
        copies, lists = len(self._entry.editions), self.amendments.by_segment.values()
        own = {one.number for some in lists for one in some if any(row.player == player for row in one.added)}
        return sorted({*range(1, copies + 1), *(copies + number for number in own), self._entry.revision})

    def _ladder(self, name: str, manifest: Manifest | None) -> FinalLadder:
        changes = self.amendments.changes(ladder_parts(name)[2], self._number)
        return FinalLadder(self._cache, self.edition, self.board, name, manifest, changes)

    async def _manifests(self) -> dict[str, Manifest]:
        manifests = await self._cache.manifests(self.name, self.edition)
        if len(manifests) != self.edition.ladders:
            raise await self._cache.lack(self.board, self.name)
        return manifests
