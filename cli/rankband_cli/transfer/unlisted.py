"""Finds the start of a log among imports that left only their id, as those of the first release did.

An id is a hash of a file's text and values, so the id of each of this file's beginnings is worked out and looked up.
"""

from collections.abc import Callable, Container, Iterator, Sequence

from xxhash import xxh3_128

from rankband_cli.transfer.series import hash_items


class Beginnings:
    def __init__(self, text: Iterator[str], id_of: Callable[[bytes], str], known: Container[str], columns: int) -> None:
        self._text = text
        self._id_of = id_of
        self._known = known
        self._content = xxh3_128()
        self._values = [xxh3_128() for _ in range(columns)]
        self._line = self._rows = 0
        self._found: tuple[str, int] | None = None

    def add(self, lines: Sequence[int], columns: Sequence[Sequence[object]]) -> None:
        for line, *values in zip(lines, *columns, strict=True):
            self._read_to(line - 1)
            for digest, value in zip(self._values, values, strict=False):
                hash_items(digest, (value,))
            self._rows += 1

    def longest(self) -> tuple[str, int] | None:
        """The import id and the rows of the longest known beginning, once every row is added."""
        self._read_to(self._line + 1)
        return self._found

    def _read_to(self, last_line: int) -> None:
        meaning = b"".join([digest.digest() for digest in self._values])
        for _ in range(self._line, last_line):
            line = next(self._text, "").replace("\r\n", "\n")
            bare = line.rstrip("\r\n")
            # The earlier file may have had no end to its last line.
            for part in (bare, line[len(bare) :]):
                self._content.update(part.encode())
                if self._rows and (import_id := self._id_of(self._content.digest() + meaning)) in self._known:
                    self._found = import_id, self._rows
        self._line = last_line
