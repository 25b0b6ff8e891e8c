"""The index of a ladder's sorted sets: each set's name, its size, and the first key that belongs in it.

The sets are listed in pages, so that a split moves one page's items, and a rank adds up one page's sizes.
"""

import ctypes
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from msgspec import Struct

from rankband_core.model.keys import END

# Large, so that the keys of a batch mostly share their page.
_PAGE_SETS_MAX = 4096
_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


class Page(Struct, gc=False):
    firsts: list[bytes]
    names: list[bytes]
    sizes: "array[int]"
    before: "memoryview | None" = None  # the page's keys before each set, once a read has needed them

    def __post_init__(self) -> None:
        # Lists of bytes make no cycles, and a collection would stop the loop to visit millions of items.
        for items in self.firsts, self.names:
            _untrack(items)

    def keys_before(self) -> memoryview:
        if self.before is None:
            sizes = np.frombuffer(self.sizes, np.int64)
            self.before = (sizes.cumsum() - sizes).data
        return self.before


class SmallSet(Struct, gc=False):
    first: bytes
    name: bytes
    size: int


# A page's number, and a set's place in that page. It holds until a set is added or removed.
Spot = tuple[int, int]


class SetIndex:
    """It has at least one set, and every key belongs in exactly one. A set may be empty."""

    __slots__ = "_before", "_firsts", "_totals", "end", "pages", "size", "start"

    def __init__(self, name: bytes) -> None:
        self.pages = [Page([b""], [name], array("q", [0]))]
        self.size = 0
        self.start, self.end = END, b""  # a range that holds every key
        self._firsts = [b""]  # of the pages
        self._totals = [0]  # each page's keys
        self._before: list[int] | None = None  # the keys before each page, once a read has needed them

    def __getitem__(self, spot: Spot) -> SmallSet:
        page, at = self.pages[spot[0]], spot[1]
        return SmallSet(page.firsts[at], page.names[at], page.sizes[at])

    def spot(self, key: bytes) -> Spot:
        number = bisect_right(self._firsts, key) - 1
        return number, bisect_right(self.pages[number].firsts, key) - 1

    def spot_at(self, position: int) -> tuple[Spot, int]:
        """Returns the set of the key that has this many before it, and how many of those are in that set."""
        number = bisect_right(before := self._keys_before(), position) - 1
        within, position = self.pages[number].keys_before(), position - before[number]
        at = bisect_right(within, position) - 1
        return (number, at), position - within[at]

    def beside(self, spot: Spot, step: int) -> Spot | None:
        """Returns the next set (a step of 1) or the one before (-1), if there is one."""
        number, at = spot[0], spot[1] + step
        if 0 <= at < len(self.pages[number].names):
            return number, at
        if 0 <= (number := number + step) < len(self.pages):
            return number, 0 if step > 0 else len(self.pages[number].names) - 1
        return None

    def take(
        self, keys: list[bytes], step: int, names: list[bytes], counts: list[int], least: int, most: int
    ) -> list[bytes]:
        """Counts sorted keys into their sets (a step of 1) or out of them (-1).

        Adds those sets to `names`, and how many of the keys each takes to `counts`.
        Returns the first keys of the sets whose sizes are then outside the bounds. A lone set is never too small.
        """
        odd, start, self._before = [], 0, None
        while start < len(keys):
            number, stop = self._page_of(keys, start)
            page = self.pages[number]
            firsts, own, sizes, last, page.before = page.firsts, page.names, page.sizes, len(page.names) - 1, None
            if not last and len(self.pages) == 1:
                least = -len(keys)
            self._totals[number] += step * (stop - start)
            while start < stop:
                at, end = bisect_right(firsts, keys[start]) - 1, start + 1
                if at == last:
                    end = stop
                elif end < stop and keys[end] < firsts[at + 1]:
                    end = bisect_left(keys, firsts[at + 1], end, stop)
                names.append(own[at])
                counts.append(end - start)
                size = sizes[at] = sizes[at] + step * (end - start)
                if size < least or size > most:
                    odd.append(firsts[at])
                start = end
        self.size += step * len(keys)
        return odd

    def locate(self, keys: list[bytes], names: list[bytes], sizes: dict[bytes, int]) -> list[int]:
        """Returns how many keys are in the sets before each sorted key's. Adds that set to `names` and to `sizes`."""
        counts, start = [], 0
        while start < len(keys):
            number, stop = self._page_of(keys, start)
            page, before = self.pages[number], self._keys_before()[number]
            firsts, own, own_sizes, within = page.firsts, page.names, page.sizes, page.keys_before()
            for key in keys[start:stop]:
                names.append(name := own[at := bisect_right(firsts, key) - 1])
                sizes[name] = own_sizes[at]
                counts.append(before + within[at])
            start = stop
        return counts

    def reach(self, key: bytes, count: int, names: list[bytes], sizes: dict[bytes, int]) -> int:
        """Adds the sets that may have the next keys from this one on, or before it if the count is negative.

        Returns how many those are. The key may be at the edge of its own set, so that one is seldom enough.
        """
        page = self.pages[number := bisect_right(self._firsts, key) - 1]
        names.append(name := page.names[at := bisect_right(page.firsts, key) - 1])
        sizes[name], step, added = page.sizes[at], -1 if count < 0 else 1, 1
        wanted = count - sizes[name] if count > 0 and key <= self.start else count * step
        while wanted > 0:
            if not 0 <= (at := at + step) < len(page.names):
                if not 0 <= (number := number + step) < len(self.pages):
                    break
                page = self.pages[number]
                at = 0 if step > 0 else len(page.names) - 1
            names.append(name := page.names[at])
            size = sizes[name] = page.sizes[at]
            wanted, added = wanted - size, added + 1
        return added

    def grow(self, spot: Spot, keys: int) -> None:
        page = self.pages[spot[0]]
        page.sizes[spot[1]] += keys
        self._totals[spot[0]] += keys
        self.size += keys
        page.before = self._before = None

    def split(self, spot: Spot, sets: Sequence[SmallSet]) -> None:
        """Puts sets in place of one. Together they have its keys, and they begin where it did."""
        number, at = spot
        page = self.pages[number]
        page.firsts[at : at + 1] = [one.first for one in sets]
        page.names[at : at + 1] = [one.name for one in sets]
        page.sizes[at : at + 1], page.before = array("q", [one.size for one in sets]), None
        if len(page.names) > _PAGE_SETS_MAX:
            self._put(number, number, [_part(page, *span) for span in even_spans(len(page.names), _PAGE_SETS_MAX)])

    def join(self, left: Spot, right: Spot) -> None:
        """Gives a set the keys and the range of the next."""
        page, at = self.pages[right[0]], right[1]
        self.grow(left, size := page.sizes[at])
        self.grow(right, -size)
        if len(page.names) == 1:
            self._put(right[0], right[0], [])
        else:
            del page.firsts[at], page.names[at], page.sizes[at]
            self._firsts[right[0]] = page.firsts[0]

    def remove_after(self, kept: Spot, last: Spot) -> list[Page]:
        """Removes the sets after `kept`, up to and with `last`, and returns them. `kept` takes over their range."""
        (low, start), (high, stop) = kept, last
        removed = self.pages[low : high + 1]
        head, tail = _part(removed[0], 0, start + 1), _part(removed[-1], stop + 1, None)
        removed[-1] = _part(removed[-1], 0, stop + 1)
        removed[0] = _part(removed[0], start + 1, None)
        rest = Page(head.firsts + tail.firsts, head.names + tail.names, head.sizes + tail.sizes)
        self._put(low, high, [_part(rest, *span) for span in even_spans(len(rest.names), _PAGE_SETS_MAX)])
        return removed

    def _page_of(self, keys: list[bytes], start: int) -> tuple[int, int]:
        """Returns the page of one of some sorted keys, and the index of the first key that is past that page."""
        after = bisect_right(self._firsts, keys[start])
        return after - 1, bisect_left(keys, self._firsts[after], start) if after < len(self._firsts) else len(keys)

    def _put(self, low: int, high: int, pages: list[Page]) -> None:
        totals = [sum(page.sizes) for page in pages]
        self.size += sum(totals) - sum(self._totals[low : high + 1])
        self.pages[low : high + 1], self._totals[low : high + 1] = pages, totals
        self._firsts[low : high + 1] = [page.firsts[0] for page in pages]
        self._before = None

    def _keys_before(self) -> list[int]:
        if self._before is None:
            self._before = list(accumulate(self._totals, initial=0))
        return self._before


def even_spans(count: int, most: int) -> list[tuple[int, int]]:
    """Cuts a count into the fewest parts of at most so many, of about one size."""
    parts = -(-count // most)
    return [(count * n // parts, count * (n + 1) // parts) for n in range(parts)]


def _part(page: Page, start: int, stop: int | None) -> Page:
    return Page(page.firsts[start:stop], page.names[start:stop], page.sizes[start:stop])
