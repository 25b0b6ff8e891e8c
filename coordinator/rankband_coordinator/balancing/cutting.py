"""Decides where to cut one ladder. Pure.

A ladder is laid out afresh with at most one band on each node, so its bands never multiply. Of the orders that the
nodes could come in, it takes the one that moves least.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rankband_coordinator.balancing.plans import LadderLayout, MoveKeys, Why
from rankband_coordinator.balancing.weights import GOAL, Loads, emptiest, water_level
from rankband_core.limits import EXACT_TOP
from rankband_core.model.keys import END

# The top band is cut with some to spare, so that a few deletions do not call for a move.
TOP_KEYS = EXACT_TOP + 200
BAND_KEYS_MIN = 1_000
CUTTABLE_KEYS = TOP_KEYS + BAND_KEYS_MIN
_CUTS_PER_NODE = 64
_MARGIN = 0.002
# A node that lacks less than this share of the mean is not worth a band.
_QUOTA_MIN = 0.03


class Span(NamedTuple):
    """From one of a ruler's marks to another."""

    first: int
    stop: int
    node: str


class Ruler:
    """A ladder's marks, which are its cuts and the places where it could be cut, and the weight before each."""

    def __init__(self, shape: LadderLayout, nodes: int, keys_per_op: float) -> None:
        self._name = shape.name
        self._cuts: list[bytes] = []
        self._keys: list[float] = []
        self._weights: list[float] = []
        self.spans: list[Span] = []
        total, keys, weight = sum(band.keys for band in shape.bands), 0.0, 0.0
        for band in shape.bands:
            marks = [(band.start, 0.0)]
            if band.keys and total >= CUTTABLE_KEYS:
                count = 1 + int(_CUTS_PER_NODE * nodes * band.keys / total)
                shares = [(TOP_KEYS + 10 - keys) / band.keys, *(n / count for n in range(count))]
                # A cut right beside one that is there would call for a move and gain nothing.
                margin = _MARGIN * (keys + band.keys) / band.keys
                marks += [
                    (cut, share)
                    for cut, share in shape.cuts(band.start, band.end, shares)
                    if band.start < cut < band.end and (margin if keys else 0) < share < 1 - margin
                ]
            self.spans.append(Span(len(self._cuts), len(self._cuts) + len(marks), band.node))
            # Nothing is known of the load within a band, so it is taken to be even.
            band_weight = band.keys + keys_per_op * band.ops_per_s
            for cut, share in marks:
                self._mark(cut, keys + share * band.keys, weight + share * band_weight)
            keys, weight = keys + band.keys, weight + band_weight
        self._mark(END, keys, weight)

    def weight(self, span: Span) -> float:
        return self._weights[span.stop] - self._weights[span.first]

    def added(self, loads: Loads, spans: Sequence[Span], sign: int = 1) -> Loads:
        loads = dict(loads)
        for span in spans:
            loads[span.node] += sign * self.weight(span)
        return loads

    def moved(self, spans: Sequence[Span]) -> float:
        return sum(self.weight(span) for _, span in self._changes(spans))

    def moves(self, spans: Sequence[Span], why: Why) -> Iterator[MoveKeys]:
        for source, (first, stop, node) in self._changes(spans):
            keys = round(self._keys[stop] - self._keys[first])
            yield MoveKeys(self._name, self._cuts[first], self._cuts[stop], source, node, keys, why)

    def spread(self, spans: Sequence[Span], others: Loads) -> list[Span]:
        """Lays out neighbouring spans afresh, so as to fill up the nodes, which weigh `others` without them."""
        whole = Span(spans[0].first, spans[-1].stop, emptiest(others))
        nodes = sorted(others, key=others.__getitem__)
        while True:
            level = water_level(map(others.__getitem__, nodes), self.weight(whole))
            if len(nodes) == 1 or level - others[nodes[-1]] > max(_QUOTA_MIN * level, BAND_KEYS_MIN):
                break
            nodes.pop()
        if len(nodes) == 1:
            return [whole]
        quotas = {node: level - others[node] for node in nodes}
        # Each node that stays keeps the place of its heaviest band.
        heaviest = {span.node: span for span in sorted(spans, key=self.weight) if span.node in quotas}
        stayers = [span.node for span in sorted(heaviest.values())]
        newcomers = [node for node in quotas if node not in heaviest]
        orders = [
            stayers[:at] + newcomers + stayers[at:]
            for at in range(len(stayers), -1 if newcomers else len(stayers) - 1, -1)
        ]
        # The top cannot be cut, so it may fit only the node that has most room.
        orders.append(nodes)

        def cost(laid: list[Span]) -> tuple[float, float]:
            loads = self.added(others, laid)
            return max(*(loads[span.node] for span in laid), (1 + GOAL.above) * level), self.moved(laid)

        return min((self._lay(whole, {node: quotas[node] for node in order}) for order in orders), key=cost)

    def _mark(self, cut: bytes, keys: float, weight: float) -> None:
        self._cuts.append(cut)
        self._keys.append(keys)
        self._weights.append(weight)

    def _lay(self, whole: Span, quotas: Loads) -> list[Span]:
        keys, weights, at, spans = self._keys, self._weights, whole.first, []
        highest = min(bisect_right(keys, keys[whole.stop] - BAND_KEYS_MIN), whole.stop)
        left = sum(quotas.values())
        for number, (node, quota) in enumerate(quotas.items(), 1):
            stop = whole.stop
            if number < len(quotas):
                target = weights[at] + (weights[stop] - weights[at]) * quota / left
                lowest = bisect_left(keys, max(TOP_KEYS, keys[at] + BAND_KEYS_MIN))
                near = bisect_left(weights, target, lowest, max(lowest, highest))
                choices = [at, stop, *(mark for mark in (near - 1, near) if lowest <= mark < highest)]
                stop = min([(abs(weights[mark] - target), mark) for mark in choices])[1]
            if stop > at:
                spans.append(Span(at, stop, node))
            at, left = stop, left - quota
        return spans

    def _changes(self, spans: Sequence[Span]) -> Iterator[tuple[str, Span]]:
        """Each part of these spans that is on another node now, with that node."""
        for new in spans:
            for old in self.spans:
                if old.node != new.node and old.first < new.stop and new.first < old.stop:
                    yield old.node, Span(max(old.first, new.first), min(old.stop, new.stop), new.node)


def untidy(shape: LadderLayout, nodes: int) -> Why | None:
    """What is wrong with the bands below a ladder's pins, if anything is."""
    pinned = pinned_bands(shape)
    free = shape.bands[pinned:]
    if len(free) > 1 and sum(band.keys for band in shape.bands[: pinned + 1]) < EXACT_TOP:
        return Why.TOP
    return Why.MERGE if len(free) > nodes + 1 else None


def pinned_bands(shape: LadderLayout) -> int:
    """How many of the first bands belong to pins."""
    return sum(band.start < shape.pins[-1].cut for band in shape.bands) if shape.pins else 0
