"""Notices ids that a spreadsheet has rounded. It keeps 15 digits of a number, so players can merge."""

import re
from collections.abc import Sequence

from rankband_cli.failures import CommandError
from rankband_cli.transfer.problems import Problems, shown

_DIGITS_KEPT = 15
# The whole ids of one file in a million have as many zeros there by chance.
_TELLING_ZEROS = 6
# As spreadsheets and data frames write a long number. Without the point or the sign, it may be a hexadecimal id.
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d++[eE]\+?|[eE]\+)\d{2,3}")
_MAY_HOLD_SCIENTIFIC = re.compile(rf"\n{_SCIENTIFIC.pattern}")
_LONG = re.compile(r"\n([1-9]\d{15,19})(?![^\n])", re.ASCII)
_ROUNDED = (
    "is a long id that a spreadsheet has rounded, which can merge players: "
    "get the file again from its source, with that column as text"
)


class LongIds:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        # A few that end in zeros, or None once a whole one has shown that the column was kept as text.
        self._zeroed: set[str] | None = set()

    def check(self, players: Sequence[str], lines: Sequence[int]) -> None:
        text = "\n" + "\n".join(players)
        if _MAY_HOLD_SCIENTIFIC.search(text):
            self._problems.convert(_unrounded, "player", players, lines, "")
        if self._zeroed is None:
            return
        for match in _LONG.finditer(text):
            if match[1][_DIGITS_KEPT:].strip("0"):
                self._zeroed = None
                return
            if len(self._zeroed) < _TELLING_ZEROS:
                self._zeroed.add(match[1])

    def require_whole(self) -> None:
        """Ids that are written out in full show their rounding only together, so this follows the last row."""
        ids = self._zeroed or ()
        if sum(len(one) - _DIGITS_KEPT for one in ids) >= _TELLING_ZEROS:
            raise CommandError(
                f"every long id has only zeros after {_DIGITS_KEPT} digits, so it seems that {shown(min(ids))} "
                f"{_ROUNDED}. If the ids are right, add --exported."
            )


def _unrounded(player: str) -> str:
    if _SCIENTIFIC.fullmatch(player):
        raise ValueError(f"{shown(player)} {_ROUNDED}")
    return player
