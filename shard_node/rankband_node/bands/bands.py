"""The bands that an incarnation holds: who may change them, and which ranges it answers for.

Every method checks and queues its commands with no `await` between, so Redis sees things in the order of the checks.
"""

from collections import defaultdict
from dataclasses import dataclass

from rankband_core.errors import Refused
from rankband_core.model.keys import END
from rankband_core.peers.messages import BandQuery, BandResults, Copy, Deliver, Part, Receipt
from rankband_core.shardmap import entries
from rankband_core.shardmap.lease import Lease
from rankband_core.shardmap.view import ShardMap
from rankband_node.bands.sorted_sets import SortedSets
from rankband_node.ranges import within


@dataclass
class Freeze:
    """A range on its way out. It takes no writes; once it may be another node's, it gives no answers either."""

    start: bytes
    end: bytes
    silent: bool = False


class Bands:
    def __init__(self, view: ShardMap, incarnation: str, lease: Lease, sets: SortedSets) -> None:
        self.frozen: dict[str, Freeze] = {}
        # By ladder and the band's start: keys read, and keys written.
        self._traffic: defaultdict[str, defaultdict[bytes, list[int]]] = defaultdict(
            lambda: defaultdict(lambda: [0, 0])
        )
        self._view = view
        self._incarnation = incarnation
        self._lease = lease
        self._sets = sets
        self._numbers: dict[str, int] = {}  # of each home's last delivery

    def notice(self, keys: list[str]) -> None:
        """On any change of a ladder's entry, keeps only the loaded bands that it shows here.

        That one rule drops what has moved out, discards a copy whose move was cancelled, and clears a loading band.
        It thaws a frozen range too: the step's compare-and-swap has either won or no longer can.
        """
        for key in keys:
            if key.startswith(entries.LADDERS):
                name = key.removeprefix(entries.LADDERS)
                ladder = self._view.ladders.get(name)
                spans = ladder.spans() if ladder else ()
                self._sets.keep_only(
                    name,
                    [
                        (band.start, end)
                        for band, end in spans
                        if band.incarnation == self._incarnation and not band.loading
                    ],
                )
                self.frozen.pop(name, None)
                self._traffic.pop(name, None)
            elif key.startswith(entries.INCARNATIONS):
                self._numbers = {
                    home: number for home, number in self._numbers.items() if home in self._view.incarnations
                }

    async def deliver(self, call: Deliver) -> Receipt:
        if call.home not in self._view.incarnations:
            raise Refused("the sender's incarnation has ended")
        if call.number <= self._numbers.get(call.home, 0):
            raise Refused("a later delivery has been made")
        self._numbers[call.home] = call.number
        taken, refused = [], []
        for part in call.parts:
            # An entry that has not changed since the part was routed still gives its keys to this incarnation.
            if not 0 < self._view.ladder_revision(part.ladder) <= call.revision:
                refused.append(part)
                continue
            if freeze := self.frozen.get(part.ladder):
                before, held, after = (_slice(part, *span) for span in _around(freeze))
                refused += [held] if held.present or held.absent else []
                part = Part(part.ladder, part.start, before.present + after.present, before.absent + after.absent)
            taken.append(part)
            self._traffic[part.ladder][part.start][1] += len(part.present) + len(part.absent)
        unfit = await self._sets.change(taken) if taken else []
        return Receipt(refused + unfit, full=bool(unfit))

    async def copy(self, call: Copy) -> None:
        if self._view.ladder_revision(call.ladder) != call.revision:
            raise Refused("that step of the move is over")
        if await self._sets.change([Part(call.ladder, b"", call.keys, [])]):
            raise Refused("its Redis is full")

    async def query(self, band_queries: list[BandQuery]) -> BandResults:
        served = list(map(self._serves, band_queries))
        asked = [band_query for band_query, serves in zip(band_queries, served, strict=True) if serves]
        for band_query in asked:
            self._traffic[band_query.ladder][band_query.start][0] += len(band_query.places) + len(band_query.scans)
        answers = iter(await self._sets.query_bands(asked) if asked else ())
        return BandResults([next(answers) if serves else None for serves in served], stale=not self._lease.holds())

    def traffic(self) -> list[tuple[str, bytes, int, int]]:
        return [
            (ladder, start, reads, writes)
            for ladder, bands in self._traffic.items()
            for start, (reads, writes) in bands.items()
        ]

    def _serves(self, band_query: BandQuery) -> bool:
        ladder, freeze = self._view.ladders.get(band_query.ladder), self.frozen.get(band_query.ladder)
        if freeze and freeze.silent and freeze.start < band_query.end and band_query.start < freeze.end:
            return False
        return ladder is not None and ladder.serves(self._incarnation, band_query.start, band_query.end)


def _around(freeze: Freeze) -> list[tuple[bytes, bytes]]:
    return [(b"", freeze.start), (freeze.start, freeze.end), (freeze.end, END)]


def _slice(part: Part, start: bytes, end: bytes) -> Part:
    return Part(part.ladder, part.start, within(part.present, start, end), within(part.absent, start, end))
