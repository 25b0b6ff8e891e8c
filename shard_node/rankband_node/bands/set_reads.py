"""Turns band queries into commands on the small sets, and their replies into results.

A result takes what it needs of an index when the commands are made, so the index may change before they are answered.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import add
from typing import Any

from msgspec import Struct

from rankband_core.peers.messages import BandQuery, BandResult
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_node.bands.set_index import SetIndex, SmallSet
from rankband_node.redis_link import Command, ForEach, checked


class _Plan(Struct, gc=False):
    query: BandQuery
    size: int  # of the ladder
    # Whether the range may leave out keys at its start, and at its end. Redis is then asked where that edge is.
    cut_start: bool
    cut_end: bool
    scan_sets: list[int]  # how many each scan reads
    places: list[bytes] = []  # with those edges, sorted
    before: list[int] = []  # the keys in earlier sets, for each of those


class Reading:
    def __init__(self, indexes: Mapping[str, SetIndex], queries: Sequence[BandQuery], starts: Sequence[int]) -> None:
        """`starts` has how many keys are before each query's range. It is needed only for offsets."""
        self.commands: list[Command] = []
        # Each of these is sets, and a key for each.
        self._places: tuple[list[bytes], list[bytes]] = [], []
        self._scans: dict[int, tuple[list[bytes], list[bytes]]] = {}  # by count
        self._sizes: dict[bytes, int] = {}  # of every set that is read
        self._plans = [
            self._plan(query, index, starts[n] if query.offsets else 0)
            if (index := indexes.get(query.ladder)) and index.start < query.end
            else _Plan(query, 0, False, False, [0] * len(query.scans))
            for n, query in enumerate(queries)
        ]
        self._offsets = len(self.commands)
        for count, (names, keys) in self._scans.items():
            prefix, *words = (b"(", b"-", b"BYLEX", b"REV") if count < 0 else (b"[", b"+", b"BYLEX")
            last = (*words, b"LIMIT", b"0", b"%d" % abs(count))
            self.commands.append(ForEach(b"ZRANGE", names, keys, (), prefix, last))
        names, keys = self._places
        if keys:
            self.commands.append(ForEach(b"ZLEXCOUNT", names, keys, (b"-",), b"("))
        if self._sizes:
            self.commands.append(ForEach(b"ZCARD", list(self._sizes)))

    def _plan(self, query: BandQuery, index: SetIndex, start: int) -> _Plan:
        plan = _Plan(query, index.size, query.start > index.start, query.end < index.end, [])
        if places := sorted([query.start] * plan.cut_start + query.places + [query.end] * plan.cut_end):
            self._places[1].extend(places)
            plan.places = places
            plan.before = index.locate(places, self._places[0], self._sizes)
        for key, count in query.scans:
            names, keys = self._scans.get(count) or self._scans.setdefault(count, ([], []))
            plan.scan_sets.append(sets := index.reach(key, count, names, self._sizes))
            keys += [key] * sets
        positions = [start + offset for offset in query.offsets]
        for spot, within in map(index.spot_at, filter(index.size.__gt__, positions)):
            self.commands.append((b"ZRANGE", self._name(index[spot]), within, within))
        if query.checked and index.size and not (places or query.scans):
            self._name(index[index.spot_at(0)[0]])
        return plan

    def _name(self, one: SmallSet) -> bytes:
        """Returns a set's name, and has its size checked."""
        self._sizes[one.name] = one.size
        return one.name

    def results(self, replies: list[Any]) -> list[BandResult]:
        at = self._offsets
        at_offsets, scanned = iter(checked(replies)), {}
        for count, (names, _) in self._scans.items():
            scanned[count] = iter(replies[at : (at := at + len(names))])
        counts = iter(replies[at : (at := at + len(self._places[0]))])
        expect(replies[at:], list(self._sizes.values()))
        return [_result(plan, counts, scanned, at_offsets) for plan in self._plans]


def _result(
    plan: _Plan, counts: Iterator[int], scanned: Mapping[int, Iterator[list[bytes]]], at_offsets: Iterator[list[bytes]]
) -> BandResult:
    query, places, start, end = plan.query, list(map(add, plan.before, counts)), 0, plan.size
    if plan.places != query.places and places:
        positions = dict(zip(plan.places, places, strict=True))
        start, end = positions[query.start] if plan.cut_start else 0, positions[query.end] if plan.cut_end else end
        places = [position - start if position > start else 0 for position in map(positions.__getitem__, query.places)]
    result = BandResult(max(end - start, 0), places or [0] * len(query.places), [], [])
    for sets, (_, count) in zip(plan.scan_sets, query.scans, strict=True):
        keys: list[bytes] = []
        for _ in range(sets):
            keys += next(scanned[count])
        del keys[abs(count) :]
        while keys and (keys[-1] < query.start if count < 0 else keys[-1] >= query.end):
            keys.pop()
        result.scans.append(keys)
    for offset in query.offsets:
        [key] = next(at_offsets) if start + offset < plan.size else [b""]
        result.offsets.append(key if key < query.end else b"")
    return result


def expect(sizes: list[int], expected: list[int]) -> None:
    """Only this incarnation writes its sets, so another size means that Redis lost or gained keys behind its back."""
    if sizes != expected:
        size, right = next(pair for pair in zip(sizes, expected, strict=True) if pair[0] != pair[1])
        raise IncarnationEnded(f"its Redis holds {size} keys of a set that should have {right}")
