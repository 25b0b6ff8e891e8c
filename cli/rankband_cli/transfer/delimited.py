"""Reads CSV as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter

from rankband_cli.failures import CommandError
from rankband_cli.transfer.columns import Cells, Columns, Wanted, choose, export_header, folded
from rankband_cli.transfer.escaping import unescaped
from rankband_cli.transfer.lines import LINE_CHARACTERS_MAX
from rankband_cli.transfer.problems import Problems, shown

TITLE_LINES_MAX = 50
_DELIMITERS = ",;\t|"
_EXPORTED_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z")


@dataclass(frozen=True)
class _Header:
    names: list[str]
    delimiter: str
    last_line: int


@dataclass(frozen=True)
class _Block:
    lines: list[int]
    rows: list[list[str]]
    text: str


def read_csv(
    blocks: Iterator[list[str]], wanted: Wanted, delimiter: str | None, escaped: bool | None, problems: Problems
) -> Iterator[Cells]:
    """`escaped` says whether export wrote the file. None tells from its header and its first time."""
    csv.field_size_limit(LINE_CHARACTERS_MAX)
    top: list[str] = []
    for lines in blocks:
        top += lines
        if len(top) > TITLE_LINES_MAX:
            break
    header = _find_header(top[: TITLE_LINES_MAX + 1], wanted, delimiter or _DELIMITERS)
    columns = choose(header.names, wanted)
    for parsed in _parse(chain([top[header.last_line :]], blocks), header):
        block = _squared(parsed, header, header.names.index(columns.player), problems)
        if block.rows:
            if escaped is None:
                escaped = _is_exported(header.names, block.rows[0])
            yield _cells(block, header, columns, escaped)


def _find_header(top: list[str], wanted: Wanted, delimiters: str) -> _Header:
    """The first row that names a player and a score or, to word the error, the likeliest."""
    candidates = []
    for delimiter in delimiters:
        reader = csv.reader(top, delimiter=delimiter, skipinitialspace=True)
        try:
            candidates += [_Header(row, delimiter, reader.line_num) for row in reader]
        except csv.Error as error:
            raise _malformed(reader.line_num, error) from None
    candidates.sort(key=lambda header: header.last_line)
    for header in candidates:
        try:
            choose(header.names, wanted)
        except CommandError:
            continue
        return header
    telling = wanted.telling_names()
    return max(
        candidates,
        key=lambda header: (sum(folded(name) in telling for name in header.names), sum(map(bool, header.names))),
    )


def _parse(blocks: Iterable[list[str]], header: _Header) -> Iterator[_Block]:
    unreported: list[str] = []

    def remembered(lines: list[str]) -> list[str]:
        unreported.extend(lines)
        return lines

    source = chain.from_iterable(map(remembered, blocks))
    # Strict, or a stray quote would swallow the rows after it.
    reader = csv.reader(source, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    first = header.last_line + 1
    line = first
    reported = 0
    lines: list[int] = []
    rows: list[list[str]] = []
    due = 0
    try:
        for row in reader:
            rows.append(row)
            lines.append(line)
            line = first + reader.line_num
            if line >= due:
                yield _Block(lines, rows, "".join(islice(unreported, reader.line_num - reported)))
                del unreported[: reader.line_num - reported]
                reported = reader.line_num
                # The next block ends with the first row that needs more input, which bounds its size.
                due = line + len(unreported) + 1
                lines, rows = [], []
    except csv.Error as error:
        raise _malformed(line, error) from None
    yield _Block(lines, rows, "".join(unreported))


def _malformed(line: int, error: csv.Error) -> CommandError:
    return CommandError(
        f"line {line} has a stray or unclosed quote ({error}): quote the whole cell, and double any inside"
    )


def _squared(block: _Block, header: _Header, player_index: int, problems: Problems) -> _Block:
    """Drops empty rows, and gives the others the header's width."""
    width = max(index for index, name in enumerate(header.names) if name.strip()) + 1
    lengths = set(map(len, block.rows))
    if lengths == {width} and all(map(str.strip, map(itemgetter(player_index), block.rows))):
        return block
    lines, rows = [], []
    for line, row in zip(block.lines, block.rows, strict=True):
        if len(row) > width and "".join(row[width:]).strip():
            problem = f"has more cells than the header has names: quote any cell that holds {header.delimiter!r}"
            problems.add(line, f"the row {problem}, and name every column")
        elif len(row) == 1 and row[0].strip():
            problems.add(line, f"{shown(row[0])} is not a row of the table, as it has no {header.delimiter!r}")
        elif "".join(row).strip():
            lines.append(line)
            rows.append(row[:width] + [""] * (width - len(row)))
    return _Block(lines, rows, block.text)


def _is_exported(names: list[str], row: list[str]) -> bool:
    return set(export_header(1)) <= set(names) and _EXPORTED_TIME.fullmatch(row[names.index("time")]) is not None


def _cells(block: _Block, header: _Header, columns: Columns, escaped: bool) -> Cells:
    def column(name: str) -> list[str]:
        index = header.names.index(name)
        return [row[index] for row in block.rows]

    def text(name: str) -> Sequence[str]:
        cells = column(name)
        if escaped:
            return list(map(unescaped, cells)) if "'" in block.text else cells
        return _trimmed(cells, block.text)

    return Cells(
        columns,
        block.lines,
        text(columns.player),
        [column(name) for name in columns.scores],
        column(columns.time) if columns.time else None,
        text(columns.metadata) if columns.metadata else None,
        point_is_certain=escaped and header.delimiter == ",",
        point_is_likely=header.delimiter == ",",
    )


def _trimmed(cells: list[str], source: str) -> list[str]:
    """Drops the spaces around a cell, unless the file quotes them."""
    stripped = list(map(str.strip, cells))
    if stripped == cells or '"' not in source:
        return stripped
    # The csv module does not say which cells were quoted.
    quoted = {text.replace('""', '"') for text in re.findall(r'"((?:[^"]|"")*+)"', source)}
    return [cell if cell in quoted else bare for cell, bare in zip(cells, stripped, strict=True)]
