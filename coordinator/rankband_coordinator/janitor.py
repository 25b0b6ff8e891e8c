"""Finishes what others began, and clears away what nothing needs."""

import asyncio
import logging

from msgspec.structs import replace

from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.model.names import BOARD_ID_LENGTH
from rankband_core.shardmap.entries import CLUSTER, LADDERS, PERIODS
from rankband_core.shardmap.registry import UNCOMPACTED, Uncompacted

log = logging.getLogger(__name__)
_TURN_S = 1
_SLOW_EVERY_TURNS = 60


class Janitor:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view
        self._swept_revision = 0
        self._shelved_revision = 0
        self._compact_to = 0

    async def run(self) -> None:
        while True:
            for _ in range(_SLOW_EVERY_TURNS):
                await asyncio.sleep(_TURN_S)
                if self._view.revision != self._swept_revision:
                    await self._sweep_map()
            await self.compact()
            await self._keep_cuts()
            await self._sweep_shelves()

    async def compact(self) -> None:
        """Compacts up to its previous call: a minute of history lets a watch that was cut off resume."""
        view = self._view
        revision, self._compact_to = self._compact_to, view.revision
        if not revision:
            return
        uncompacted = False
        try:
            await view.registry.compact(revision)
        except Uncompacted:
            uncompacted = True
        if (cluster := view.cluster) and cluster.uncompacted != uncompacted:
            if uncompacted:
                log.warning(UNCOMPACTED)
            await view.swap({CLUSTER: replace(cluster, uncompacted=uncompacted)})

    async def _sweep_map(self) -> None:
        view, revision = self._view, self._view.revision
        for name in [name for name, entry in view.board_entries.items() if entry.pending]:
            await catalog.settle_board(self._context, name)
        # A period's ladders go together.
        dropped = [names for period, names in view.ladders_of.items() if view.dropped(f"{period}/")]
        gone = [LADDERS + name for names in dropped for name in names]
        gone += [PERIODS + name for name in view.periods if name[:BOARD_ID_LENGTH] not in view.boards_by_id]
        if await view.swap_each(dict.fromkeys(gone)):
            self._swept_revision = revision

    async def _keep_cuts(self) -> None:
        """A restore that knew no cuts would load each ladder whole on one node, where it may not fit."""
        view, revision = self._view, self._view.revision
        changed = {
            name: ladder
            for name, ladder in view.ladders.items()
            if (len(ladder.bands) > 1 or name in view.tiered) and view.ladder_revision(name) > self._shelved_revision
        }
        await catalog.shelve_ladders(self._context.store, changed)
        self._shelved_revision = revision

    async def _sweep_shelves(self) -> None:
        """Drops the shelves of deleted boards. It goes by the store's own word, which no lost map can contradict."""
        store = self._context.store
        # While the map still has a board, its deletion may be on one replica only, where a restore can miss it.
        deleted = await catalog.deleted_boards(store) - self._view.boards_by_id.keys()
        for shelf in await store.shelves():
            if shelf.partition("/")[2][:BOARD_ID_LENGTH] in deleted:
                await store.drop_shelf(shelf)
