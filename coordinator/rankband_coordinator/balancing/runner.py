"""Carries out a plan, by asking the nodes through the shard map. Each turn goes by the map as it is then."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import islice

from msgspec.structs import replace

from rankband_coordinator.balancing.plans import MoveKeys, MoveSlots, Plan, elsewhere, title
from rankband_core.cluster.context import Context
from rankband_core.peers.band_queries import query_bands
from rankband_core.peers.messages import BandQuery, BandResult
from rankband_core.peers.supervision import AskReport
from rankband_core.shardmap.entries import LADDERS, SLOTS_KEY, Ladder, Move

_LADDERS_AT_ONCE = 64
# A slot's players wait while it moves, and two slots hold under 1% of them.
_SLOTS_AT_ONCE = 2
_ATTEMPTS_MAX = 3
_POLL_S = 0.2
_REST_PER_LADDER_S = 0.001
_SLOT_POLL_S = 0.02
_SLOT_WAIT_S = 60


class Stopped(Exception):
    """A plan no longer fits the cluster."""


class Stuck(Exception):
    """A step does not get done."""


class Runner:
    def __init__(self, context: Context, outdated: Callable[[], object]) -> None:
        self._context = context
        self._view = context.view
        self._outdated = outdated

    async def carry_out(self, plan: Plan) -> None:
        await self._move_keys(plan.keys)
        for step in plan.slots:
            for at in range(0, len(step.slots), _SLOTS_AT_ONCE):
                await self._move_slots(step, step.slots[at : at + _SLOTS_AT_ONCE])

    async def _move_keys(self, steps: list[MoveKeys]) -> None:
        view = self._view
        pending: defaultdict[str, deque[MoveKeys]] = defaultdict(deque)
        for step in steps:
            pending[step.ladder].append(step)
        attempts: Counter[tuple[str, Move | None]] = Counter()
        try:
            while pending:
                revision, changes = view.revision, {}
                active = list(islice(pending, _LADDERS_AT_ONCE))
                for name in active:
                    if ladder := self._advance(name, pending[name]):
                        changes[name] = ladder
                    elif not pending[name]:
                        del pending[name]
                if len(pending) > _LADDERS_AT_ONCE and 2 * len(changes) < _LADDERS_AT_ONCE and view.moving:
                    changes = {}  # The nodes have enough to do, so these can wait to share one swap with more.
                for name, ladder in changes.items():
                    # A node gives a move up when the other end does not take its keys.
                    if attempts[name, ladder.move] >= _ATTEMPTS_MAX:
                        node = pending[name][0].node
                        raise Stuck(
                            f"{node} does not take keys of {title(view, name)}: it is down, or its Redis is full"
                        )
                if changes and await view.swap({LADDERS + name: ladder for name, ladder in changes.items()}):
                    attempts.update((name, ladder.move) for name, ladder in changes.items())
                elif all(name in pending for name in active):
                    await view.changed(revision, _POLL_S)
                    # Every step of every move changes the map, and a look at all of them after each would add up.
                    await asyncio.sleep(_REST_PER_LADDER_S * (len(active) - 1))
        except (Stopped, Stuck):
            await self._cancel(pending)
            raise

    def _advance(self, name: str, steps: deque[MoveKeys]) -> Ladder | None:
        """Drops the steps that are done, and gives the ladder's entry with its next move if it needs one."""
        view = self._view
        ladder = None if view.dropped(name) else view.ladders.get(name)
        while steps and (ladder is None or not any(steps[0].left(ladder))):
            steps.popleft()
        if ladder is None or not steps:
            return None
        incarnation = view.incarnation_of.get(steps[0].node)
        if self._outdated() or incarnation is None or ladder.loading or ladder.outlives(view.incarnations):
            raise Stopped
        _, start, end = next(steps[0].left(ladder))
        move = Move(start, end, incarnation.id, incarnation.node)
        return None if ladder.move == move else replace(ladder, move=move)

    async def _cancel(self, names: Iterable[str]) -> None:
        view = self._view
        while moving := [name for name in names if name in view.moving]:
            await view.swap_each({LADDERS + name: replace(view.ladders[name], move=None) for name in moving})

    async def _move_slots(self, step: MoveSlots, slots: tuple[int, ...]) -> None:
        view, clock = self._view, self._context.clock
        deadline_s = clock.elapsed_s() + _SLOT_WAIT_S
        while True:
            next_home, assignments = view.incarnation_of.get(step.node), list(view.slots)
            if next_home is None or self._outdated():
                raise Stopped
            if clock.elapsed_s() > deadline_s:
                raise Stuck(f"slots of {step.source} have not reached {step.node} in {_SLOT_WAIT_S} s")
            if staying := [
                slot for slot in slots if assignments[slot].node == step.source and not assignments[slot].next_home
            ]:
                for slot in staying:
                    assignments[slot] = replace(assignments[slot], next_home=next_home.id)
                await view.swap({SLOTS_KEY: assignments})
                continue
            if not any(assignments[slot].next_home for slot in slots):
                report = await self._context.peers.attempt(next_home.id, AskReport())
                if report and all(
                    slot in report.serving or slot in report.damaged
                    for slot in slots
                    if assignments[slot].incarnation == next_home.id
                ):
                    return
            await asyncio.sleep(_SLOT_POLL_S)


async def keys_left(context: Context, ranges: Iterable[tuple[str, bytes, bytes, str]]) -> int:
    """How many keys of these ranges are not yet on their nodes. Each is a ladder, a start, an end and a node."""
    view, ranges = context.view, list(ranges)
    for _ in range(_ATTEMPTS_MAX):
        revision = view.revision
        asks = [
            (band, BandQuery(name, first, stop))
            for name, start, end, node in ranges
            if (ladder := view.ladders.get(name))
            for band, first, stop in elsewhere(ladder, start, end, node)
        ]
        answers, _ = await query_bands(context.peers, asks)
        counts = [answer.count for answer in answers if isinstance(answer, BandResult)]
        if len(counts) == len(answers):
            break
        await view.changed(revision, _POLL_S)
    return sum(counts)
