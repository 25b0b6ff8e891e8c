"""Reads JSON Lines: one object a line."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from rankband_cli.failures import CommandError
from rankband_cli.transfer.columns import Cells, Columns, Wanted, choose, folded
from rankband_cli.transfer.problems import Problems, shown

_Record = dict[str, Any]


class _Fraction(str):
    """A JSON number with a point or an exponent, kept as it was written so that it never becomes a float."""


_decode = msgspec.json.Decoder(_Record, float_hook=_Fraction).decode
_encode = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.encode())).encode


def read_json_lines(blocks: Iterable[list[str]], wanted: Wanted, problems: Problems) -> Iterator[Cells]:
    telling = wanted.telling_names()
    names: set[str] = set()
    columns = None
    first = 1
    for block in blocks:
        lines, records = _records(block, first, problems)
        first += len(block)
        if not records:
            continue
        # Objects may differ in their keys, and the first need not have any metadata.
        present = set[str]().union(*records)
        earlier, columns = columns, choose(sorted(names | present), wanted)
        names |= {name for name in present if folded(name) in telling}
        if earlier and earlier != replace(columns, metadata=earlier.metadata and columns.metadata):
            raise CommandError(
                f"the keys change between lines {lines[0]} and {lines[-1]}: give every line the same ones"
            )
        yield _cells(lines, records, columns, problems)


def _records(block: list[str], first: int, problems: Problems) -> tuple[list[int], list[_Record]]:
    lines, records = [], []
    for line, text in enumerate(block, first):
        try:
            records.append(_decode(text))
            lines.append(line)
        except (msgspec.DecodeError, RecursionError) as error:
            if text.strip():
                problems.add(line, f"{shown(text.strip())} is not one JSON object ({error})")
    return lines, records


def _cells(lines: list[int], records: list[_Record], columns: Columns, problems: Problems) -> Cells:
    def column(name: str) -> list[str]:
        values = [record.get(name) for record in records]
        return [value if type(value) is str else _text(value) for value in values]

    for line, record in zip(lines, records, strict=True):
        if type(record.get(columns.player)) in (bool, list, dict):
            problems.add(line, "player must be a string or a number")
    return Cells(
        columns,
        lines,
        column(columns.player),
        [column(name) for name in columns.scores],
        column(columns.time) if columns.time else None,
        column(columns.metadata) if columns.metadata else None,
        point_is_certain=True,
    )


def _text(value: object) -> str:
    if type(value) in (int, _Fraction):
        return str(value)
    return "" if value is None else _encode(value).decode()
