"""Hash tables of small fixed-width entries that share one buffer, so that NumPy can work on many of them at once.

An entry begins with its tag: four bytes of a hash that callers cannot predict. This is extendible hashing. A full
bucket splits in two, so nothing ever waits for a table to be built again.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.intp]
read_tag: Callable[..., tuple[int, ...]] = Struct("<I").unpack_from
_BUCKET_CELLS = 32


class Pool:
    """It never shrinks, but the room of a table that is gone is used again.

    A view of a buffer must not outlive its statement, as a buffer with a view cannot grow.
    """

    def __init__(self, entry_bytes: int) -> None:
        self.entry_bytes = entry_bytes
        self.bucket_bytes = entry_bytes * _BUCKET_CELLS
        self.entry = np.dtype(f"V{entry_bytes}")
        self.bucket = np.dtype(f"V{self.bucket_bytes}")
        self.data = bytearray()  # an empty cell is all zeros
        self.counts = bytearray()
        self.depths = bytearray()  # how many low bits a bucket's tags have in common
        self.directory = array("I")  # a span for each table: its buckets, by a tag's low bits
        self.free_buckets: list[int] = []
        self.free_spans: defaultdict[int, list[int]] = defaultdict(list)  # their starts, by size
        self._read_bucket = Struct(f"{entry_bytes}s" * _BUCKET_CELLS).unpack_from

    def matches(self, tables: Sequence["Table"], which: Indexes, tags: NDArray[Any]) -> tuple[Indexes, NDArray[Any]]:
        """Looks for each tag in the table that `which` picks. Gives every entry found, and the index of its tag."""
        entries = np.frombuffer(self.data, self.bucket).take(self._buckets(tables, which, tags)).view(self.entry)
        found = (tags_of(entries).reshape(-1, _BUCKET_CELLS) == tags[:, None]).ravel().nonzero()[0]
        return found // _BUCKET_CELLS, entries.take(found)

    def add_each(self, tables: Sequence["Table"], which: Indexes, entries: NDArray[Any]) -> None:
        buckets = self._buckets(tables, which, tags_of(entries))
        buckets = buckets.take(order := buckets.argsort())
        places = np.arange(len(order)) - buckets.searchsorted(buckets)
        places += np.frombuffer(self.counts, np.uint8).take(buckets)
        fit = places < _BUCKET_CELLS
        buckets, places, rest = buckets.compress(fit), places.compress(fit), order.compress(~fit)
        np.frombuffer(self.data, self.entry).put(buckets * _BUCKET_CELLS + places, entries.take(order.compress(fit)))
        np.frombuffer(self.counts, np.uint8).put(buckets, places + 1)  # `put` goes in order, so the last stands.
        for n, entry in zip(which.take(rest).tolist(), entries.take(rest).tolist(), strict=True):
            tables[n].add(entry)

    def _buckets(self, tables: Sequence["Table"], which: Indexes, tags: NDArray[Any]) -> Indexes:
        starts, masks = np.frombuffer(b"".join([table.span for table in tables]), _SPANS).take(which, 0).T
        return np.asarray(np.frombuffer(self.directory, np.uint32).take(starts + (tags & masks)), np.intp)

    def take_bucket(self, depth: int, entries: bytes = b"") -> int:
        bucket = self.free_buckets.pop() if self.free_buckets else len(self.counts)
        if bucket == len(self.counts):
            self.counts.append(0)
            self.depths.append(0)
        self.set_bucket(bucket, depth, entries)
        return bucket

    def set_bucket(self, bucket: int, depth: int, entries: bytes) -> None:
        start = bucket * self.bucket_bytes
        self.data[start : start + self.bucket_bytes] = entries.ljust(self.bucket_bytes, b"\0")
        self.counts[bucket], self.depths[bucket] = len(entries) // self.entry_bytes, depth

    def split(self, bucket: int) -> int:
        """Gives a new bucket, with those entries of this full one whose next bit is set."""
        depth = self.depths[bucket]
        entries, byte, bit = self._read_bucket(self.data, bucket * self.bucket_bytes), depth >> 3, 1 << (depth & 7)
        self.set_bucket(bucket, depth + 1, b"".join([entry for entry in entries if not entry[byte] & bit]))
        return self.take_bucket(depth + 1, b"".join([entry for entry in entries if entry[byte] & bit]))


_SPAN, _SPANS = Struct("=qq"), np.dtype((np.int64, 2))


class Table:
    __slots__ = "_mask", "_pool", "_start", "span"

    def __init__(self, pool: Pool, entries: bytes = b"") -> None:
        self._pool = pool
        depth = (len(entries) * 8 // (pool.bucket_bytes * 7)).bit_length()
        self._direct(array("I", [pool.take_bucket(depth) for _ in range(1 << depth)]))
        if entries:
            cells = np.frombuffer(entries, pool.entry)
            pool.add_each([self], np.zeros(len(cells), np.intp), cells)

    def __del__(self) -> None:
        """The collector may call this at any moment, so it only adds to lists."""
        self._pool.free_buckets += set(self._give_up_span())

    def near(self, tag: int) -> bytearray:
        """The entries among which are all that have this tag."""
        pool = self._pool
        start = (bucket := pool.directory[self._start + (tag & self._mask)]) * pool.bucket_bytes
        return pool.data[start : start + pool.counts[bucket] * pool.entry_bytes]

    def add(self, entry: bytes) -> None:
        pool, [tag] = self._pool, read_tag(entry)
        while (count := pool.counts[bucket := pool.directory[self._start + (tag & self._mask)]]) == _BUCKET_CELLS:
            if entry in self.near(tag):  # No split would part copies of one entry.
                return
            self._split(bucket, tag)
        start = bucket * pool.bucket_bytes + count * pool.entry_bytes
        pool.data[start : start + pool.entry_bytes] = entry
        pool.counts[bucket] = count + 1

    def remove(self, entry: bytes) -> None:
        pool, [tag] = self._pool, read_tag(entry)
        bucket = pool.directory[self._start + (tag & self._mask)]
        kept = [one for one in np.frombuffer(self.near(tag), pool.entry).tolist() if one != entry]
        pool.set_bucket(bucket, pool.depths[bucket], b"".join(kept))

    def entries(self) -> bytes:
        pool, buckets = self._pool, list(dict.fromkeys(self._buckets()))
        used = np.arange(_BUCKET_CELLS) < np.frombuffer(pool.counts, np.uint8).take(buckets)[:, None]
        return np.frombuffer(pool.data, pool.bucket).take(buckets).view(pool.entry).compress(used.ravel()).tobytes()

    def _split(self, bucket: int, tag: int) -> None:
        pool, bit = self._pool, 1 << self._pool.depths[bucket]
        if bit > self._mask:
            self._direct(2 * self._give_up_span())
        new = array("I", [pool.split(bucket)]) * ((self._mask + 1) // (2 * bit))
        pool.directory[self._start + (tag & bit - 1 | bit) : self._start + self._mask + 1 : 2 * bit] = new

    def _buckets(self) -> "array[int]":
        return self._pool.directory[self._start : self._start + self._mask + 1]

    def _give_up_span(self) -> "array[int]":
        buckets = self._buckets()  # First, as the collector may run on another thread, and a free span can be taken.
        self._pool.free_spans[self._mask + 1].append(self._start)
        return buckets

    def _direct(self, buckets: "array[int]") -> None:
        pool, free = self._pool, self._pool.free_spans[len(buckets)]
        self._start, self._mask = free.pop() if free else len(pool.directory), len(buckets) - 1
        pool.directory[self._start : self._start + len(buckets)] = buckets
        self.span = _SPAN.pack(self._start, self._mask)


def tags_of(entries: NDArray[Any]) -> NDArray[np.uint32]:
    return np.ndarray(len(entries), "<u4", entries, strides=entries.itemsize)
