"""Erases a player. From its first step to its last, the erasure is in the slot's state, and any home takes it up.

1. One change takes the player out of every table. A closing period is frozen, so that one is left to close.
2. Once the keys are confirmed, a snapshot frees the slot of every entry so far.
3. The player is cut out of final standings, and out of the journals, the change of step 1 included.
4. An entry that holds only their hash ends it. Another snapshot replaces the last one with the id.
"""

from functools import partial

from rankband_core.cluster.context import Context, retry_forever
from rankband_core.model import formats
from rankband_core.model.formats import FLOORS_SHELF, Erasure
from rankband_core.model.keys import pack_time, player_digest
from rankband_core.model.names import ERASING, is_ladder, period_of
from rankband_core.model.writes import Action, Change, Write
from rankband_core.shardmap.entries import ERASURE
from rankband_core.shardmap.lease import Lease
from rankband_node.admin.journal_cutter import JournalCutter
from rankband_node.admin.standings_cutter import StandingsCutter
from rankband_node.home.home import Home
from rankband_node.state.slot import Slot

_KEY_BYTES = 16
_POLL_S = 0.5


class Eraser:
    """Raises `Refused` when the slot leaves this home."""

    def __init__(self, context: Context, home: Home, lease: Lease) -> None:
        self._context = context
        self._view = context.view
        self._home = home
        self._lease = lease

    async def erase(self, slot: Slot, player: bytes, asked: Write | None = None) -> None:
        """With no write, it finishes what an earlier home began."""
        await self._remove(slot, player, asked)
        while self._tables(slot, player):
            await self._view.changed(self._view.revision, _POLL_S)
            await self._remove(slot, player, None)
        await self._snapshot(slot)
        store, digest = self._context.store, player_digest(slot.erased.key, player)
        await store.shelve(FLOORS_SHELF, {str(slot.number): formats.encode(await store.latest_header(slot.number))})

        still_home = partial(self._still_home, slot)
        await StandingsCutter(self._context, player, still_home).cut()
        await JournalCutter(self._context, player, still_home).cut(slot.heads[player], digest)
        while not await self._view.swap({ERASURE: 0}):
            pass
        await self._snapshot(slot, Erasure(slot.number, slot.erased.key, digest, b""))
        # Nothing past the end may fail: begun again, the erasure would take what the player has sent since.
        await retry_forever(partial(store.scrub, player), "clear the store's files")

    async def scrub(self, slot: Slot) -> None:
        """After a home that died in step 4. The id is not known any more, so all that was deleted goes."""
        await self._snapshot(slot)
        await self._context.store.scrub(b"")
        slot.unscrubbed = False

    async def _remove(self, slot: Slot, player: bytes, asked: Write | None) -> None:
        clock = self._context.clock
        async with self._home.writer.between_batches:
            self._home.require(slot)
            begun = slot.value(ERASING, player)
            effects = [(name, slot.value(name, player), b"") for name in self._tables(slot, player)]
            effects = [effect for effect in effects if self._is_open(effect[0])]
            if begun and not effects:
                return
            time = begun or max(pack_time(clock.now_us()), asked.time if asked else b"")
            write = Write(Action.ERASE, player, "", (), b"", time, True, caller=asked.caller if asked else "")
            change = Change(write, [*effects, (ERASING, begun, time)], slot.heads.get(player, b""), b"")
            key = slot.erased.key or clock.random_bits(8 * _KEY_BYTES).to_bytes(_KEY_BYTES)
            erasure = Erasure(slot.number, key, player_digest(key, player), time)
            await self._home.writer.commit_apart([change], [erasure])

    async def _snapshot(self, slot: Slot, *ending: Erasure) -> None:
        async with self._home.writer.between_batches:
            self._home.require(slot)
            # A new position, or the snapshot would be skipped.
            unscrubbed = slot.unscrubbed
            await self._home.writer.commit_apart(erasures=ending)
            slot.unscrubbed = unscrubbed  # Only an end that a later home replays is left for `scrub`.
        await self._home.snapshots.write([slot])

    def _tables(self, slot: Slot, player: bytes) -> list[str]:
        return [name for name, table in slot.tables.items() if player in table and name != ERASING]

    def _is_open(self, table: str) -> bool:
        """Whether it can be changed, which all can but a ladder that is being copied out."""
        return not (is_ladder(table) and period_of(table) in self._view.closing)

    async def _still_home(self, slot: Slot) -> None:
        await self._lease.held()
        self._home.require(slot)
