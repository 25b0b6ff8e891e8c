"""Sorts a ladder's entries in bounded memory: sorted runs wait in a temporary file, and are merged."""

import heapq
from collections.abc import Iterator
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import IO

from rankband.v1.leaderboard_pb2 import ScanEntriesResponse
from rankband.v1.types_pb2 import Entry

_RUN_ENTRIES = 100_000
# The merge holds one block of each run.
_BLOCK_ENTRIES = 250
_Keyed = tuple[bytes, Entry]
_key = itemgetter(0)


class Sorter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._unsorted: list[_Keyed] = []
        self._runs: list[list[tuple[int, int]]] = []  # each block's offset and size

    def add(self, reply: ScanEntriesResponse) -> None:
        self._unsorted += zip(reply.sort_keys, reply.entries, strict=True)
        if len(self._unsorted) >= _RUN_ENTRIES:
            run, self._unsorted = sorted(self._unsorted, key=_key), []
            self._runs.append([self._write(run[at : at + _BLOCK_ENTRIES]) for at in range(0, len(run), _BLOCK_ENTRIES)])

    def ranked(self, shared_ties: bool) -> Iterator[Entry]:
        """Once all have been added."""
        runs = [chain.from_iterable(map(self._read, blocks)) for blocks in self._runs]
        merged = heapq.merge(*runs, sorted(self._unsorted, key=_key), key=_key)
        # On a board with leagues, each group has ranks of its own. On any other, all have the same empty names.
        for _, group in groupby(map(itemgetter(1), merged), attrgetter("league", "group")):
            rank, last_score = 0, None
            for position, entry in enumerate(group, 1):
                score = (entry.score, *entry.subscores) if shared_ties else position
                entry.rank = rank = rank if score == last_score else position
                last_score = score
                yield entry

    def _write(self, block: list[_Keyed]) -> tuple[int, int]:
        keys, entries = zip(*block, strict=True)
        data = ScanEntriesResponse(sort_keys=keys, entries=entries).SerializeToString()
        return self._file.tell(), self._file.write(data)

    def _read(self, block: tuple[int, int]) -> Iterator[_Keyed]:
        self._file.seek(block[0])
        stored = ScanEntriesResponse.FromString(self._file.read(block[1]))
        return zip(stored.sort_keys, stored.entries, strict=True)
