"""What is wrong with an import's input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

PROBLEMS_NAMED_MAX = 20
_SHOWN_CHARACTERS_MAX = 60


@dataclass
class Problems:
    """Counts faults, and keeps the earliest few with their lines."""

    count: int = 0
    named: list[tuple[int, str]] = field(default_factory=list)

    def add(self, line: int, message: str) -> None:
        self.count += 1
        if len(self.named) < PROBLEMS_NAMED_MAX or line < self.named[-1][0]:
            self.named = sorted([*self.named, (line, message)])[:PROBLEMS_NAMED_MAX]

    def convert(
        self, read: Callable[[str], T], name: str, cells: Sequence[str], lines: Sequence[int], filler: T
    ) -> list[T]:
        """Reads each cell of a column. One that raises ValueError is noted, and `filler` takes its place."""
        values = []
        for cell, line in zip(cells, lines, strict=True):
            try:
                values.append(read(cell))
            except ValueError as error:
                self.add(line, f"{name} {error}")
                values.append(filler)
        return values


def shown(text: str) -> str:
    """Quotes a piece of the input for a message: short, and with nothing that a terminal would obey."""
    return repr(text[:_SHOWN_CHARACTERS_MAX]) + "..." * (len(text) > _SHOWN_CHARACTERS_MAX)
