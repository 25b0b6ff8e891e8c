"""Recognises a log that was imported before and has grown since, so that only its new rows count.

Files that start with the same good row are a series, and the service keeps the length and hashes of each. A file that
starts with all the rows of an earlier one is sent as the same ordered source, which has had those positions already.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128, xxh3_128_digest

from rankband.v1.admin_pb2 import ImportedFile
from rankband_cli.failures import CommandError
from rankband_cli.transfer.columns import Cells

_ADVICE = "Import only the rows that have not counted, from a file of their own, or add --again LABEL to count all."
# Fewer rows than this, at one time or with none, may well be how another file happens to start.
_TELLING_ROWS = 10
# How far down a corrected file is searched for the row that was its first good one.
_OPENING_ROWS = 10
# JSON's fractions are kept in a subclass of str.
_encode = msgspec.json.Encoder(enc_hook=str.__str__).encode


class Hashes(NamedTuple):
    # Of every cell of every row: two matches with one result may differ only in a column that is ignored.
    cells: bytes
    # Of the players and scores of the rows that were not skipped.
    values: bytes


class Series:
    """Hashes a file's rows as they pass, and keeps the hashes at the length of each earlier file."""

    def __init__(self, scope: object, find: Callable[[bytes], Sequence[ImportedFile]]) -> None:
        self._scope = scope
        self._find = find
        self._cells, self._players, self._scores = xxh3_128(), xxh3_128(), xxh3_128()
        self._lengths: list[int] = []
        self._skipped = False
        self._title = b""
        self._first: tuple[object, object] = (None, None)
        self._opening: list[bytes] = []
        self.key = b""
        # The fewest first rows that a file of other events would hardly share, if any are so.
        self.telling_rows: int | None = None
        self.rows = 0
        self.earlier: Sequence[ImportedFile] = ()
        self.hashes: dict[int, Hashes] = {}

    def add(self, cells: Cells, scores: Sequence[object], good: Sequence[bool] | None) -> None:
        """`good` says which rows are imported, if not all are."""
        if not cells.lines:
            return
        self._opening += (self._key(cells, row) for row in cells.whole[: _OPENING_ROWS - len(self._opening)])
        if not self.key and (good is None or any(good)):
            self.key = self._key(cells, cells.whole[good.index(True) if good else 0])
            self.earlier = self._find(self.key)
            self._lengths = sorted({file.rows for file in self.earlier})
        if not self.rows:
            self._first = scores[0], cells.times and cells.times[0]
        if not self.telling_rows or self.telling_rows > self.rows:
            self._look_for_variety(scores, cells.times or ())
        self._title = xxh3_128_digest(cells.title.encode())
        self._skipped |= good is not None
        before, start = self.rows, 0
        self.rows += len(cells.lines)
        for length in self._lengths[bisect_right(self._lengths, before) : bisect_left(self._lengths, self.rows + 1)]:
            self._hash(cells, scores, good, slice(start, length - before))
            self.hashes[length], start = self._so_far(), length - before
        self._hash(cells, scores, good, slice(start, None))

    def file(self, import_id: str) -> ImportedFile:
        """The whole file, as a source of its own."""
        cells, values = self._so_far()
        return ImportedFile(
            series=self.key,
            source=import_id,
            rows=self.rows,
            cells_hash=cells,
            values_hash=values,
            title_hash=self._title,
            skipped=self._skipped,
        )

    def require_uncorrected(self) -> None:
        """Raises CommandError if this is a file that had bad rows, with those mended or deleted."""
        values = self._so_far().values
        for key in {self.key, *self._opening}:
            for one in self.earlier if key == self.key else self._find(key):
                if (
                    one.skipped
                    and one.title_hash == self._title
                    and (one.rows == self.rows or one.values_hash == values)
                ):
                    raise _refusal("this looks like a corrected copy of a file that was imported with --skip-bad-rows")

    def _key(self, cells: Cells, row: object) -> bytes:
        return xxh3_128_digest(_encode((self._scope, cells.columns.player, cells.columns.scores, row)))

    def _look_for_variety(self, scores: Sequence[object], times: Sequence[str]) -> None:
        found = [self.telling_rows]
        for column, first, rows_min in zip((scores, times), self._first, (_TELLING_ROWS, 0), strict=True):
            if column.count(first) < len(column):
                row = next(row for row, value in enumerate(column, self.rows + 1) if value != first)
                found.append(max(row, rows_min))
        self.telling_rows = min(filter(None, found), default=None)

    def _hash(self, cells: Cells, scores: Sequence[object], good: Sequence[bool] | None, part: slice) -> None:
        hash_items(self._cells, cells.whole[part])
        for digest, column in ((self._players, cells.players), (self._scores, scores)):
            hash_items(digest, column[part] if good is None else list(compress(column[part], good[part])))

    def _so_far(self) -> Hashes:
        return Hashes(self._cells.digest(), xxh3_128_digest(self._players.digest() + self._scores.digest()))


def hash_items(digest: xxh3_128, items: Sequence[object]) -> None:
    """The result does not depend on where a column is cut into blocks."""
    if items:
        digest.update(_encode(items)[1:-1] + b",")


def continued(file: ImportedFile, earlier: Sequence[ImportedFile], hashes: dict[int, Hashes]) -> ImportedFile | None:
    """The earlier file whose rows this one starts with, if any. Raises CommandError if some would count twice."""
    starts = [
        one
        for one in earlier
        if one.rows in hashes
        and hashes[one.rows].cells == one.cells_hash
        # The same rows under another title are another match.
        and (one.rows < file.rows or one.title_hash == file.title_hash)
    ]
    if not starts:
        return None
    start = max(starts, key=lambda one: one.rows)
    if hashes[start.rows].values != start.values_hash:
        raise _refusal(f"an earlier import counted {_first_rows(start)}, with options that read them differently")
    return start


def require_growth(series: Series, start: ImportedFile, grown: bool) -> None:
    """Raises CommandError unless the rows after `start` are safely the only new ones. `grown` is the user's word."""
    if start.rows == series.rows:
        return
    if any(one.source == start.source and one.rows > start.rows for one in series.earlier):
        raise _refusal(f"an earlier import counted {_first_rows(start)}, in a file that went on differently")
    if not (grown or (series.telling_rows and series.telling_rows <= start.rows)):
        raise CommandError(
            f"nothing was imported: an earlier import counted {_first_rows(start)}, but another file could start so "
            "by chance. If this is that file with rows added, add --grown to count only those. "
            "If all of its rows are new, add --again with a new label."
        )


def _first_rows(start: ImportedFile) -> str:
    return "the file's first row" if start.rows == 1 else f"the file's first {start.rows:,} rows"


def _refusal(cause: str) -> CommandError:
    return CommandError(f"nothing was imported: {cause}. {_ADVICE}")
