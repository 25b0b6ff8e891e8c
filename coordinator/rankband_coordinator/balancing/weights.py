"""Weighs nodes against each other, and evens them out with things that cannot be cut. Pure.

A weight is in keys: a thing's size, plus its reads and writes at an exchange rate.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T", str, int)
Loads = dict[str, float]

# A node that is busy with 50,000 operations a second weighs as much as one with a million idle keys.
_KEYS_PER_OP = 20
# Load is at most a third of all weight. Or else a node with a hot spot would hand all its keys to the others, and
# still have the hot spot.
_LOAD_TO_SIZE_MAX = 0.5
_SIZE_MIN = 30_000


class Tolerance(NamedTuple):
    """How far from the mean the nodes may be."""

    above: float
    below: float
    gap_min: float = 0  # between the fullest and the emptiest: a lesser one is always fine

    def met(self, loads: Loads) -> bool:
        fullest, emptiest, mean = max(loads.values()), min(loads.values()), mean_of(loads)
        close = fullest <= (1 + self.above) * mean and emptiest >= (1 - self.below) * mean
        return close or fullest - emptiest < self.gap_min


# Balancing starts outside the first and goes on to the second, so that one plan is not followed by another.
TRIGGER = Tolerance(0.25, 0.3, 1_000)
GOAL = Tolerance(0.05, 0.1)


class Shift(NamedTuple, Generic[T]):
    item: T
    source: str
    node: str


def mean_of(loads: Loads) -> float:
    return sum(loads.values()) / len(loads)


def emptiest(loads: Loads) -> str:
    return min(loads, key=loads.__getitem__)


def keys_per_op(size: float, ops_per_s: float) -> float:
    return min(_KEYS_PER_OP, _LOAD_TO_SIZE_MAX * max(size, _SIZE_MIN) / ops_per_s) if ops_per_s else 0


def water_level(loads: Iterable[float], amount: float) -> float:
    """How high the emptiest would stand if they shared out an amount."""
    ordered = sorted(loads)
    for count, (load, following) in enumerate(zip(ordered, [*ordered[1:], inf], strict=True), 1):
        amount += load
        if amount / count <= following:
            return amount / count
    return inf


def with_ballast(loads: Loads, rooms: Mapping[str, float], arriving: float) -> Loads:
    """Adds weight to each node that has no room for an even share, so that it looks even when it is full."""
    limits = {node: load + rooms.get(node, inf) for node, load in loads.items()}
    left, level = sum(loads.values()) + arriving, 0.0
    for place, limit in enumerate(sorted(limits.values())):
        level = left / (len(loads) - place)
        left -= min(limit, level)
    return {node: load + max(level - limits[node], 0) for node, load in loads.items()}


def deal(loads: Loads, items: Mapping[T, float], source: str) -> Iterator[Shift[T]]:
    """Gives out all that a node has, heaviest first, and adds it to the loads."""
    for item in sorted(items, key=items.__getitem__, reverse=True):
        node = emptiest(loads)
        loads[node] += items[item] or 1  # Empty things take turns too.
        yield Shift(item, source, node)


def level(loads: Loads, items: Mapping[str, Mapping[T, float]]) -> Iterator[Shift[T]]:
    """Shifts things to the emptiest node until the goal is met or no shift helps, and keeps the loads up to date."""
    mean, stocks = mean_of(loads), {}
    while not GOAL.met(loads):
        node = emptiest(loads)
        for source in sorted((source for source in loads if loads[source] > mean), key=lambda name: -loads[name]):
            if source not in stocks:
                stocks[source] = sorted((weight, item) for item, weight in items[source].items() if weight)
            stock, gap = stocks[source], loads[source] - loads[node]
            wanted = min(loads[source] - mean, mean - loads[node])
            at = max(bisect_right(stock, wanted, key=lambda pair: pair[0]) - 1, 0)
            # Something as heavy as the gap would only trade the two nodes' places.
            if stock and stock[at][0] < 0.9 * gap:
                weight, item = stock.pop(at)
                loads[source] -= weight
                loads[node] += weight
                yield Shift(item, source, node)
                break
        else:
            return
