"""Delivers a home's key changes to the bands, in rounds.

A round takes all that is queued. What a node refuses or is slow to confirm goes to that node's backlog, which is sent
apart until it is confirmed, so the next round can start. Later states of those keys follow them there. No key is ever
in two deliveries at once, so a key's states arrive in order.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, compress
from operator import not_

from rankband_core.cluster.catalog import create_ladders
from rankband_core.cluster.context import Context, retry_forever
from rankband_core.model.costs import STEP_COST, give_way
from rankband_core.model.writes import WriteBatch
from rankband_core.peers.band_queries import together
from rankband_core.peers.messages import Deliver, Part
from rankband_node.home.backlog import Backlog, LateRound
from rankband_node.ranges import within
from rankband_node.state.entries import KeyStates

# A frozen range thaws with a change of the map, which ends the wait at once. This is for everything else.
_RETRY_S = 0.1
# How long a round waits for a node. To give up too soon costs little, as the delivery goes on.
_PATIENCE_S = 0.05
_PATIENCE_PER_KEY_S = 50e-6


class KeyDelivery:
    def __init__(self, context: Context, incarnation: str) -> None:
        self.queue: KeyStates = defaultdict(dict)
        self.queued_position = 0
        self.full_node = ""  # a node whose Redis has no room for a backlog
        self._context = context
        self._view = context.view
        self._incarnation = incarnation
        self._number = 0
        self._in_round = 0
        self._round_began_s = 0.0
        self._sent_position = 0  # the keys of entries up to it are confirmed, or in a backlog
        self._backlogs: dict[str, Backlog] = {}  # by the incarnation that was late
        self._tasks = asyncio.TaskGroup()
        self._wake = asyncio.Event()
        self._round_done = asyncio.Event()
        self._next_round_done = asyncio.Event()
        self._round_done.set()

    def confirmed_position(self) -> int:
        """The keys of every entry up to it are confirmed."""
        return min([self._sent_position, *(late.after for late in self._late_rounds())])

    @property
    def unconfirmed(self) -> int:
        return self._in_round + _count(self.queue) + sum(late.size for late in self._late_rounds())

    @property
    def lag_s(self) -> float:
        now_s = self._context.clock.elapsed_s()
        began_s = self._round_began_s if self._in_round else now_s
        return now_s - min([began_s, *(late.began_s for late in self._late_rounds())])

    def send(self) -> None:
        """Call after adding to `queue`."""
        self._wake.set()

    async def confirmed(self, writes: WriteBatch | None = None) -> None:
        """Returns once every key queued so far is confirmed, or at least those of these writes' players."""
        await (self._next_round_done if self._wake.is_set() else self._round_done).wait()
        for late in list(self._late_rounds()) if self._backlogs else ():
            if writes is None or late.concerns(writes):
                await late.done.wait()

    async def room(self, keys_max: int) -> None:
        """Pushes back on whoever queues."""
        while _count(self.queue) >= keys_max:
            await self._round_done.wait()
            await asyncio.sleep(0)
        for rounds in [backlog.rounds for backlog in self._backlogs.values()]:
            if len(rounds) > 1 and rounds[1].size >= keys_max:
                await rounds[0].done.wait()

    async def run(self) -> None:
        async with self._tasks:
            while True:
                await self._wake.wait()
                self._wake.clear()
                self._round_done, self._next_round_done = self._next_round_done, asyncio.Event()
                self._in_round, self._round_began_s = _count(self.queue), self._context.clock.elapsed_s()
                states, position, self.queue = self.queue, self.queued_position, defaultdict(dict)
                self._follow_backlogs(states)
                # One edit can change every ladder of the cluster, and reads of the bands wait behind a delivery.
                while len(states) > STEP_COST:
                    await self._deliver(_sorted_parts(dict(states.popitem() for _ in range(STEP_COST))))
                    await give_way()
                await self._deliver(_sorted_parts(states))
                self._sent_position, self._in_round = position, 0
                self._round_done.set()

    def _late_rounds(self) -> Iterator[LateRound]:
        return chain.from_iterable([backlog.rounds for backlog in self._backlogs.values()])

    def _open_round(self, backlog: Backlog) -> LateRound:
        return backlog.open_round(self._sent_position, self._round_began_s)

    def _follow_backlogs(self, states: KeyStates) -> None:
        for backlog in self._backlogs.values():
            for ladder, keys in states.items():
                if own := backlog.take_own(ladder, keys):
                    self._open_round(backlog).add(ladder, own, self._view)

    async def _deliver(self, parts: list[Part]) -> None:
        """Afterwards each key is confirmed, or in a backlog."""
        routes, revision = await self._routes(parts)
        for incarnation, backlog in self._backlogs.items():
            if backlog.silent and incarnation in routes:
                self._open_round(backlog).add_parts(routes.pop(incarnation), self._view)
        sendings = {to: self._tasks.create_task(self._hand_over(to, own, revision)) for to, own in routes.items()}
        if sendings:
            await asyncio.wait(sendings.values(), timeout=_PATIENCE_S + _PATIENCE_PER_KEY_S * self._in_round)
        for incarnation, sending in sendings.items():
            if left := sending.result() if sending.done() else routes[incarnation]:
                if backlog_now := self._backlogs.get(incarnation):
                    sending.cancel()
                    self._open_round(backlog_now).add_parts(left, self._view)
                else:
                    (late := LateRound(self._sent_position, self._round_began_s)).add_parts(left, self._view)
                    self._backlogs[incarnation] = Backlog(late)
                    self._tasks.create_task(self._drain(incarnation, sending, revision))
                self._backlogs[incarnation].silent = left is routes[incarnation]

    async def _drain(self, incarnation: str, sending: asyncio.Task[list[Part]], revision: int) -> None:
        rounds, parts = self._backlogs[incarnation].rounds, await sending
        while rounds:
            if parts:
                await self._view.changed(revision, _RETRY_S)
            else:
                rounds.popleft().done.set()
                parts = _sorted_parts(rounds[0].states) if rounds else []
            routes, revision = await self._routes(parts)
            refusals = (
                await together(self._hand_over(to, own, revision) for to, own in routes.items()) if routes else ()
            )
            parts = list(chain.from_iterable(refusals))
        del self._backlogs[incarnation]
        if not self._backlogs:
            self.full_node = ""

    async def _routes(self, parts: list[Part]) -> tuple[dict[str, list[Part]], int]:
        """Parts by incarnation, and the revision that they are routed by. It waits only to create ladders."""
        view = self._view
        while new := [
            part.ladder for part in parts if part.ladder not in view.ladders and not view.dropped(part.ladder)
        ]:
            revision = view.revision
            await retry_forever(partial(create_ladders, self._context, new), "enter new ladders in the shard map")
            await view.changed(revision, _RETRY_S)
        routes: defaultdict[str, list[Part]] = defaultdict(list)
        for part in parts:
            ladder = view.ladders.get(part.ladder)
            if ladder is None:  # A dropped ladder's keys count as confirmed.
                continue
            if len(ladder.bands) == 1 and ladder.tail is None:
                routes[ladder.bands[0].incarnation].append(part)
                continue
            for band, end in ladder.spans():
                present, absent = within(part.present, band.start, end), within(part.absent, band.start, end)
                if present or absent:
                    routes[band.incarnation].append(Part(part.ladder, band.start, present, absent))
        return routes, view.revision

    async def _hand_over(self, incarnation: str, parts: list[Part], revision: int) -> list[Part]:
        """Returns what is not confirmed: `parts` itself if the node gave no answer."""
        self._number += 1
        receipt = await self._context.peers.attempt(
            incarnation, Deliver(self._incarnation, self._number, revision, parts)
        )
        if receipt is None:
            return parts
        if backlog := self._backlogs.get(incarnation):
            backlog.silent = False
        if receipt.full and incarnation in self._view.incarnations:
            self.full_node = self._view.incarnations[incarnation].node
        return receipt.refused


def _count(states: KeyStates) -> int:
    return sum(map(len, states.values()))


def _sorted_parts(states: dict[str, dict[bytes, bool]]) -> list[Part]:
    return [_sorted_part(ladder, keys) for ladder, keys in states.items() if keys]


def _sorted_part(ladder: str, keys: dict[bytes, bool]) -> Part:
    # Redis takes sorted keys faster, too: each finds the last one's path in its cache.
    present, absent = compress(keys, keys.values()), compress(keys, map(not_, keys.values()))
    return Part(ladder, b"", sorted(present), sorted(absent))
