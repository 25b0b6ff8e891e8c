"""Finds a CSV file's header and separator in its first lines, or numbers the columns of a file that has none."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

from rankband.durations import to_seconds
from rankband_cli.failures import CommandError
from rankband_cli.transfer.columns import Columns, Wanted, choose, folded
from rankband_cli.transfer.problems import shown

DELIMITERS = ",;\t|"
WHOLE_ROW_QUOTED = "is inside one pair of quotes, which makes it a single cell: remove the quotes around each row"
_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\)?")
NO_RESULT = frozenset({"", "-", "N/A", "DNF", "DNS", "DQ", "DSQ"})
_YEAR_OR_ROUND = re.compile(r"(?:19|20)?\d\d?")
_NO_HEADER = "add --no-header, and give the columns by number, as in --player 1 --score 2"


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    last_line: int


def find_header(top: list[str], wanted: Wanted, delimiters: str, certain: bool) -> tuple[Header, Columns]:
    """The first row that names a player and a score. `certain` takes it even if it looks like data."""
    rows = sorted((row for delimiter in delimiters for row in _rows(top, delimiter)), key=lambda row: row.last_line)
    telling = wanted.telling_names()
    for header in rows:
        try:
            columns = choose(header.names, wanted)
        except CommandError:
            continue
        # A player may be called Team or Pilot, so only a year or a round is taken for a name on that evidence.
        score = columns.scores[0].strip()
        is_name = _YEAR_OR_ROUND.fullmatch(score) and _has_known_name(header)
        if not certain and (is_score(score) or score in NO_RESULT) and not is_name:
            raise CommandError(
                f"line {header.last_line} looks like a row of data, and would be lost as the header: "
                f"{_NO_HEADER}. If it is the header, add --header."
            )
        return header, columns
    likeliest = max(rows, key=lambda row: (sum(folded(name) in telling for name in row.names), _width(row)))
    _refuse_quoted_rows(top, delimiters)
    if not certain and any(map(is_score, likeliest.names)) and not _has_known_name(likeliest):
        raise CommandError(
            f"the file seems to have no header, as line {likeliest.last_line} looks like a row of data: {_NO_HEADER}. "
            "If that line is the header, add --header, and name the columns with --player and --score."
        )
    return likeliest, choose(likeliest.names, wanted)


def number_columns(top: list[str], wanted: Wanted, delimiters: str) -> tuple[Header, Columns]:
    def fit(delimiter: str) -> tuple[int, bool, int, str]:
        widths = Counter(len(row.names) for row in _rows(top, delimiter) if len(row.names) > 1)
        [(width, rows)] = widths.most_common(1) or [(1, 0)]
        # Names and decimals may have a comma in every row, which is seldom so of another separator.
        return rows, delimiter != ",", width, delimiter

    _refuse_quoted_rows(top, delimiters)
    *_, width, delimiter = max(map(fit, delimiters))
    names = [str(number) for number in range(1, width + 1)]
    if width > 2 and not (wanted.player and wanted.scores):
        raise CommandError(f"the file has {width} columns: give --player and --score as numbers from 1 to {width}")
    if width < 2:
        raise CommandError("found only one column: name what separates the cells with --delimiter")
    player = wanted.player or ("2" if "1" in wanted.scores else "1")
    scores = wanted.scores or ["2" if player == "1" else "1"]
    return Header(names, delimiter, 0), choose(names, replace(wanted, player=player, scores=scores))


def is_score(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()) or to_seconds(cell))


def malformed(line: int, error: csv.Error) -> CommandError:
    return CommandError(
        f"line {line} has a stray or unclosed quote ({error}): quote the whole cell, and double any inside"
    )


def _has_known_name(row: Header) -> bool:
    return not Wanted().telling_names().isdisjoint(map(folded, row.names))


def _rows(top: list[str], delimiter: str) -> list[Header]:
    reader = csv.reader(top, delimiter=delimiter, skipinitialspace=True)
    try:
        return [Header(row, delimiter, reader.line_num) for row in reader]
    except csv.Error as error:
        raise malformed(reader.line_num, error) from None


def _width(row: Header) -> int:
    return sum(map(bool, row.names))


def _refuse_quoted_rows(top: list[str], delimiters: str) -> None:
    """A spreadsheet saves a file so after opening it with the wrong separator."""
    whole = re.compile(rf'"(?=.*[{re.escape(delimiters)}].*")(?:[^"]|"")*+"[,;\t\s]*')
    lines = [(number, line) for number, line in enumerate(top, 1) if line.strip()]
    quoted = [(number, line) for number, line in lines if whole.fullmatch(line)]
    if 2 * len(quoted) > len(lines):
        number, line = quoted[0]
        raise CommandError(f"line {number}, {shown(line.strip())}, {WHOLE_ROW_QUOTED}")
