"""Turns cells into rows that the service will accept, and notes those that it would not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import count, repeat

import msgspec
from xxhash import xxh3_128

from rankband_cli.transfer.columns import Cells, Columns
from rankband_cli.transfer.numbers import Numbers
from rankband_cli.transfer.problems import Problems, shown
from rankband_cli.transfer.spool import Row
from rankband_cli.transfer.times import plain_times, read_time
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


class Checker:
    def __init__(self, rules: Rules, problems: Problems) -> None:
        self._rules = rules
        self._problems = problems
        self._count = 0
        self._score_sum = 0
        # One for each column, so that the result does not depend on where blocks end.
        self._hashes = [xxh3_128() for _ in range(len(rules.decimals) + 3)]
        self.columns: Columns | None = None
        self.totals_line: int | None = None

    def rows(self, blocks: Iterable[Cells]) -> Iterator[Iterable[Row]]:
        """The rows of each block. They mean nothing once there is a problem."""
        held = None
        for block in blocks:
            if held:
                yield self._check(held)
            held = block
        if held:
            yield self._check(self._without_totals(held))

    def meaning(self) -> bytes:
        """A hash of the values read so far: options that read a file alike give the same one."""
        return b"".join(column.digest() for column in self._hashes)

    def _check(self, cells: Cells) -> Iterable[Row]:
        self.columns = cells.columns
        size = len(cells.lines)
        self._check_texts(checked_player, "player", cells.players, cells.lines, limits.PLAYER_BYTES_MAX)
        metadata = cells.metadata or [""] * size
        if any(metadata):
            self._check_texts(_checked_metadata, "metadata", metadata, cells.lines, limits.METADATA_BYTES_MAX)
        scores = [self._scores(cells, index, self._problems) for index in range(len(cells.scores))]
        times: Sequence[int | None] = self._times(cells.times, cells.lines) if cells.times else [None] * size

        for digest, column in zip(self._hashes, (cells.players, times, metadata, *scores), strict=False):
            digest.update(msgspec.json.encode(column)[1:-1] + b"," * bool(size))
        first = self._count + 1
        self._count += size
        self._score_sum += sum(scores[0])
        subscores = zip(*scores[1:], strict=True) if scores[1:] else repeat(())
        return zip(count(first), cells.lines, cells.players, scores[0], subscores, times, metadata, repeat(""))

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
        numbers = Numbers(decimals, self._rules.decimal_mark, trusted)
        name = f"subscore {index}" if index else "score"
        column = cells.scores[index]
        return numbers.plain(column) or problems.convert(numbers.read, name, column, cells.lines, 0)

    def _times(self, cells: Sequence[str], lines: Sequence[int]) -> list[int]:
        rules = self._rules
        latest_us = rules.now_us + limits.FUTURE_MAX_US
        times = plain_times(cells, rules.zone)
        if times and min(times) >= limits.TIME_MIN_US and max(times) <= latest_us:
            return times

        def read(cell: str) -> int:
            time_us = read_time(cell, rules.zone, rules.date_order)
            if time_us > latest_us:
                raise ValueError(f"{shown(cell)} is in the future (a time with no offset is read in {rules.zone})")
            if time_us < limits.TIME_MIN_US:
                raise ValueError(f"{shown(cell)} is too far in the past")
            return time_us

        return self._problems.convert(read, "time", cells, lines, 0)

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
