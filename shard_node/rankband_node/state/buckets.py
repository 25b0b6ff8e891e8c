"""Hash tables of small fixed-width entries that share one buffer, so that NumPy can search many of them at once.

An entry begins with its tag: four bytes of a hash that callers cannot predict. This is extendible hashing. A full
bucket splits in two, so nothing ever waits for a table to be built again.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankband_node.state.blocks import Blocks, discard, grown, zeros

Indexes = NDArray[np.integer]
read_tag: Callable[..., tuple[int, ...]] = Struct("<I").unpack_from
_BUCKET_CELLS = 32
_BUCKETS_AT_ONCE = 256
_TAG = np.dtype("<u4")
# Where a table's part of the directory starts, and the mask of its tags.
_SPAN, _SPANS = Struct("=qq"), np.dtype([("start", np.int64), ("mask", np.int64)])
SPAN_BYTES = _SPAN.size


class Pool:
    def __init__(self, entry_bytes: int) -> None:
        self.entry_bytes = entry_bytes
        self.bucket_bytes = entry_bytes * _BUCKET_CELLS
        self.entry = np.dtype(f"V{entry_bytes}")
        self.bucket = np.dtype(f"V{self.bucket_bytes}")
        self.blocks = Blocks()  # the buckets
        self.data = zeros(0)  # an empty cell is all zeros
        self.counts = bytearray()
        self.depths = bytearray()  # how many low bits a bucket's tags have in common
        self.directory = array("I")  # a span for each table: its buckets, by a tag's low bits
        self.free_spans: defaultdict[int, list[int]] = defaultdict(list)  # their starts, by size
        self.read_bucket = Struct(f"{entry_bytes}s" * _BUCKET_CELLS).unpack_from

    def search(self, spans: list[bytes], which: Indexes, tags: Indexes) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Looks for each tag in the tables whose spans `which` picks. Each pick has the same number of tables.

        Returns a bucket for each tag and table, and for each cell of that whether it has the tag.
        """
        buckets = np.frombuffer(self.data, self.bucket, len(self.counts)).take(self._buckets(spans, which, tags))
        return buckets, self.tags(buckets.data).reshape(len(tags), -1) == tags[:, None]

    def add_each(self, tables: Sequence[Any], which: Indexes, entries: Sequence[bytes]) -> None:
        """Adds each entry to the table that `which` picks. One that it never picks may be None."""
        data, counts, size, cells, late = self.data, self.counts, self.entry_bytes, _BUCKET_CELLS, []
        buckets = self._buckets(
            [table.span if table else bytes(SPAN_BYTES) for table in tables], which, self.tags(b"".join(entries))
        )
        for n, bucket in enumerate(buckets.ravel().tolist()):
            if (count := counts[bucket]) < cells:
                counts[bucket], start = count + 1, (bucket * cells + count) * size
                data[start : start + size] = entries[n]
            else:
                late.append(n)
        for n in late:  # A split changes the buckets of other entries.
            tables[which[n]].add(entries[n])

    def tags(self, entries: bytes | memoryview) -> Indexes:
        return np.ndarray(memoryview(entries).nbytes // self.entry_bytes, _TAG, entries, 0, self.entry_bytes)

    def _buckets(self, spans: list[bytes], which: Indexes, tags: Indexes) -> Indexes:
        each = np.ndarray((len(spans), len(spans[0]) // SPAN_BYTES), _SPANS, b"".join(spans)).take(which, 0)
        places: Indexes = each["start"] + (each["mask"] & tags[:, None])
        return np.frombuffer(self.directory, np.uint32).take(places)

    def add_buckets(self, owned: "array[int]", least: int) -> None:
        self.blocks.add_to(owned, least)
        self.data = grown(self.data, self.blocks.count * self.bucket_bytes)
        self.counts += (more := bytes(self.blocks.count - len(self.counts)))
        self.depths += more

    def set_bucket(self, bucket: int, depth: int, entries: Sequence[bytes]) -> None:
        start = bucket * self.bucket_bytes
        self.data[start : start + self.bucket_bytes] = b"".join(entries).ljust(self.bucket_bytes, b"\0")
        self.counts[bucket], self.depths[bucket] = len(entries), depth


class Table:
    """Its owner must `free` it, unless the whole pool goes."""

    __slots__ = "_mask", "_owned", "_pool", "_start", "_used", "span"

    def __init__(self, pool: Pool, entries: bytes = b"") -> None:
        depth = (len(entries) * 8 // (pool.bucket_bytes * 7)).bit_length()
        self._pool = pool
        self._owned, self._used = array("I"), 1 << depth  # its buckets, and how many of the first are in use
        pool.add_buckets(self._owned, self._used)
        self._direct(self._owned)
        self._load(entries, depth)

    def _load(self, entries: bytes, depth: int) -> None:
        pool, cells = self._pool, np.frombuffer(entries, self._pool.entry)
        counts = np.bincount(numbers := pool.tags(entries) & self._mask, minlength=self._used)
        order = numbers.argsort()
        numbers, places = numbers.take(order), np.arange(len(cells)) - (counts.cumsum() - counts).repeat(counts)
        fit, buckets = places < _BUCKET_CELLS, np.zeros(self._used * _BUCKET_CELLS, pool.entry)
        buckets.put((numbers * _BUCKET_CELLS + places)[fit], cells.take(order[fit]))
        np.frombuffer(pool.data, pool.bucket, len(pool.counts)).put(self._owned, buckets.view(pool.bucket))
        np.frombuffer(pool.counts, np.uint8).put(self._owned, np.minimum(counts, _BUCKET_CELLS))
        np.frombuffer(pool.depths, np.uint8).put(self._owned, depth)
        for entry in cells.take(order[~fit]).tolist():
            self.add(entry)

    def free(self) -> None:
        self._give_up_span()
        discard(self._pool.data, self._pool.blocks.free(self._owned), self._pool.bucket_bytes)

    def near(self, tag: int) -> bytes:
        """Returns the entries among which are all that have this tag."""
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
        pool.set_bucket(bucket, pool.depths[bucket], kept)

    def entries(self) -> Iterator[NDArray[Any]]:
        """A few buckets' at a time, so that their copies need no fresh pages."""
        pool = self._pool
        counts, data = np.frombuffer(pool.counts, np.uint8), np.frombuffer(pool.data, pool.bucket, len(pool.counts))
        for at in range(0, self._used, _BUCKETS_AT_ONCE):
            buckets = self._owned[at : min(at + _BUCKETS_AT_ONCE, self._used)]
            used = np.arange(_BUCKET_CELLS, dtype=np.uint8) < counts.take(buckets)[:, None]
            yield data.take(buckets).view(pool.entry)[used.ravel()]

    def _split(self, bucket: int, tag: int) -> None:
        """Moves the entries of a full bucket whose next bit is set to a new one."""
        pool = self._pool
        entries, depth = pool.read_bucket(pool.data, bucket * pool.bucket_bytes), pool.depths[bucket]
        if self._used == len(self._owned):
            pool.add_buckets(self._owned, 1)
        new, bit, byte, flag = self._owned[self._used], 1 << depth, depth >> 3, 1 << (depth & 7)
        self._used += 1
        pool.set_bucket(bucket, depth + 1, [entry for entry in entries if not entry[byte] & flag])
        pool.set_bucket(new, depth + 1, [entry for entry in entries if entry[byte] & flag])
        if bit > self._mask:
            self._direct(2 * self._give_up_span())
        first, end = self._start + (tag & bit - 1 | bit), self._start + self._mask + 1
        pool.directory[first : end : 2 * bit] = array("I", [new]) * ((self._mask + 1) // (2 * bit))

    def _give_up_span(self) -> "array[int]":
        self._pool.free_spans[self._mask + 1].append(self._start)
        return self._pool.directory[self._start : self._start + self._mask + 1]

    def _direct(self, buckets: "array[int]") -> None:
        pool, free = self._pool, self._pool.free_spans[len(buckets)]
        self._start, self._mask = free.pop() if free else len(pool.directory), len(buckets) - 1
        pool.directory[self._start : self._start + len(buckets)] = buckets
        self.span = _SPAN.pack(self._start, self._mask)
