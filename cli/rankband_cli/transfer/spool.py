"""Holds checked rows on disk until the whole input has passed, so that a bad one changes nothing."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Self
from zlib import crc32

import msgspec

# Position (from 1), line (0 if there is none), player, score, subscores, time, metadata, segment.
Row = tuple[int, int, str, int, tuple[int, ...], int | None, str, str]

# With another number, an interrupted import would look for its rows in the wrong sources. It divides the number of
# slots, which come from the same hash, so each slot has one source of an import to remember.
LANES = 4
BATCH_ROWS = 4_000
# Keeps a batch with five windows, a segment and full metadata within the service's limit on ladder entries.
_BATCH_BYTES_MAX = 1 << 20

_decode = msgspec.msgpack.Decoder(list[Row]).decode


class Spool(ExitStack):
    """One queue of batches for each lane. A player's rows share a lane, and so keep their order."""

    def __enter__(self) -> Self:
        self._files = [self.enter_context(tempfile.TemporaryFile()) for _ in range(LANES)]  # noqa: SIM115
        self._waiting: list[list[Row]] = [[] for _ in range(LANES)]
        self.count = 0
        return self

    def add(self, rows: Iterable[Row]) -> None:
        waiting = self._waiting
        self.count -= sum(map(len, waiting))
        for row in rows:
            waiting[crc32(row[2].encode()) % LANES].append(row)
        self.count += sum(map(len, waiting))
        self._write(BATCH_ROWS)

    def lanes(self) -> list[Iterator[list[Row]]]:
        self._write(1)
        return [self._read(lane) for lane in range(LANES)]

    def _write(self, rows_min: int) -> None:
        for file, rows in zip(self._files, self._waiting, strict=True):
            while len(rows) >= rows_min:
                count = BATCH_ROWS
                while len(batch := msgspec.msgpack.encode(rows[:count])) > _BATCH_BYTES_MAX:
                    count //= 2
                file.write(len(batch).to_bytes(4) + batch)
                del rows[:count]

    def _read(self, lane: int) -> Iterator[list[Row]]:
        file = self._files[lane]
        file.seek(0)
        while size := file.read(4):
            yield _decode(file.read(int.from_bytes(size)))
