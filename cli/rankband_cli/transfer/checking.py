"""Turns cells into rows that the service will accept, and notes those that it would not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import compress, count, repeat
from typing import Any

from xxhash import xxh3_128

from rankband.scores import Format
from rankband_cli.transfer.columns import Cells, Columns
from rankband_cli.transfer.long_ids import LongIds
from rankband_cli.transfer.numbers import Numbers, clock_marks
from rankband_cli.transfer.problems import Problems, shown
from rankband_cli.transfer.series import Series, hash_items
from rankband_cli.transfer.spool import Row
from rankband_cli.transfer.ties import Spreader
from rankband_cli.transfer.times import ORDERS, identifying_time, orders_allowed, plain_times, read_time
from rankband_cli.transfer.unlisted import Beginnings
from rankband_core import limits

_TOTAL_LABELS = frozenset({"total", "totals", "grand total", "sum"})


@dataclass(frozen=True)
class Rules:
    """What the board and the options say about reading a cell."""

    decimals: Sequence[int]
    zone: tzinfo
    now_us: int
    decimal_mark: str | None = None
    date_order: str | None = None
    format: Format = "number"
    rounding: bool = False
    skip_bad_rows: bool = False

    @property
    def hashed_columns(self) -> int:
        """The player, the time, the metadata and each score."""
        return 3 + len(self.decimals)


class Checker:
    def __init__(self, rules: Rules, problems: Problems) -> None:
        self._rules = rules
        self._problems = problems
        self._count = 0
        self._score_sum = 0
        # One for each column, so that the result does not depend on where blocks end.
        self._hashes = [xxh3_128() for _ in range(rules.hashed_columns)]
        self.spreader = Spreader()
        self._long_ids = LongIds(problems)
        self._date_orders = ORDERS
        self._clock_marks: set[str] = set()
        self.columns: Columns | None = None
        self.totals_line: int | None = None
        self.beginnings: Beginnings | None = None

    def rows(self, blocks: Iterable[Cells], series: Series | None) -> Iterator[Iterable[Row]]:
        """The good rows of each block."""
        held = None
        for block in blocks:
            if held:
                yield self._check(held, series)
            held = block
        if held:
            yield self._check(self._without_totals(held), series)
        self._long_ids.require_whole()

    def meaning(self) -> bytes:
        """A hash of the values read so far: options that read a file alike give the same one.

        It is part of an import's stored id, so a file must keep its hash even where it comes to be read better.
        """
        return b"".join(column.digest() for column in self._hashes)

    def settled_rules(self) -> Rules:
        """With what the rows have shown about the cells that had two readings."""
        rules = self._rules
        if self._problems.first_unclear and len(self._date_orders) == 1:
            rules = replace(rules, date_order=min(self._date_orders))
        if self._problems.first_unclear and len(self._clock_marks) == 1:
            rules = replace(rules, decimal_mark=min(self._clock_marks))
        return rules

    def _check(self, cells: Cells, series: Series | None) -> Iterable[Row]:
        self.columns = cells.columns
        size = len(cells.lines)
        self._check_texts(checked_player, "player", cells.players, cells.lines, limits.PLAYER_BYTES_MAX)
        if not cells.exported:
            self._long_ids.check(cells.players, cells.lines)
        metadata = cells.metadata or [""] * size
        if any(metadata):
            self._check_texts(_checked_metadata, "metadata", metadata, cells.lines, limits.METADATA_BYTES_MAX)
        scores = [self._scores(cells, index, self._problems) for index in range(len(cells.scores))]
        undated = [None] * size
        times, identifying = self._times(cells, cells.times) if cells.times else (undated, undated)
        if cells.columns.time_by_content:
            identifying = undated

        good = self._good(cells.lines)
        if series:
            series.add(cells, list(zip(*scores, strict=True)) if scores[1:] else scores[0], good)
        columns: list[Sequence[Any]] = [cells.lines, times, cells.players, identifying, metadata, *scores]
        lines, dated, *hashed = [list(compress(column, good)) for column in columns] if good else columns
        for digest, column in zip(self._hashes, hashed, strict=False):
            hash_items(digest, column)
        if self.beginnings:
            self.beginnings.add(lines, hashed)
        players, _, metadata, first_scores, *others = hashed
        if cells.times and not cells.exported:
            dated = self.spreader.spread(dated)

        first = self._count + 1
        self._count += len(lines)
        self._score_sum += sum(first_scores)
        subscores = zip(*others, strict=True) if others else repeat(())
        return zip(count(first), lines, players, first_scores, subscores, dated, metadata, repeat(""))

    def _good(self, lines: Sequence[int]) -> list[bool] | None:
        """Whether each row is free of faults, or None if all are."""
        marked = self._problems.marked
        if not marked or marked.isdisjoint(lines):
            return None
        good = [line not in marked for line in lines]
        marked.difference_update(lines)
        return good

    def _check_texts(
        self, check: Callable[[str], str], name: str, texts: Sequence[str], lines: Sequence[int], bytes_max: int
    ) -> None:
        # A character is at most four bytes.
        if not all(texts) or max(map(len, texts), default=0) * 4 > bytes_max:
            self._problems.convert(check, name, texts, lines, "")

    def _scores(self, cells: Cells, index: int, problems: Problems) -> list[int]:
        decimals = self._rules.decimals[index]
        # In a column of whole numbers, "1.000" is as likely a thousand whatever separates the cells.
        trusted = cells.point_is_certain or (cells.point_is_likely and decimals > 0)
        format = "number" if index else self._rules.format
        numbers = Numbers(decimals, self._rules.decimal_mark, trusted, format, self._rules.rounding)
        name = f"subscore {index}" if index else "score"
        column = cells.scores[index]
        if format == "time" and not numbers.mark and not cells.point_is_certain:
            self._clock_marks |= clock_marks(column)
        return numbers.plain(column) or problems.convert(numbers.read, name, column, cells.lines, 0)

    def _times(self, block: Cells, cells: Sequence[str]) -> tuple[Sequence[int | None], Sequence[int | None]]:
        """The times, and what stands for them in the import's id."""
        rules = self._rules
        latest_us = rules.now_us + limits.FUTURE_MAX_US
        times = plain_times(cells, rules.zone)
        if times and min(times) >= limits.TIME_MIN_US and max(times) <= latest_us:
            return times, times
        if not rules.date_order:
            self._date_orders &= orders_allowed(set(cells))

        def read(cell: str) -> int:
            time_us = read_time(cell, rules.zone, rules.date_order)
            if time_us > latest_us:
                raise ValueError(f"{shown(cell)} is in the future (a time with no offset is read in {rules.zone})")
            if time_us < limits.TIME_MIN_US:
                raise ValueError(f"{shown(cell)} is too far in the past")
            return time_us

        name = f"time in {shown(block.columns.time or '')}" if block.columns.time_by_content else "time"
        times = self._problems.convert(read, name, cells, block.lines, 0)
        return times, list(map(identifying_time, cells, times))

    def _without_totals(self, cells: Cells) -> Cells:
        """Drops a last row that is labelled as a total and is the sum of the others. A player may be called Total."""
        if cells.point_is_certain or cells.players[-1].rstrip(":").casefold() not in _TOTAL_LABELS:
            return cells
        *others, last = self._scores(cells, 0, Problems())
        if not last or last != self._score_sum + sum(others):
            return cells
        self.totals_line = cells.lines[-1]
        return replace(
            cells,
            lines=cells.lines[:-1],
            whole=cells.whole[:-1],
            players=cells.players[:-1],
            scores=[column[:-1] for column in cells.scores],
            times=cells.times and cells.times[:-1],
            metadata=cells.metadata and cells.metadata[:-1],
        )


def checked_player(player: str) -> str:
    if not player:
        raise ValueError("is empty: fill it in, or delete the row")
    return _within(player, limits.PLAYER_BYTES_MAX)


def _checked_metadata(metadata: str) -> str:
    return _within(metadata, limits.METADATA_BYTES_MAX)


def _within(text: str, bytes_max: int) -> str:
    if len(text.encode()) > bytes_max:
        raise ValueError(f"{shown(text)} is {len(text.encode()):,} bytes long, and the limit is {bytes_max:,}")
    return text
