"""Keeps a sorted copy of each tiered ladder, renews those that are out of date, and answers from them."""

import asyncio
from typing import NamedTuple

from rankband_core.cluster.context import Context
from rankband_core.errors import Refused
from rankband_core.model.costs import give_way
from rankband_core.model.keys import Layout
from rankband_core.model.names import period_of
from rankband_core.peers.messages import CopyQuery, CopyResult, QueryCopies
from rankband_node.aside import REST_FOR_WORK, LowPriority, Priority
from rankband_node.home.home import Home
from rankband_node.state.slot import Slot
from rankband_node.tails.sorted_copy import SortedCopy

_TURN_S = 0.2
_LADDERS_A_TURN = 200


class _Kept(NamedTuple):
    copy: SortedCopy
    made_s: float
    changes_before: int


class _Renewal(NamedTuple):
    ladder: str
    epochs: list[int | None]  # of the slots that it began with
    task: asyncio.Task[None]


class Copies:
    def __init__(self, context: Context, home: Home) -> None:
        self._view = context.view
        self._clock = context.clock
        self._home = home
        self._changes = home.writer.key_changes
        self._kept: dict[str, _Kept] = {}  # the oldest first
        self._background: _Renewal | None = None
        self._rested_s = 0.0

    async def run(self) -> None:
        view = self._view
        async with asyncio.TaskGroup() as tasks:
            while True:
                await view.until(lambda: view.tiered or self._kept)
                for n, name in enumerate(dict.fromkeys([*self._kept, *view.tiered]), 1):
                    if not await self._visit(name, tasks) and not n % _LADDERS_A_TURN:
                        await asyncio.sleep(_TURN_S)
                await asyncio.sleep(_TURN_S)

    async def _visit(self, name: str, tasks: asyncio.TaskGroup) -> bool:
        """Returns whether it began a renewal. One in the background can take minutes, so no urgent one waits for it."""
        layout = self._view.layout(name) if name in self._view.tiered else None
        priority = self._due(name) if layout else None
        is_urgent = priority and not isinstance(priority, LowPriority)
        if (running := self._background) and (
            running.task.done()
            or (running.ladder == name and (not layout or is_urgent or running.epochs != self._epochs()))
        ):
            running.task.cancel()
            self._background = None
        if not layout:
            self._kept.pop(name, None)
            self._changes.pop(name, None)
        elif priority and is_urgent:
            await self._renew(name, layout, priority)
            await asyncio.sleep(0)
            return True
        elif priority and not self._background:
            self._background = _Renewal(name, self._epochs(), tasks.create_task(self._renew(name, layout, priority)))
            await asyncio.wait([self._background.task], timeout=_TURN_S)
            return True
        return False

    async def _renew(self, name: str, layout: Layout, priority: Priority) -> None:
        began_s, before = self._clock.elapsed_s(), self._changes.setdefault(name, 0)
        copy = await SortedCopy(name, layout, self._home.slots).fill(priority)
        self._kept.pop(name, None)
        self._kept[name] = _Kept(copy, began_s, before)
        # Renewing takes a tenth of the time, however large the ladders are. They grow older instead.
        # Short rests are saved up, so that many small ladders are renewed in one turn.
        worked_s = self._clock.elapsed_s() - began_s - priority.waited_s
        self._rested_s = max(self._rested_s, began_s - _TURN_S) + (1 + REST_FOR_WORK) * worked_s

    def _epochs(self) -> list[int | None]:
        return [slot.epoch if slot else None for slot in self._home.slots]

    async def answer(self, call: QueryCopies) -> list[CopyResult]:
        """Each ladder takes a look at every slot, so this goes a few ladders at a time."""
        home = self._home
        results: list[CopyResult] = []
        for at in range(0, len(call.queries), _LADDERS_A_TURN):
            if at:
                await give_way()
            slots = list(filter(None, map(home.slots.__getitem__, call.slots)))
            unserved = [number for number in call.slots if not home.slots[number]]
            moving = [home.transit.sizes(number) for number in unserved if number not in home.damaged]
            if unserved and (not call.partial or None in moving):
                raise Refused("a slot is not served here")
            for query in call.queries[at : at + _LADDERS_A_TURN]:
                in_transit = sum([sizes.get(query.ladder, 0) for sizes in moving if sizes])
                results.append(result := self._answer(query, slots, in_transit, call.partial))
                result.partial = len(moving) < len(unserved)
        return results

    def _answer(self, query: CopyQuery, slots: list[Slot], in_transit: int, lenient: bool) -> CopyResult:
        """If `lenient`, the copy may lack any slots that were handed over, as they only widen the bounds."""
        result = CopyResult(in_transit + sum([len(slot.held(query.ladder)) for slot in slots]))
        if not (kept := self._kept.get(query.ladder)):
            return result
        copy, assignments = kept.copy, self._view.slots if lenient else ()
        spare, missing = copy.strays(slots)
        lacking = sum([len(slot.held(query.ladder)) for slot in missing])
        unexcused = [slot for slot in missing if not (assignments and assignments[slot.number].handed_over)]
        if not lacking or len(unexcused) <= len(slots) - len(missing):
            result.changes = spare + lacking + in_transit + self._changes[query.ladder] - kept.changes_before
            result.age_s = self._clock.elapsed_s() - kept.made_s if result.changes else 0
            result.size, result.right_size = len(copy), len(copy) - spare + lacking + in_transit
            result.places, result.scans = copy.places(query.places), copy.scans(query.scans)
        return result

    def _due(self, name: str) -> Priority | None:
        """How urgently the copy must be renewed, if at all."""
        if self._home.is_moving_slots:  # A copy would be of the wrong slots at once.
            return None
        if not (kept := self._kept.get(name)):
            return Priority()
        spare, missing = kept.copy.strays(slots := self._home.serving)
        if 2 * len(missing) > len(slots):
            return Priority()
        strays = spare + sum([len(slot.held(name)) for slot in missing])
        if not strays and self._changes[name] == kept.changes_before:
            # Or the first change after a quiet hour would make it an hour old.
            self._kept[name] = kept._replace(made_s=self._clock.elapsed_s())
            return None
        if period_of(name) in self._view.periods:  # A closing period is copied out of these.
            return Priority()
        # One slot that came or went widens the bounds by all its players.
        return LowPriority() if strays or self._clock.elapsed_s() >= self._rested_s else None
