"""What is wrong with an import's input."""

from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

PROBLEMS_NAMED_MAX = 20
SKIPPED_NAMED_MAX = 10_000
_SHOWN_CHARACTERS_MAX = 60


class UnclearError(ValueError):
    """A cell has two readings. It needs an option, and is not a bad row to be skipped."""


@dataclass
class Problems:
    """Counts faults, and keeps the earliest few with their lines."""

    named_max: int = PROBLEMS_NAMED_MAX
    # What the numbers count: the items of a JSON list need not have a line each.
    unit: str = "line"
    count: int = 0
    # A row may have several faults.
    rows: int = 0
    named: list[tuple[int, str]] = field(default_factory=list)
    first_unclear: tuple[int, str] | None = None
    # The lines of rows that have a bad cell and are still in their block.
    marked: set[int] = field(default_factory=set)

    def add(self, line: int, message: str) -> None:
        self.count += 1
        self.rows += line not in self.marked
        if len(self.named) < self.named_max or line < self.named[-1][0]:
            insort(self.named, (line, message))
            del self.named[self.named_max :]

    def mark(self, line: int, message: str) -> None:
        """Notes a bad cell of a row that goes on to be checked."""
        self.add(line, message)
        self.marked.add(line)

    def convert(
        self, read: Callable[[str], T], name: str, cells: Sequence[str], lines: Sequence[int], filler: T
    ) -> list[T]:
        """Reads each cell of a column. One that raises ValueError is noted, and `filler` takes its place."""
        values = []
        for cell, line in zip(cells, lines, strict=True):
            try:
                values.append(read(cell))
            except ValueError as error:
                self.mark(line, f"{name} {error}")
                if isinstance(error, UnclearError) and not self.first_unclear:
                    self.first_unclear = (line, f"{name} {error}")
                values.append(filler)
        return values

    def placed(self, line: int, message: str) -> str:
        return f"{self.unit} {line}: {message}" if line else message


def shown(text: str) -> str:
    """Quotes a piece of the input for a message: short, and with nothing that a terminal would obey."""
    return repr(text[:_SHOWN_CHARACTERS_MAX]) + "..." * (len(text) > _SHOWN_CHARACTERS_MAX)
