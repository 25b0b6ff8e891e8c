"""Carries out the moves that take keys from this life, a small step at a time, so that there is no catch-up log.

A step: freeze a range, copy it, stop answering for it, give it away in the map. Everything in a step is tied to one
revision of the ladder's entry; any change of that entry ends the step, and `Bands.notice` tidies up on both sides.
"""

import asyncio

from msgspec.structs import replace

from rankband_core.calls import Copy, Probe
from rankband_core.context import Context
from rankband_core.errors import Refused, Unreachable
from rankband_core.shardmap.entries import LADDERS, Ladder, Move
from rankband_node.bands import Bands, Freeze
from rankband_node.sorted_sets import SortedSets

STEP_KEYS = 2_000
_LADDERS_AT_ONCE = 16
_RETRY_S = 0.2


class Mover:
    def __init__(self, context: Context, life: str, bands: Bands, sets: SortedSets) -> None:
        self._context = context
        self._view = context.view
        self._life = life
        self._bands = bands
        self._sets = sets

    async def run(self) -> None:
        while True:
            await self._view.until(self._moves)
            began_s = self._context.clock.elapsed_s()
            async with asyncio.TaskGroup() as steps:
                for name in self._moves()[:_LADDERS_AT_ONCE]:
                    steps.create_task(self._step(name))
            # Resting as long as it worked lets the writes that waited through, and leaves callers half the machine.
            await asyncio.sleep(min(self._context.clock.elapsed_s() - began_s, _RETRY_S))

    def _moves(self) -> list[str]:
        return [
            name
            for name, ladder in self._view.moving.items()
            if ladder.move and ladder.serves(self._life, ladder.move.start, ladder.move.end)
        ]

    async def _step(self, name: str) -> None:
        view = self._view
        ladder, layout, revision = view.ladders.get(name), view.layout(name), view.ladder_revision(name)
        if not (ladder and layout and name in self._moves() and (move := ladder.move)):
            await view.changed(view.revision, _RETRY_S)
            return

        def current() -> bool:
            return view.ladder_revision(name) == revision

        [sounding] = await self._sets.sound([Probe(name, move.start, move.end, offsets=[STEP_KEYS])])
        if not current():
            return
        end = min(layout.cut_after(edge), move.end) if (edge := sounding.offsets[0]) else move.end
        freeze = self._bands.frozen[name] = Freeze(move.start, end)
        if await self._copy(name, revision, move, end):
            freeze.silent = True
            self._context.meters.move_steps += 1
            outcome = _after(ladder, move, end)
        else:
            # Keys may have reached the target, so only a change of the entry may thaw them. The coordinator can
            # plan the move again.
            outcome = replace(ladder, move=None)
            self._context.meters.move_steps_failed += 1
        while current():
            try:
                await view.swap({LADDERS + name: outcome})
            except Unreachable:
                await asyncio.sleep(_RETRY_S)

    async def _copy(self, name: str, revision: int, move: Move, end: bytes) -> bool:
        # One step is usually one chunk, but keys that differ only in the player cannot be cut apart.
        start, chunk_keys = move.start, 2 * STEP_KEYS
        while True:
            [sounding] = await self._sets.sound([Probe(name, start, end, scans=[(start, chunk_keys)])])
            keys = sounding.scans[0]
            try:
                await self._context.peers.call(move.life, Copy(name, revision, keys))
            except (Refused, Unreachable):
                return False
            self._context.meters.moved_keys += len(keys)
            if len(keys) < chunk_keys:
                return True
            start = keys[-1] + b"\0"


def _after(ladder: Ladder, move: Move, end: bytes) -> Ladder:
    rest = replace(move, start=end) if end < move.end else None
    return replace(ladder.given(move.start, end, move.life, move.node), move=rest)
