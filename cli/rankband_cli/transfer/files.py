"""Reads and checks a whole file of any format."""

import codecs
import re
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import msgspec
from xxhash import xxh3_128

from rankband_cli.failures import CommandError
from rankband_cli.transfer.checking import Checker, Rules
from rankband_cli.transfer.columns import Cells, Wanted, choose, folded, names_a_player
from rankband_cli.transfer.delimited import Layout, read_csv
from rankband_cli.transfer.json_document import find_list, list_items
from rankband_cli.transfer.json_lines import line_records, record_cells
from rankband_cli.transfer.lines import LINE_CHARACTERS_MAX, line_blocks, not_text
from rankband_cli.transfer.problems import PROBLEMS_NAMED_MAX, SKIPPED_NAMED_MAX, Problems
from rankband_cli.transfer.series import Series
from rankband_cli.transfer.spool import Row
from rankband_cli.transfer.unlisted import Beginnings

_NOTES = r"\s*+(?:(?://|#|```).*\s+)*+"
_JSON = re.compile(_NOTES + r'(?:\{\s*["}]|\[\s*(?:[{\]]|\[\s*["\d{]))')
# An object that is closed on its line, and is not followed by what could go on a document.
_JSON_LINES = re.compile(_NOTES + r"(\{[^\r\n]*\})[ \t,]*+[\r\n]\s*+[^,\]}\"]")

# Gives the file's bytes from its start, each time that it is called. Several may be read at once.
Chunks = Callable[[], Iterable[bytes]]


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None is found out from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    escaped: bool | None = None
    header: bool | None = None


class FileReader:
    def __init__(self, dialect: Dialect, wanted: Wanted, rules: Rules) -> None:
        self._dialect = dialect
        self._wanted = wanted
        self._content = xxh3_128()
        self.rules = rules
        self.problems = Problems(SKIPPED_NAMED_MAX if rules.skip_bad_rows else PROBLEMS_NAMED_MAX)
        self.checker = Checker(rules, self.problems)

    def rows(self, chunks: Chunks, series: Series | None = None) -> Iterator[Iterable[Row]]:
        return self.checker.rows(self._cells(chunks), series)

    def settled(self) -> "FileReader | None":
        """A reader to start again with, if some cells had two readings and the file's other rows allow only one."""
        rules = self.checker.settled_rules()
        return FileReader(self._dialect, self._wanted, rules) if rules != self.rules else None

    def identity(self) -> bytes:
        """The values alone would not do: two matches with one result may differ only in a column that is ignored."""
        return self._content.digest() + self.checker.meaning()

    def known_start(
        self, chunks: Chunks, id_of: Callable[[bytes], str], known: Container[str]
    ) -> tuple[str, int] | None:
        """The id and the rows of the longest beginning of the file that is `known`."""
        if self.problems.unit != "line":
            return None  # The first release read no JSON document.
        reader = FileReader(self._dialect, self._wanted, self.rules)
        lines = chain.from_iterable(line_blocks(chunks(), self._dialect.encoding))
        beginnings = reader.checker.beginnings = Beginnings(lines, id_of, known, self.rules.hashed_columns)
        deque(reader.rows(chunks), 0)
        return beginnings.longest()

    def _hashed(self, lines: list[str]) -> list[str]:
        # Git and editors change line ends unasked, and that makes no new file.
        self._content.update("".join(lines).replace("\r\n", "\n").encode())
        return lines

    def _cells(self, chunks: Chunks) -> Iterator[Cells]:
        dialect = self._dialect
        start = _start(chunks(), dialect.encoding)
        if not start.strip():
            raise CommandError("the file is empty: check the step that made it")
        if not _JSON.match(start):
            layout = Layout(dialect.delimiter, dialect.escaped, dialect.header)
            return read_csv(self._lines(chunks), self._wanted, layout, self.problems)
        if self.rules.decimal_mark == ",":
            raise CommandError("JSON numbers have a decimal point: leave out --decimal-mark")
        if dialect.header is False:
            raise CommandError("JSON names its values: leave out --no-header")
        if _is_json_lines(start) or _is_one_row(start, self._wanted):
            blocks = record_cells(line_records(self._lines(chunks), self.problems), self._wanted, self.problems)
        else:
            blocks = self._document(chunks)
        return (replace(cells, exported=True) for cells in blocks) if dialect.escaped else blocks

    def _lines(self, chunks: Chunks) -> Iterator[list[str]]:
        return map(self._hashed, line_blocks(chunks(), self._dialect.encoding))

    def _document(self, chunks: Chunks) -> Iterator[Cells]:
        def hashed(text: str) -> str:
            self._content.update(text.replace("\r", "").encode())
            return text

        self.problems.unit = "item"
        if (path := find_list(map(hashed, self._texts(chunks)))) is None:
            return
        # What is around the list may be all that tells one match from another.
        title = self._content.hexdigest() if path else ""
        for cells in record_cells(list_items(self._texts(chunks), path, self.problems), self._wanted, self.problems):
            yield replace(cells, title=title)

    def _texts(self, chunks: Chunks) -> Iterator[str]:
        try:
            texts = codecs.iterdecode(chunks(), self._dialect.encoding)
            yield from filter(None, chain([next(texts).removeprefix("\ufeff")], texts))
        except UnicodeError:
            raise not_text("the file", self._dialect.encoding) from None


def _start(chunks: Iterable[bytes], encoding: str) -> str:
    """Enough to tell the format by. Bytes that are not text are reported when the file is read."""
    start = bytearray()
    for chunk in chunks:
        start += chunk
        if len(start) > LINE_CHARACTERS_MAX or start.count(b"\n") > 100:
            break
    return start.decode(encoding, "replace").removeprefix("\ufeff")


def _is_json_lines(text: str) -> bool:
    """A first line that leaves a list open ends with that list's first item, and not with its own object."""
    if not (match := _JSON_LINES.match(text)):
        return False
    marks = re.sub(r'"(?:[^"\\]|\\.)*+"', "", match[1])
    return marks.count("[") <= marks.count("]")


def _is_one_row(text: str, wanted: Wanted) -> bool:
    """Whether a file's only line is a score, and not a wrapper that has a name and a total beside its list."""
    try:
        record = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return False
    if "\n" in text.strip():
        return False
    lists = b"".join(value for value in map(bytes, record.values()) if re.search(rb"\[\s*[{\]]", value)).decode()
    try:
        columns = choose(list(record), wanted)
    except CommandError:
        return not lists
    inner_names = {folded(name) for name in re.findall(r'"([^"]*+)"\s*+:', lists)}
    like_a_wrapper = folded(columns.scores[0]) == "total" or inner_names & wanted.telling_names()
    return not (lists and like_a_wrapper) or names_a_player(columns.player)
