"""The slots that an incarnation holds: taking them, serving them, and letting them go."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import groupby
from operator import itemgetter

from rankband_core.cluster.context import Context, retry_forever
from rankband_core.errors import Damaged, Reason, Refused
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.names import DISPLAY_NAMES, is_ladder
from rankband_core.model.writes import WriteBatch
from rankband_core.peers.messages import Declined, Found, Outcomes, Profile
from rankband_core.shardmap.entries import SLOTS_KEY, Assignment, Incarnation
from rankband_core.shardmap.lease import Lease
from rankband_node.home.key_delivery import KeyDelivery
from rankband_node.home.recovery import Recovered, recover
from rankband_node.home.snapshots import Snapshots
from rankband_node.home.transit import Transit
from rankband_node.home.writer import Writer
from rankband_node.ranges import REFILL_SLOTS
from rankband_node.rules.moderation import lapsed
from rankband_node.state.groups import group_of, served
from rankband_node.state.slot import Memory, Slot

log = logging.getLogger(__name__)
_SETTLED_AT_ONCE = 8
# A damaged slot is read again, as the store may have been repaired, for a small share of the time.
_DAMAGE_RETRY_S, _DAMAGE_REST_FACTOR = 2, 10
_SLOW_MOVE_S = 15
_FORGET_EVERY_S = 10
_SWEEP_EVERY_S = 600


class Home:
    def __init__(self, context: Context, incarnation: Incarnation, lease: Lease, shortage: Callable[[], str]) -> None:
        self.slots: list[Slot | None] = [None] * SLOTS  # those being served
        self.slots_changed = asyncio.Event()
        self.damaged: dict[int, tuple[int, str]] = {}  # those that cannot be loaded, each with its epoch and why
        self.key_delivery = KeyDelivery(context, incarnation.id)
        self.transit = Transit(context, incarnation)
        self.snapshots: Snapshots = Snapshots(
            context, incarnation.id, self.slots, self.key_delivery, lambda: self.writer.position
        )
        self.writer: Writer = Writer(
            context, incarnation.id, lease, self.slots, self.key_delivery, self.snapshots.owe, shortage
        )
        self._context = context
        self.incarnation = incarnation
        self._lease = lease
        self._memory = Memory(context.settings.retry_window_s)
        self._moving_since_s = math.inf
        self._asked_snapshots: asyncio.Queue[tuple[list[Slot], asyncio.Event]] = asyncio.Queue()

    @property
    def trouble(self) -> str:
        """Why it takes no writes for some or all of its slots, or ""."""
        moving_s = self._context.clock.elapsed_s() - self._moving_since_s
        return self.writer.trouble or (
            f"it has been moving slots for {moving_s:.0f} s" if moving_s > _SLOW_MOVE_S else ""
        )

    @property
    def is_moving_slots(self) -> bool:
        return self._moving_since_s < math.inf

    @property
    def serving(self) -> list[Slot]:
        return [slot for slot in self.slots if slot]

    def serves(self, slot: Slot) -> bool:
        """Ask after every await. A slot that has left and come back is another object."""
        return self.slots[slot.number] is slot

    def require(self, slot: Slot) -> None:
        if not self.serves(slot):
            raise Refused("the player's slot has moved on")

    def served_and_moving(self, numbers: list[int]) -> tuple[list[Slot], list[int]]:
        """The slots that are served here, and the numbers of those that are changing homes. Refuses any other."""
        absent, assignments = [number for number in numbers if not self.slots[number]], self._context.view.slots
        if any(number in self.damaged or not (assignments and assignments[number].by_plan) for number in absent):
            raise Refused("a slot is not served here")
        return [slot for number in numbers if (slot := self.slots[number])], absent

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in (
                self.key_delivery.run,
                self.snapshots.run,
                self.writer.run,
                self._tend,
                self._snapshot_as_asked,
                self._forget,
                self._sweep,
            ):
                tasks.create_task(work())

    async def snapshot_again(self, slots: list[Slot]) -> None:
        """Snapshots slots even if the journal has nothing new for them. The work goes on if the caller gives up."""
        if slots:
            self._asked_snapshots.put_nowait((slots, done := asyncio.Event()))
            await done.wait()

    async def _snapshot_as_asked(self) -> None:
        while True:
            slots, done = await self._asked_snapshots.get()
            async with self.writer.between_batches:
                await self.writer.commit_apart()  # A snapshot needs a position that the last one did not have.
            for slot in filter(self.serves, slots):
                await self.snapshots.write([slot])
            done.set()

    def decline_damaged(self, writes: WriteBatch, outcomes: Outcomes) -> Outcomes:
        """Spares callers the wait for a home. A source's writes do wait, as their sender must not skip them."""
        for n in outcomes.undone() if self.damaged else ():
            if (damage := self.damaged.get(slot_of(writes.players[n]))) and not writes.kinds[writes.which[n]].source:
                outcomes.others[n] = Declined(Reason.DATA_DAMAGED, damage[1])
        return outcomes

    def lookup(self, asks: Sequence[tuple[str, bytes]]) -> Found:
        is_dropped = cache(self._context.view.dropped)
        values: list[bytes | None] = []
        for table, own in groupby(asks, itemgetter(0)):
            players = list(map(itemgetter(1), own))
            values += [None] * len(players) if is_dropped(table) else self._values(table, players)
        return Found(values, stale=not self._lease.holds())

    def _values(self, table: str, players: list[bytes]) -> Sequence[bytes | None]:
        if group := group_of(players, self.slots):
            group.count_traffic()
            return group.values(table)
        indexes = served(players, self.slots)
        found = dict(zip(indexes, self._values(table, [players[n] for n in indexes]), strict=True))
        return list(map(found.get, range(len(players))))

    def profile(self, player: bytes) -> Profile:
        slot = self.slots[slot_of(player)]
        if slot is None:
            raise Refused("the player's slot is not served here")
        records = {name: table[player] for name, table in slot.tables.items() if player in table and is_ladder(name)}
        return Profile(records, not self._lease.holds(), self._context.view.revision, slot.value(DISPLAY_NAMES, player))

    async def _tend(self) -> None:
        view, clock, retry_at_s = self._context.view, self._context.clock, 0.0
        while True:
            await self._release_unserved()
            assignments = view.slots
            mine = {n: one.epoch for n, one in enumerate(assignments) if one.incarnation == self.incarnation.id}
            self.damaged = {n: damage for n, damage in self.damaged.items() if mine.get(n) == damage[0]}
            skipped = self.damaged if (began_s := clock.elapsed_s()) < retry_at_s else {}
            self._moving_since_s = began_s
            if leaving := {n: epoch for n, epoch in mine.items() if assignments[n].next_home}:
                await self._let_go(leaving)
            elif arriving := {n: epoch for n, epoch in mine.items() if not self.slots[n] and n not in skipped}:
                await self._take(arriving)
                retry_at_s = clock.elapsed_s() + _DAMAGE_RETRY_S + _DAMAGE_REST_FACTOR * (clock.elapsed_s() - began_s)
            else:
                self._moving_since_s = math.inf
                with suppress(TimeoutError):
                    async with asyncio.timeout(retry_at_s - began_s if self.damaged else None):
                        await view.until(lambda seen=assignments: view.slots is not seen)  # type: ignore[misc]

    async def _release_unserved(self) -> None:
        """Frees the slots that have left, or whose loading came to nothing. A load that goes on then fails."""
        for slot in [slot for slot in self._memory.slots if not self.serves(slot)]:
            self._memory.release(slot)
            await asyncio.sleep(0)

    async def _take(self, epochs: dict[int, int]) -> None:
        async def load() -> tuple[list[Recovered], dict[int, Damaged]]:
            await self._release_unserved()
            return await recover(self._context, epochs, self._memory)

        whole, damage = await retry_forever(load, "read slots from the store")
        for why, count in Counter([str(error) for n, error in damage.items() if n not in self.damaged]).items():
            log.error("%s cannot serve %d of its slots, because %s", self.incarnation.node, count, why)
        self.damaged |= {number: (epochs[number], str(error)) for number, error in damage.items()}
        for at in range(0, len(whole), _SETTLED_AT_ONCE):
            group, dropped = whole[at : at + _SETTLED_AT_ONCE], cache(self._context.view.dropped)
            for slot, _ in group:
                slot.drop(dropped)
            # This settles what counted: an append whose outcome was unknown is now in for good, or out for good.
            dirty = {slot.number: {ladder: list(keys) for ladder, keys in keys.items()} for slot, keys in group}
            await self.snapshots.write([slot for slot, _ in group], dirty)
            await self._lease.held()
            async with self.writer.between_batches:
                if not self.writer.position:
                    # An erasure seals the journals that it can find, and one with no entry yet it cannot.
                    await self.writer.commit_apart()
                for one in group:
                    self._serve(one)
            # A band plans its sets by the first keys of a refill, and takes them to be those of so many slots.
            if at + len(group) >= min(len(whole), REFILL_SLOTS):
                self.slots_changed.set()

    def _serve(self, recovered: Recovered) -> None:
        slot = self.slots[recovered.slot.number] = recovered.slot
        self.damaged.pop(slot.number, None)
        self.transit.arrived(slot.number)
        for ladder, keys in recovered.dirty.items():
            if layout := self._context.view.layout(ladder):
                for key in keys:
                    player = layout.player(key)
                    record = slot.value(ladder, player)
                    self.key_delivery.queue[ladder][key] = bool(record) and layout.key(record, player) == key
        self.key_delivery.send()

    async def _let_go(self, epochs: dict[int, int]) -> None:
        async with self.writer.between_batches:
            paused = [slot for slot in self.serving if slot.number in epochs]
            for slot in paused:
                self.slots[slot.number] = None
        self.slots_changed.set()
        async with self.transit.leaving(paused):
            # This drains their deliveries, and leaves the next home no tail to replay.
            await self.snapshots.write(paused)
        while not await retry_forever(lambda: self._bequeath(epochs), "hand slots over"):
            pass

    async def _bequeath(self, epochs: dict[int, int]) -> bool:
        """True once the map shows them ended. A slot whose next home is gone comes back here, under a new epoch."""
        view = self._context.view
        assignments = list(view.slots)
        for number, epoch in epochs.items():
            if number < len(assignments) and assignments[number].epoch == epoch:
                next_home = view.incarnations.get(assignments[number].next_home, self.incarnation)
                assignments[number] = Assignment(epoch + 1, next_home.id, next_home.node, handed_over=True)
        return assignments == list(view.slots) or await view.swap({SLOTS_KEY: assignments})

    async def _forget(self) -> None:
        def shift(by_us: int) -> None:
            for slot in self.serving:
                slot.event_ids.shift(by_us)

        clock = self._context.clock
        clock.on_jump.append(shift)
        try:
            while True:
                await asyncio.sleep(_FORGET_EVERY_S)
                for slot in self.serving:
                    slot.event_ids.forget_old(clock.now_us())
        finally:
            clock.on_jump.remove(shift)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_EVERY_S)
            for slot in self.serving:
                is_lapsed = partial(lapsed, view=self._context.view, now_us=self._context.clock.now_us())
                slot.drop_tables(is_lapsed)
                await asyncio.sleep(0)
