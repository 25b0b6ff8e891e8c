"""Reads and checks a whole file of either format."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from xxhash import xxh3_128

from rankband_cli.failures import CommandError
from rankband_cli.transfer.checking import Checker, Rules
from rankband_cli.transfer.columns import Cells, Wanted
from rankband_cli.transfer.delimited import read_csv
from rankband_cli.transfer.json_lines import read_json_lines
from rankband_cli.transfer.lines import line_blocks
from rankband_cli.transfer.problems import Problems
from rankband_cli.transfer.spool import Row

_JSON_LINES = re.compile(r'\s*(?:(?://|#|```).*\s+)*+\{\s*"')
_JSON_ARRAY = re.compile(r"\s*\[\s*\{")


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None is found out from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    escaped: bool | None = None


class FileReader:
    def __init__(self, dialect: Dialect, wanted: Wanted, rules: Rules) -> None:
        self._dialect = dialect
        self._wanted = wanted
        self._rules = rules
        self._content = xxh3_128()
        self.problems = Problems()
        self.checker = Checker(rules, self.problems)

    def rows(self, chunks: Iterable[bytes]) -> Iterator[Iterable[Row]]:
        return self.checker.rows(self._cells(map(self._hashed, line_blocks(chunks, self._dialect.encoding))))

    def identity(self) -> bytes:
        """The values alone would not do: two matches with one result may differ only in a column that is ignored."""
        return self._content.digest() + self.checker.meaning()

    def _hashed(self, lines: list[str]) -> list[str]:
        # Git and editors change line ends unasked, and that makes no new file.
        self._content.update("".join(lines).replace("\r\n", "\n").encode())
        return lines

    def _cells(self, blocks: Iterator[list[str]]) -> Iterator[Cells]:
        top = next(blocks, [])
        top += next(blocks, [])
        start = "".join(top)
        if not start.strip():
            raise CommandError("the file is empty: check the step that made it")
        if _JSON_ARRAY.match(start):
            raise CommandError("the file is one JSON array: write it as JSON Lines, with one object on each line")
        blocks = chain([top], blocks)
        if not _JSON_LINES.match(start):
            return read_csv(blocks, self._wanted, self._dialect.delimiter, self._dialect.escaped, self.problems)
        if self._rules.decimal_mark == ",":
            raise CommandError("JSON numbers have a decimal point: leave out --decimal-mark")
        return read_json_lines(blocks, self._wanted, self.problems)
