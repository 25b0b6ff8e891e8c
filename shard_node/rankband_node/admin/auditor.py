"""A home's part in Verify: compares its records with the store, and with the bands.

Nothing is locked. Each player's head names their latest change, so a difference counts only if the head stood still
from before the other side was read until after.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal

from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged, Misconfigured, Refused
from rankband_core.model.names import ERASING, HEADS, pointer
from rankband_core.peers.band_queries import query_bands
from rankband_core.peers.messages import BandQuery, BandResult
from rankband_core.peers.supervision import Audit, Fault
from rankband_core.shardmap.entries import Band
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_node.home.home import Home
from rankband_node.home.recovery import recover
from rankband_node.rules.moderation import lapsed
from rankband_node.state.slot import Memory, Slot

# No more of the store's copy is held at once, beyond one slot.
_VALUES_AT_ONCE = 250_000
# Reads queue behind a request, so each is kept to a few milliseconds.
_KEYS_AT_ONCE = 500
# Of each band, so that a repair hears of every band that needs it.
_FAULTS_MAX = 100
_PATIENCE_S = 20
_RETRY_S = 0.02

# A slot, a ladder and a key.
_Subject = tuple[Slot, str, bytes]


class Auditor:
    """Answers one call."""

    def __init__(self, context: Context, incarnation: str, home: Home) -> None:
        self._context = context
        self._view = context.view
        self._incarnation = incarnation
        self._home = home
        self._audit = Audit([], [], False)
        self._counts: Counter[tuple[str, int]] = Counter()
        self._layout = cache(context.view.layout)

    async def slots(self, numbers: Sequence[int], repair: bool) -> Audit:
        """Checks that the store gives these slots and the bands have them, for as many as it can hold a copy of."""
        slots, values = [], 0
        for slot in self._served(numbers):
            if values < _VALUES_AT_ONCE:
                slots.append(slot)
                values += sum(map(len, slot.tables.values()))
        await self._compare_with_store(slots)
        if repair:
            await self._home.snapshot_again([slot for slot in slots if slot.number in self._audit.damage])
        subjects: list[_Subject] = []
        for subject in self._own_keys(slots):
            subjects.append(subject)
            if len(subjects) == _KEYS_AT_ONCE:
                await self._compare_with_bands(subjects, "missing")
                subjects = []
        await self._compare_with_bands(subjects, "missing")
        return self._finished(slots, numbers)

    async def keys(self, found: Mapping[int, list[tuple[str, bytes]]]) -> Audit:
        """Checks that keys which were found in the bands, given by slot, have records."""
        slots = self._served(list(found))
        subjects = [(slot, name, key) for slot in slots for name, key in found[slot.number]]
        await self._compare_with_bands(subjects, "ghost")
        return self._finished(slots, found)

    def _served(self, numbers: Sequence[int]) -> list[Slot]:
        return [slot for number in numbers if (slot := self._home.slots[number])]

    def _finished(self, slots: list[Slot], asked: Iterable[int]) -> Audit:
        """Nothing more can be checked of a slot that could not be loaded."""
        unserved = {number: damage[1] for number in asked if (damage := self._home.damaged.get(number))}
        self._audit.slots = [*(slot.number for slot in slots if self._home.serves(slot)), *unserved]
        self._audit.damage |= unserved
        return self._audit

    async def _compare_with_store(self, slots: list[Slot]) -> None:
        began = pointer(self._incarnation, self._home.writer.position)
        journal = bytes.fromhex(self._incarnation)
        try:
            # As the next home would read them.
            epochs = {slot.number: slot.epoch + 1 for slot in slots}
            copies, damage = await recover(self._context, epochs, Memory(self._context.settings.retry_window_s))
        except IncarnationEnded:
            raise Refused("a slot has moved on") from None
        except (Damaged, Misconfigured) as error:
            self._audit.damage = {slot.number: str(error) for slot in slots}
            return
        self._audit.damage = {number: str(error) for number, error in damage.items()}
        stored = {copy.number: copy for copy, _ in copies}
        for slot in [slot for slot in slots if slot.number in stored]:
            await asyncio.sleep(0)
            copy = stored.pop(slot.number)
            mine, theirs = {**slot.tables, HEADS: slot.heads}, {**copy.tables, HEADS: copy.heads}
            # An erasure ends with no change of the player's head.
            reported = {*mine.get(ERASING, ()), *theirs.get(ERASING, ())}
            for name in {**mine, **theirs} if self._home.serves(slot) else ():
                one, other = mine.get(name, {}).copy(), theirs.get(name, {}).copy()
                if one == other or self._view.dropped(name) or lapsed(name, self._view, self._context.clock.now_us()):
                    continue
                if name == HEADS:  # The heads of past players go with no journal entry.
                    other = {player: head for player, head in other.items() if player in one or _has_any(slot, player)}
                for player in sorted({player for player, _ in one.items() ^ other.items()} - reported):
                    heads = slot.heads.get(player, b""), copy.heads.get(player, b"")
                    if not any(head > began and head.startswith(journal) for head in heads):
                        reported.add(player)
                        self._note(Fault("store", name, player, b""))

    def _own_keys(self, slots: list[Slot]) -> Iterator[_Subject]:
        """May be suspended between any two."""
        for slot in slots:
            for name in list(slot.tables):
                if layout := self._layout(name):
                    for player in list(slot.tables.get(name, ())):
                        if record := slot.value(name, player):
                            yield slot, name, layout.key(record, player)

    async def _compare_with_bands(self, subjects: list[_Subject], kind: Literal["missing", "ghost"]) -> None:
        """Finds which of these keys are missing though a record has them, or are present though none has."""
        wanted, suspects = kind == "missing", {}
        for slot, name, key in subjects:
            if layout := self._layout(name):
                player = layout.player(key)
                record = slot.value(name, player)
                if (bool(record) and layout.key(record, player) == key) == wanted:
                    suspects[name, key] = slot, player, slot.heads.get(player)
        if not suspects:
            return
        await self._home.key_delivery.confirmed()
        for (name, key), present in (await self._look_for(sorted(suspects))).items():
            slot, player, head = suspects[name, key]
            if present != wanted and self._home.serves(slot) and slot.heads.get(player) == head:
                self._note(Fault(kind, name, player, key))

    async def _look_for(self, keys: list[tuple[str, bytes]]) -> dict[tuple[str, bytes], bool]:
        """Whether the bands have each of these sorted keys. Those of tails and dropped ladders are left out."""
        view, clock, present = self._view, self._context.clock, {}
        deadline_s = clock.elapsed_s() + _PATIENCE_S
        while keys:
            if clock.elapsed_s() > deadline_s:
                raise Refused("a band is out of reach")
            by_band: defaultdict[tuple[str, Band], list[bytes]] = defaultdict(list)
            revision, dropped = view.revision, cache(view.dropped)
            for name, key in keys:
                if ladder := view.ladders.get(name):
                    if key < ladder.end:
                        by_band[name, ladder.bands[ladder.index(key)]].append(key)
                elif not dropped(name):
                    present[name, key] = False
            asks = [
                (band, BandQuery(name, own[0], own[-1] + b"\0", scans=[(key, 1) for key in own]))
                for (name, band), own in by_band.items()
            ]
            answers, _ = await query_bands(self._context.peers, asks)
            keys = []
            for ((name, _band), own), answer in zip(by_band.items(), answers, strict=True):
                if isinstance(answer, BandResult):
                    present |= {(name, key): scan == [key] for key, scan in zip(own, answer.scans, strict=True)}
                else:
                    keys += [(name, key) for key in own]
            if keys:
                keys.sort()
                await view.changed(revision, _RETRY_S)
        return present

    def _note(self, fault: Fault) -> None:
        ladder = self._view.ladders.get(fault.table)
        band = (fault.table, ladder.index(fault.key)) if ladder and fault.kind != "store" else ("", 0)
        self._counts[band] += 1
        if self._counts[band] <= _FAULTS_MAX:
            self._audit.faults.append(fault)
        else:
            self._audit.truncated = True


def _has_any(slot: Slot, player: bytes) -> bool:
    return any(player in table for table in slot.tables.values())
