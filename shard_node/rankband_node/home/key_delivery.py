"""Delivers a home's key changes to the bands, in rounds.

A round takes all that is queued and ends when every key of it is confirmed. No key is ever in two rounds at once, so
a key's states arrive in order, and "confirmed" is one position in the journal rather than a fact about each key.
"""

import asyncio
from collections import defaultdict
from itertools import compress
from operator import not_

from rankband_core.cluster.catalog import create_ladders
from rankband_core.cluster.context import Context, retry_forever
from rankband_core.peers.band_queries import together
from rankband_core.peers.messages import Deliver, Part
from rankband_node.ranges import within
from rankband_node.state.entries import KeyStates

# A frozen range thaws with a change of the map, which ends the wait at once. This is for everything else.
_RETRY_S = 0.1


class KeyDelivery:
    def __init__(self, context: Context, incarnation: str) -> None:
        self.queue: KeyStates = defaultdict(dict)
        self.queued_position = 0
        self.confirmed_position = 0
        self.full_node = ""  # a node whose Redis has no room for this round
        self._context = context
        self._incarnation = incarnation
        self._number = 0
        self._in_round = 0
        self._round_began_s = 0.0
        self._wake = asyncio.Event()
        self._round_done = asyncio.Event()
        self._next_round_done = asyncio.Event()
        self._round_done.set()

    @property
    def unconfirmed(self) -> int:
        return self._in_round + sum(map(len, self.queue.values()))

    @property
    def lag_s(self) -> float:
        return self._context.clock.elapsed_s() - self._round_began_s if self._in_round else 0.0

    def send(self) -> None:
        """Call after adding to `queue`."""
        self._wake.set()

    async def confirmed(self) -> None:
        """Returns once every key queued so far is confirmed."""
        await (self._next_round_done if self._wake.is_set() else self._round_done).wait()

    async def room(self, keys_max: int) -> None:
        """Pushes back on whoever queues."""
        while self.unconfirmed - self._in_round >= keys_max:
            await self._round_done.wait()
            await asyncio.sleep(0)

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            self._round_done, self._next_round_done = self._next_round_done, asyncio.Event()
            self._in_round, self._round_began_s = self.unconfirmed, self._context.clock.elapsed_s()
            states, position, self.queue = self.queue, self.queued_position, defaultdict(dict)
            await self._deliver([_sorted_part(ladder, keys) for ladder, keys in states.items() if keys])
            self.confirmed_position, self._in_round, self.full_node = position, 0, ""
            self._round_done.set()

    async def _deliver(self, parts: list[Part]) -> None:
        view = self._context.view
        while parts:
            revision = view.revision
            routes, unmapped = self._route(parts)
            refusals = await together(
                self._hand_over(incarnation, routed, revision) for incarnation, routed in routes.items()
            )
            parts = [part for refused in refusals for part in refused] + unmapped
            if unmapped:
                await self._create([part.ladder for part in unmapped])
            if parts:
                await view.changed(revision, _RETRY_S)

    def _route(self, parts: list[Part]) -> tuple[dict[str, list[Part]], list[Part]]:
        """Parts by incarnation, and those whose ladder has no entry yet. A dropped ladder's keys are confirmed."""
        view = self._context.view
        routes: defaultdict[str, list[Part]] = defaultdict(list)
        unmapped = []
        for part in parts:
            ladder = view.ladders.get(part.ladder)
            if ladder is None:
                if not view.dropped(part.ladder):
                    unmapped.append(part)
            elif len(ladder.bands) == 1:
                routes[ladder.bands[0].incarnation].append(part)
            else:
                for band, end in ladder.spans():
                    present, absent = within(part.present, band.start, end), within(part.absent, band.start, end)
                    if present or absent:
                        routes[band.incarnation].append(Part(part.ladder, band.start, present, absent))
        return routes, unmapped

    async def _hand_over(self, incarnation: str, parts: list[Part], revision: int) -> list[Part]:
        """Returns what is not confirmed."""
        self._number += 1
        receipt = await self._context.peers.attempt(
            incarnation, Deliver(self._incarnation, self._number, revision, parts)
        )
        if receipt and receipt.full and incarnation in self._context.view.incarnations:
            self.full_node = self._context.view.incarnations[incarnation].node
        return receipt.refused if receipt else parts

    async def _create(self, ladders: list[str]) -> None:
        await retry_forever(lambda: create_ladders(self._context, ladders), "enter new ladders in the shard map")


def _sorted_part(ladder: str, keys: dict[bytes, bool]) -> Part:
    # Redis takes sorted keys faster, too: each finds the last one's path in its cache.
    present, absent = compress(keys, keys.values()), compress(keys, map(not_, keys.values()))
    return Part(ladder, b"", sorted(present), sorted(absent))
