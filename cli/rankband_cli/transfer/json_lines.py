"""Reads JSON Lines, which has one object a line, and turns JSON objects into cells."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from rankband_cli.failures import CommandError
from rankband_cli.transfer.columns import Cells, Columns, Wanted, choose, folded
from rankband_cli.transfer.problems import Problems, shown
from rankband_cli.transfer.time_column import ROWS_SAMPLED, with_time

Record = dict[str, Any]


class _Fraction(str):
    """A JSON number with a point or an exponent, kept as it was written so that it never becomes a float."""


_decode = msgspec.json.Decoder(Record, float_hook=_Fraction).decode
_encode = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.encode()), decimal_format="number").encode


def line_records(blocks: Iterable[list[str]], problems: Problems) -> Iterator[tuple[list[int], list[Record]]]:
    first = 1
    for block in blocks:
        yield _records(block, first, problems)
        first += len(block)


def record_cells(
    blocks: Iterable[tuple[list[int], list[Record]]], wanted: Wanted, problems: Problems
) -> Iterator[Cells]:
    """Takes blocks of objects with their lines."""
    telling = wanted.telling_names()
    names: set[str] = set()
    columns: Columns | None = None
    timed: Columns | None = None
    for lines, records in blocks:
        if not records:
            continue
        # Objects may differ in their keys, and the first need not have any metadata.
        present = set[str]().union(*records)
        earlier, columns = columns, choose(sorted(names | present), wanted)
        names |= {name for name in present if folded(name) in telling}
        if earlier and earlier != replace(columns, metadata=earlier.metadata and columns.metadata):
            span = f"{problems.unit}s {lines[0]} and {lines[-1]}"
            raise CommandError(f"the keys change between {span}: give every {problems.unit} the same ones")
        if not timed:
            sample = {name: _column(records[:ROWS_SAMPLED], name) for name in sorted(present)}
            timed = with_time(columns, sample, wanted)
        yield _cells(lines, records, replace(timed, metadata=columns.metadata), problems)


def _records(block: list[str], first: int, problems: Problems) -> tuple[list[int], list[Record]]:
    lines, records = [], []
    for line, text in enumerate(block, first):
        try:
            records.append(_decode(text))
            lines.append(line)
        except (msgspec.DecodeError, RecursionError) as error:
            if text.strip():
                problems.add(line, f"{shown(text.strip())} is not one JSON object ({error})")
    return lines, records


def _cells(lines: list[int], records: list[Record], columns: Columns, problems: Problems) -> Cells:
    column = partial(_column, records)
    for line, record in zip(lines, records, strict=True):
        if type(record.get(columns.player)) in (bool, list, dict):
            problems.mark(line, "player must be a string or a number")
    return Cells(
        columns,
        lines,
        column(columns.player),
        [column(name) for name in columns.scores],
        column(columns.time) if columns.time else None,
        column(columns.metadata) if columns.metadata else None,
        records,
        point_is_certain=True,
    )


def _column(records: list[Record], name: str) -> list[str]:
    values = [record.get(name) for record in records]
    return [value if type(value) is str else _text(value) for value in values]


def _text(value: object) -> str:
    if type(value) in (int, _Fraction, Decimal):
        return str(value)
    return "" if value is None else _encode(value).decode()
