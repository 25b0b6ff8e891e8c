"""Reads the spellings of a score that files hold, and refuses those with two meanings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

from rankband import ScoreError, parse_score
from rankband.durations import to_seconds
from rankband.scores import Format, TooPreciseError, round_score
from rankband_cli.transfer.problems import UnclearError, shown

_TYPOGRAPHY = str.maketrans("０１２３４５６７８９．，－−–\u00a0\u202f\u2009’", "0123456789.,---   '")
_SIGNED = re.compile(r"(?:(-)|\+)?([\d.,' ]*\d\.?)([eE][+-]?\d+)?", re.ASCII)
_ACCOUNTING_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
_SMALL_INTEGERS = re.compile(r"(?:-?\d{1,18}+\n)*+-?\d{1,18}", re.ASCII)
_TWO_MEANINGS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_MAY_HOLD_TWO_MEANINGS = re.compile(r"\.\d{3}(?!\d)")
_CLOCK_MARK = re.compile(r"(?::|\.(?=\d\d\.\d{3}))\d\d([.,])\d")
_COMMA_CLOCK = re.compile(r"\d+,\d\d,\d+")
# Thousands, or Indian lakhs, which only commas group, and then any decimals.
_GROUPED = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}([{other}' ])(?:\d{{3}}\1)*\d{{3}}{lakhs})(?:[{mark}]\d*)?")
    for mark, other, lakhs in ((".", ",", r"|[1-9]\d{0,2},(?:\d\d,)+\d{3}"), (",", ".", ""))
}


@dataclass(frozen=True)
class Numbers:
    """How to read one column."""

    decimals: int
    # The decimal mark, if the user gave it.
    mark: str | None = None
    # Whether "1.234" may be taken as a little over one without asking.
    point_trusted: bool = False
    format: Format = "number"
    rounding: bool = False

    def plain(self, cells: Sequence[str]) -> list[int] | None:
        """A whole column at once, if it is all as a program would write it."""
        text = "\n".join(cells)
        if not self.decimals and _SMALL_INTEGERS.fullmatch(text) and text.count("\n") == len(cells) - 1:
            return list(map(int, cells))
        doubtful = not (self.mark or self.point_trusted) and _MAY_HOLD_TWO_MEANINGS.search(text)
        if doubtful or self.mark == "," or (self.format == "time" and "+" in text):
            return None
        try:
            return list(map(parse_score, cells, repeat(self.decimals), repeat(self.format)))
        except ScoreError:
            return None

    def read(self, cell: str) -> int:
        plain = self._plainly(cell)
        try:
            return (round_score if self.rounding else parse_score)(plain, self.decimals, self.format)
        except TooPreciseError as error:
            raise ValueError(f"{error}: add --round to take the nearest score") from None

    def _plainly(self, cell: str) -> str:
        """The cell as `parse_score` takes it."""
        text = cell.strip().translate(_TYPOGRAPHY)
        if not text:
            raise ValueError("is empty: fill it in, or delete the row")
        if self.format == "time":
            if text.startswith("+"):
                raise ValueError(f"{shown(cell)} looks like a gap to the leader: give each player's own time")
            if to_seconds(text):
                return text
            if _COMMA_CLOCK.fullmatch(text):
                raise UnclearError(f"{shown(cell)} could be minutes or lakhs of seconds: write it like 1:23.456")
        if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
            text = f"-{negative[1] or negative[2]}"
        signed = _SIGNED.fullmatch(text)
        if not signed:
            return cell
        sign, digits, exponent = signed.groups("")
        doubt = _TWO_MEANINGS.fullmatch(digits)
        if doubt and not (self.mark or exponent or (self.point_trusted and doubt[1] == ".")):
            raise UnclearError(
                f"{shown(cell)} could have a decimal mark or a thousands mark: "
                "give --decimal-mark . if the file writes a half as 0.5, or --decimal-mark , if as 0,5"
            )
        for mark in self.mark or (doubt[1] if doubt else ".,"):
            if _GROUPED[mark].fullmatch(digits):
                whole, point, fraction = digits.partition(mark)
                return sign + re.sub(r"\D", "", whole) + "." * len(point) + fraction + exponent
        if self.format == "time":
            raise ValueError(f"{shown(cell)} is not a time such as 1:07.075 or 2:03:10")
        if to_seconds(text):
            raise ValueError(
                f"{shown(cell)} is not a number: its groups are not thousands, and a time needs --format time"
            )
        raise ValueError(f"{shown(cell)} is not a number{f' with the decimal mark {self.mark!r}' if self.mark else ''}")


def clock_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks in times such as 1:07,075 or 1.07.075, which show how the same column means 59,123."""
    return set(_CLOCK_MARK.findall("\n".join(cells)))
