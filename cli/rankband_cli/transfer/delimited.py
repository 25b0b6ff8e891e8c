"""Reads CSV as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from operator import itemgetter

from rankband_cli.failures import CommandError
from rankband_cli.transfer.columns import Cells, Columns, Wanted, export_header
from rankband_cli.transfer.escaping import unescaped
from rankband_cli.transfer.header import (
    DELIMITERS,
    NO_RESULT,
    WHOLE_ROW_QUOTED,
    Header,
    find_header,
    is_score,
    malformed,
    number_columns,
)
from rankband_cli.transfer.lines import LINE_CHARACTERS_MAX
from rankband_cli.transfer.problems import Problems, shown
from rankband_cli.transfer.time_column import ROWS_SAMPLED, with_time

TITLE_LINES_MAX = 50
_EXPORTED_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z")
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Layout:
    """None is found out from the file."""

    delimiter: str | None
    # Whether export wrote the file, which its header and its first time show.
    escaped: bool | None
    header: bool | None


@dataclass(frozen=True)
class _Block:
    lines: list[int]
    rows: list[list[str]]
    text: str


def read_csv(blocks: Iterator[list[str]], wanted: Wanted, layout: Layout, problems: Problems) -> Iterator[Cells]:
    csv.field_size_limit(LINE_CHARACTERS_MAX)
    top: list[str] = []
    for lines in blocks:
        top += lines
        if len(top) > TITLE_LINES_MAX:
            break
    first_lines, delimiters = top[: TITLE_LINES_MAX + 1], layout.delimiter or DELIMITERS
    if layout.header is False:
        header, columns = number_columns(first_lines, wanted, delimiters)
    else:
        header, columns = find_header(first_lines, wanted, delimiters, certain=bool(layout.header))
    title = " ".join("".join(top[: max(header.last_line - 1, 0)]).split())
    parsed = _parse(chain([top[header.last_line :]], blocks), header)
    opening, sample = _opening(parsed)
    by_name = dict(zip(header.names, zip_longest(*sample, fillvalue=""), strict=False))
    columns = with_time(columns, dict.fromkeys(header.names, ()) | by_name, wanted)
    escaped = bool(sample) and _is_exported(header.names, sample[0]) if layout.escaped is None else layout.escaped
    for block in chain(opening, parsed):
        if not escaped and '"' in block.text:
            _refuse_swallowed_rows(block, header, columns)
        block = _squared(block, header, header.names.index(columns.player), problems)
        if block.rows:
            yield _cells(block, header, columns, escaped, title)


def _opening(blocks: Iterator[_Block]) -> tuple[list[_Block], list[list[str]]]:
    """Takes enough blocks for a sample of rows, and returns both."""
    taken: list[_Block] = []
    sample: list[list[str]] = []
    for block in blocks:
        taken.append(block)
        sample += islice(
            (row for row in block.rows if len(row) > 1 and "".join(row).strip()), ROWS_SAMPLED - len(sample)
        )
        if len(sample) == ROWS_SAMPLED or sum(len(one.text) for one in taken) > LINE_CHARACTERS_MAX:
            break
    return taken, sample


def _parse(blocks: Iterator[list[str]], header: Header) -> Iterator[_Block]:
    unread: list[str] = []

    def further_lines() -> Iterator[str]:
        """For a quoted cell that goes on past its block."""
        for lines in blocks:
            unread.extend(lines)
            yield from lines

    first = header.last_line + 1
    for block in blocks:
        unread += block
        while size := len(unread):
            # Strict, or a stray quote would swallow the rows after it.
            source = chain(unread[:], further_lines())
            reader = csv.reader(source, delimiter=header.delimiter, skipinitialspace=True, strict=True)
            starts, rows = [first], []
            try:
                if '"' not in "".join(unread):
                    starts, rows = list(range(first, first + size + 1)), list(islice(reader, size))
                while reader.line_num < size:
                    rows.append(next(reader))
                    starts.append(first + reader.line_num)
            except csv.Error as error:
                raise malformed(starts[-1], error) from None
            first = starts.pop()
            yield _Block(starts, rows, "".join(unread[: reader.line_num]))
            del unread[: reader.line_num]


def _refuse_swallowed_rows(block: _Block, header: Header, columns: Columns) -> None:
    """Two stray quotes make one valid cell of all that is between them, which shows as rows inside the cell."""
    player, score = header.names.index(columns.player), header.names.index(columns.scores[0])
    width = _width(header)
    for line, next_line, row in zip(block.lines, [*block.lines[1:], 0], block.rows, strict=True):
        if next_line == line + 1:
            continue
        inner = [text.split(header.delimiter) for text in _LINE_END.split(header.delimiter.join(row))]
        results = [cells[score] for cells in inner if len(cells) >= width and cells[player]]
        # A note may have lines and separators by right. An id has not, whatever stands where the scores would.
        in_the_id = len(results) > 1 and player < len(row) and _LINE_END.search(row[player])
        if in_the_id or sum(is_score(cell) or cell.strip().upper() in NO_RESULT for cell in results) > 1:
            raise CommandError(
                f"line {line} opens a quote that closes on line {line + len(inner) - 1}, and would make one cell of "
                "the rows between: quote each cell that holds a quote, and double the quote inside it"
            )


def _width(header: Header) -> int:
    return max(index for index, name in enumerate(header.names) if name.strip()) + 1


def _squared(block: _Block, header: Header, player_index: int, problems: Problems) -> _Block:
    """Drops empty rows, and gives the others the header's width."""
    width = _width(header)
    lengths = set(map(len, block.rows))
    if lengths == {width} and all(map(str.strip, map(itemgetter(player_index), block.rows))):
        return block
    lines, rows = [], []
    for line, row in zip(block.lines, block.rows, strict=True):
        if len(row) > width and "".join(row[width:]).strip():
            problem = f"has more cells than the table has columns: quote any cell that holds {header.delimiter!r}"
            problems.add(line, f"the row {problem}{', and name every column' * bool(header.last_line)}")
        elif row and header.delimiter in row[0] and not "".join(row[1:]).strip() and _is_whole_row(row[0], header):
            problems.add(line, f"the row {WHOLE_ROW_QUOTED}")
        elif len(row) == 1 and row[0].strip():
            problems.add(line, f"{shown(row[0])} is not a row of the table, as it has no {header.delimiter!r}")
        elif "".join(row).strip():
            lines.append(line)
            rows.append(row[:width] + [""] * (width - len(row)))
    return _Block(lines, rows, block.text)


def _is_whole_row(cell: str, header: Header) -> bool:
    cells = cell.split(header.delimiter)
    return len(cells) >= _width(header) and any(is_score(one.strip('"')) for one in cells)


def _is_exported(names: list[str], row: list[str]) -> bool:
    time = dict(zip(names, row, strict=False)).get("time", "")
    return set(export_header(1)) <= set(names) and _EXPORTED_TIME.fullmatch(time) is not None


def _cells(block: _Block, header: Header, columns: Columns, escaped: bool, title: str) -> Cells:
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
        block.rows,
        title,
        exported=escaped,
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
