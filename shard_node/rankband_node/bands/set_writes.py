"""Changes the small sets, and keeps their indexes true: adds and removes keys, trims ranges, splits and merges sets.

Each of these is a generator that yields commands and is sent their replies. Only one may run at a time.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from itertools import accumulate, chain, compress, count, islice, pairwise, starmap
from operator import ne
from typing import Any, TypeVar

from hiredis import ReplyError
from msgspec import Struct

from rankband_core.model.keys import END, SLOTS
from rankband_core.peers.messages import Part
from rankband_core.shardmap.entries import Ladder
from rankband_node.bands.set_index import Page, SetIndex, SmallSet, even_spans
from rankband_node.bands.set_reads import expect
from rankband_node.ranges import REFILL_SLOTS, within
from rankband_node.redis_link import Command, ForEach, Link, checked

T = TypeVar("T")
Exchange = Generator[list[Command], list[Any], T]

# By default Redis packs a set of up to 128 keys of up to 64 bytes. A set that has once been larger stays a skip list.
_PACKED_KEYS_MAX = 128
# This leaves room for a batch's keys before the split. Smaller sets are hardly quicker, and each costs 300 bytes.
_SET_KEYS_MAX = 88
_SET_KEYS_NEW = 64  # at most, after a split or a merge
_SET_KEYS_MIN = 20
_UNLINKED_AT_ONCE = 500


class _Step(Struct, gc=False):
    """The removals or the additions of one delivery, with a command for each set."""

    adds: bool
    unfit: list[Part]  # of the delivery
    names: list[bytes] = []
    counts: list[int] = []  # how many of the keys each of those sets takes
    keys: list[bytes] = []
    parts: list[Part] = []  # those that have such keys
    ends: list[int] = []  # where each part's end in `names`


class SetWriter:
    def __init__(self, link: Link, prefix: bytes, loading: Mapping[str, Ladder]) -> None:
        self.indexes: dict[str, SetIndex] = {}
        self.sizes: dict[str, int] = {}  # of the ladders
        # Sets that `resize` must look at, each by a key in its range. True if its size must be checked in any case.
        self.due: dict[tuple[SetIndex, bytes], bool] = {}
        self._link = link
        self._loading = loading
        self._names = (b"%b%010x" % (prefix, number) for number in count())
        self._discarded: deque[Page] = deque()
        self._unlinking = False

    def change(self, deliveries: Sequence[Sequence[Part]]) -> Exchange[list[list[Part]]]:
        """Returns, for each delivery, the parts that Redis had no memory for."""
        unfit: list[list[Part]] = []
        steps: list[_Step] = []
        commands: list[Command] = []
        for part in chain.from_iterable(deliveries):
            if len(part.present) > _PACKED_KEYS_MAX:
                yield from self._make_room(part)
        for parts in deliveries:
            unfit.append([])
            for adds, verb, each in (False, b"ZREM", ()), (True, b"ZADD", (b"0",)):
                self._take(parts, step := _Step(adds, unfit[-1]))
                if step.keys:
                    steps.append(step)
                    commands.append(ForEach(verb, step.names, step.keys, each, counts=step.counts))
        if steps:
            # One size is enough to show a flush. Asking for all would cost Redis a fifth more.
            last, at = steps[-1], 0
            replies = yield [*commands, (b"ZCARD", last.names[-1])]
            for step in steps:
                self._correct(step, replies[at : (at := at + len(step.names))])
            for step in steps:
                self.sizes.update([(part.ladder, self.indexes[part.ladder].size) for part in step.parts])
            index = self.indexes[last.parts[-1].ladder]
            expect(checked(replies[at:]), [index[index.spot(last.keys[-1])].size])
        return unfit

    def _index(self, ladder: str) -> SetIndex:
        return self.indexes.get(ladder) or self.indexes.setdefault(ladder, SetIndex(next(self._names)))

    def _make_room(self, part: Part) -> Exchange[None]:
        """Cuts the sets that these keys would unpack. A refill's are a sample, so it leaves room for the rest."""
        index, keys = self._index(part.ladder), part.present
        is_refill = (ladder := self._loading.get(part.ladder)) and ladder.bands[ladder.index(keys[0])].loading
        each = -(-_SET_KEYS_NEW * (REFILL_SLOTS if is_refill else SLOTS) // SLOTS)
        for at in range(0, len(keys) - _PACKED_KEYS_MAX, _PACKED_KEYS_MAX // 2):
            if (spot := index.spot(keys[at])) == index.spot(keys[at + _PACKED_KEYS_MAX]):
                after = index.beside(spot, 1)
                run = within(keys, index[spot].first, index[after].first if after else END)
                starts = [start for start, _ in even_spans(len(run), each)[1:]]
                if not (yield from self._cut(index, index[spot], [_between(*run[n - 1 : n + 1]) for n in starts])):
                    return

    def _cut(self, index: SetIndex, one: SmallSet, cuts: list[bytes]) -> Exchange[bool]:
        """Begins a new set at each of these keys. Returns False, with nothing changed, if Redis is full."""
        *starts, size = checked((yield [(b"ZLEXCOUNT", one.name, b"-", b"(" + cut) for cut in [*cuts, END]]))
        expect([size], [one.size])
        spans = {next(self._names): range(*ends) for ends in pairwise([*starts, size])}
        # By rank, because Redis 7.2 may store a range of keys as a skip list.
        if copies := [(b"ZRANGESTORE", name, one.name, span[0], span[-1]) for name, span in spans.items() if span]:
            if any(map(_is_full, copied := (yield list(copies)))):
                checked((yield [(b"UNLINK", *spans)]))
                return False
            removed = yield [(b"ZREMRANGEBYRANK", one.name, starts[0], -1)]
            expect([sum(checked(copied)), *checked(removed)], [size - starts[0]] * 2)
        sets = map(SmallSet, cuts, spans, map(len, spans.values()))
        index.split(index.spot(one.first), [SmallSet(one.first, one.name, starts[0]), *sets])
        return True

    def _take(self, parts: Sequence[Part], step: _Step) -> None:
        """Counts each key as if its command will change its set."""
        adds, (sign, least) = step.adds, (1, 0) if step.adds else (-1, _SET_KEYS_MIN)
        for part in parts:
            if keys := part.present if adds else part.absent:
                index = self._index(part.ladder)
                for first in index.take(keys, sign, step.names, step.counts, least, _SET_KEYS_MAX):
                    self.due.setdefault((index, first), False)
                step.keys += keys
                step.parts.append(part)
                step.ends.append(len(step.names))
                if adds and (keys[0] < index.start or keys[-1] >= index.end):
                    index.start, index.end = min(index.start, keys[0]), max(index.end, keys[-1] + b"\0")

    def _correct(self, step: _Step, replies: list[Any]) -> None:
        """Takes back the keys that changed nothing, and has their sets checked.

        A key that was not there to remove has usually been delivered twice, but its set may have been lost.
        """
        if replies == step.counts:
            return
        starts = list(accumulate(step.counts, initial=0))
        for n in compress(count(), map(ne, replies, step.counts)):
            part, is_full = step.parts[bisect_right(step.ends, n)], step.adds and _is_full(replies[n])
            index, unchanged = self.indexes[part.ladder], step.counts[n] - (0 if is_full else checked([replies[n]])[0])
            index.grow(spot := index.spot(step.keys[starts[n]]), -unchanged if step.adds else unchanged)
            self.due[index, index[spot].first] = True
            if is_full and (not step.unfit or step.unfit[-1] is not part):
                step.unfit.append(part)

    def trim(self, ladder: str, ranges: Sequence[tuple[bytes, bytes]]) -> Exchange[None]:
        """Removes every key outside these ranges, which are in order."""
        if not (index := self.indexes.get(ladder)):
            return
        if not ranges:
            self.sizes.pop(ladder, None)
            self._discard(self.indexes.pop(ladder).pages)
            return
        edges = [b"", *(edge for span in ranges for edge in span), END]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if max(start, index.start) < min(end, index.end):
                yield from self._clear(index, start, end)
        index.start, index.end = max(index.start, edges[1]), min(index.end, edges[-2])
        self.sizes[ladder] = index.size

    def _clear(self, index: SetIndex, start: bytes, end: bytes) -> Exchange[None]:
        """Only the sets at the two edges are cut. Those between them are discarded whole."""
        first, last = index.spot(start), index.spot(end)
        if first != last and (before_last := index.beside(last, -1)):
            self._discard(index.remove_after(first, before_last))
        for spot in dict.fromkeys([index.spot(start), index.spot(end)]):
            one = index[spot]
            removed, size = checked(
                (yield [(b"ZREMRANGEBYLEX", one.name, b"[" + start, b"(" + end), (b"ZCARD", one.name)])
            )
            expect([size], [one.size - removed])
            index.grow(spot, -removed)
            self.due[index, one.first] = False

    def resize(self) -> Exchange[None]:
        """Checks, splits or merges the sets that are due. Merging may make more of them due."""
        due, self.due = self.due, {}
        taken: set[bytes] = set()  # the names of the sets that are being split or merged
        sizes: dict[bytes, int] = {}
        exchanges = []
        for (index, key), doubtful in due.items():
            one = index[index.spot(key)]
            if doubtful:
                sizes[one.name] = one.size
            if one.size > _SET_KEYS_MAX:
                exchanges.append(self._split(index, one))
            elif one.size < _SET_KEYS_MIN and one.name not in taken and (pair := _pair(index, one, taken)):
                taken.update(half.name for half in pair)
                exchanges.append(self._merge(index, *pair))
        each = list(map(next, exchanges))
        commands: list[Command] = [ForEach(b"ZCARD", list(sizes))] if sizes else []
        replies = iter((yield commands + [command for own in each for command in own]))
        expect(checked(list(islice(replies, len(sizes)))), list(sizes.values()))
        # Later commands are sent after these, so nothing need wait for them.
        pairs = zip(exchanges, each, strict=True)
        if last := [command for exchange, own in pairs for command in exchange.send(list(islice(replies, len(own))))]:
            self._link.send(last, checked)

    def _split(self, index: SetIndex, one: SmallSet) -> Exchange[None]:
        """Yields commands that copy the keys, and then those that remove what is left over. A full Redis loses none."""
        spans = even_spans(one.size, _SET_KEYS_NEW)
        kept = one.size <= _PACKED_KEYS_MAX  # If so, the first part stays where it is.
        copies = {next(self._names): span for span in spans[kept:]}
        replies = yield [
            (b"ZCARD", one.name),
            *[(b"ZRANGE", one.name, start - 1, start) for start, _ in spans[1:]],
            *[(b"ZRANGESTORE", name, one.name, start, stop - 1) for name, (start, stop) in copies.items()],
        ]
        size, *neighbours = checked(replies[: len(spans)])
        expect([size], [one.size])
        if any(map(_is_full, copied := replies[len(spans) :])):
            yield [(b"UNLINK", *copies)]
            return
        sizes = [stop - start for start, stop in spans]
        expect(checked(copied), sizes[kept:])
        firsts = [one.first, *starmap(_between, neighbours)]
        index.split(index.spot(one.first), list(map(SmallSet, firsts, [one.name] * kept + [*copies], sizes)))
        yield [(b"ZREMRANGEBYRANK", one.name, sizes[0], -1) if kept else (b"UNLINK", one.name)]

    def _merge(self, index: SetIndex, left: SmallSet, right: SmallSet) -> Exchange[None]:
        """Yields twice, as `_split` does."""
        [size] = yield [(b"ZUNIONSTORE", left.name, b"2", left.name, right.name)]
        if _is_full(size):
            yield []
            return
        expect(checked([size]), [left.size + right.size])
        index.join(index.spot(left.first), index.spot(right.first))
        self.due[index, left.first] = False
        yield [(b"UNLINK", right.name)]

    def _discard(self, pages: list[Page]) -> None:
        self._discarded += pages
        if not self._unlinking:
            self._unlink([])

    def _unlink(self, replies: list[Any]) -> None:
        """Removes a few discarded sets for each round trip, so that other commands get their turn."""
        checked(replies)
        names: list[bytes] = []
        while self._discarded and len(names) < _UNLINKED_AT_ONCE:
            names += self._discarded.popleft().names
        self._unlinking = bool(names)
        if names:
            self._link.send([(b"UNLINK", *names)], self._unlink)


def _pair(index: SetIndex, one: SmallSet, taken: set[bytes]) -> list[SmallSet]:
    """Returns a small set and a neighbour with room for its keys, in order, or nothing."""
    for step in -1, 1:
        if spot := index.beside(index.spot(one.first), step):
            other = index[spot]
            if other.name not in taken and one.size + other.size <= _SET_KEYS_NEW:
                return [one, other][::step]
    return []


def _between(before: bytes, after: bytes) -> bytes:
    """Returns the shortest key that parts two neighbours. It is quick to compare, and seldom reaches a player's id."""
    return after[: next(compress(count(1), map(ne, before, after)), len(before) + 1)]


def _is_full(reply: Any) -> bool:
    return isinstance(reply, ReplyError) and str(reply).startswith("OOM")
