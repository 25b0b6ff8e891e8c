"""Carries out the moves that take keys from this incarnation, a small step at a time, so that there is no catch-up log.

A step: freeze a range, copy it, stop answering for it, give it away in the map. Everything in a step is tied to one
revision of the ladder's entry; any change of that entry ends the step, and `Bands.notice` tidies up on both sides.
"""

import asyncio
from typing import NamedTuple

from msgspec.structs import replace

from rankband_core.cluster.context import Context
from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.messages import BandQuery, Copy
from rankband_core.shardmap.entries import LADDERS, Ladder, Move
from rankband_core.shardmap.registry import SWAP_KEYS_MAX
from rankband_node.bands.bands import Bands, Freeze
from rankband_node.bands.sorted_sets import SortedSets

STEP_KEYS = 2_000
_FULL_STEPS_AT_ONCE = 8
_RETRY_S = 0.2


class _Step(NamedTuple):
    name: str
    revision: int
    outcome: Ladder
    given_away: Freeze | None


class Mover:
    def __init__(self, context: Context, incarnation: str, bands: Bands, sets: SortedSets) -> None:
        self._context = context
        self._view = context.view
        self._incarnation = incarnation
        self._bands = bands
        self._sets = sets

    async def run(self) -> None:
        view = self._view
        while True:
            await view.until(self._moves)
            began_s = self._context.clock.elapsed_s()
            async with asyncio.TaskGroup() as tasks:
                copies = [tasks.create_task(self._begin(name)) for name in self._moves()]
            await self._finish([step for copy in copies if (step := copy.result())])
            # Resting as long as it worked lets the writes that waited through, and leaves callers half the machine.
            await asyncio.sleep(min(self._context.clock.elapsed_s() - began_s, _RETRY_S))

    def _moves(self) -> list[str]:
        """The ladders to take a step in: a few large ones or many small, as all share one change of the map."""
        names, keys = [], 0
        for name in filter(self._is_leaving, self._view.moving):
            names.append(name)
            keys += min(self._sets.sizes.get(name, 0), STEP_KEYS)
            if len(names) == SWAP_KEYS_MAX or keys >= _FULL_STEPS_AT_ONCE * STEP_KEYS:
                break
        return names

    def _is_leaving(self, name: str) -> bool:
        ladder = self._view.moving.get(name)
        if ladder is None or ladder.move is None or self._view.dropped(name):
            return False
        return ladder.serves(self._incarnation, ladder.move.start, ladder.move.end)

    async def _begin(self, name: str) -> _Step | None:
        """Freezes a range and copies it."""
        view, meters = self._view, self._context.meters
        if not self._is_leaving(name):
            return None
        ladder, layout, revision = view.ladders[name], view.layout(name), view.ladder_revision(name)
        move = ladder.move
        assert layout and move
        [band_result] = await self._sets.query_bands([BandQuery(name, move.start, move.end, offsets=[STEP_KEYS])])
        if view.ladder_revision(name) != revision:
            return None
        end = min(layout.cut_after(edge), move.end) if (edge := band_result.offsets[0]) else move.end
        freeze = self._bands.frozen[name] = Freeze(move.start, end)
        if await self._copy(name, revision, move, end):
            meters.move_steps += 1
            return _Step(name, revision, _after(ladder, move, end), freeze)
        # Keys may have reached the target, so only a change of the entry may thaw them. The coordinator can plan the
        # move again.
        meters.move_steps_failed += 1
        return _Step(name, revision, replace(ladder, move=None), None)

    async def _finish(self, steps: list[_Step]) -> None:
        view = self._view
        for step in steps:
            if freeze := step.given_away:
                freeze.silent = True
        while steps := [step for step in steps if view.ladder_revision(step.name) == step.revision]:
            try:
                await view.swap_each({LADDERS + step.name: step.outcome for step in steps})
            except Unreachable:
                await asyncio.sleep(_RETRY_S)

    async def _copy(self, name: str, revision: int, move: Move, end: bytes) -> bool:
        # One step is usually one chunk, but keys that differ only in the player cannot be cut apart.
        start, chunk_keys = move.start, 2 * STEP_KEYS
        while True:
            [band_result] = await self._sets.query_bands([BandQuery(name, start, end, scans=[(start, chunk_keys)])])
            keys = band_result.scans[0]
            try:
                await self._context.peers.call(move.incarnation, Copy(name, revision, keys))
            except (Refused, Unreachable):
                return False
            self._context.meters.moved_keys += len(keys)
            if len(keys) < chunk_keys:
                return True
            start = keys[-1] + b"\0"


def _after(ladder: Ladder, move: Move, end: bytes) -> Ladder:
    rest = replace(move, start=end) if end < move.end else None
    return replace(ladder.given(move.start, end, move.incarnation, move.node), move=rest)
