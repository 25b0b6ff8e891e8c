"""Reads the spellings of a score that files hold, and refuses those with two meanings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

from rankband import ScoreError, parse_score
from rankband_cli.transfer.problems import shown

_TYPOGRAPHY = str.maketrans("０１２３４５６７８９．，－−–\u00a0\u202f\u2009’", "0123456789.,---   '")
_SIGNED = re.compile(r"(?:(-)|\+)?([\d.,' ]*\d\.?)([eE][+-]?\d+)?", re.ASCII)
_ACCOUNTING_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
_SMALL_INTEGERS = re.compile(r"(?:-?\d{1,18}+\n)*+-?\d{1,18}", re.ASCII)
_TWO_MEANINGS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_MAY_HOLD_TWO_MEANINGS = re.compile(r"\.\d{3}(?!\d)")
# Thousands, or Indian lakhs, and then any decimals.
_GROUPED = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}([{other}' ])(?:(?:\d{{3}}\1)*|(?:\d\d\1)*)\d{{3}})(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Numbers:
    """How to read one column."""

    decimals: int
    # The decimal mark, if the user gave it.
    mark: str | None = None
    # Whether "1.234" may be taken as a little over one without asking.
    point_trusted: bool = False

    def plain(self, cells: Sequence[str]) -> list[int] | None:
        """A whole column at once, if it is all as a program would write it."""
        text = "\n".join(cells)
        if not self.decimals and _SMALL_INTEGERS.fullmatch(text) and text.count("\n") == len(cells) - 1:
            return list(map(int, cells))
        doubtful = not (self.mark or self.point_trusted) and _MAY_HOLD_TWO_MEANINGS.search(text)
        if doubtful or self.mark == ",":
            return None
        try:
            return list(map(parse_score, cells, repeat(self.decimals)))
        except ScoreError:
            return None

    def read(self, cell: str) -> int:
        text = cell.strip().translate(_TYPOGRAPHY)
        if not text:
            raise ValueError("is empty: fill it in, or delete the row")
        if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
            text = f"-{negative[1] or negative[2]}"
        signed = _SIGNED.fullmatch(text)
        if not signed:
            return parse_score(cell, self.decimals)
        sign, digits, exponent = signed.groups("")
        doubt = _TWO_MEANINGS.fullmatch(digits)
        if doubt and not (self.mark or exponent or (self.point_trusted and doubt[1] == ".")):
            raise ValueError(
                f"{shown(cell)} could have a decimal mark or a thousands mark: "
                "give --decimal-mark . if the file writes a half as 0.5, or --decimal-mark , if as 0,5"
            )
        for mark in self.mark or (doubt[1] if doubt else ".,"):
            if _GROUPED[mark].fullmatch(digits):
                whole, point, fraction = digits.partition(mark)
                return parse_score(
                    sign + re.sub(r"\D", "", whole) + "." * len(point) + fraction + exponent, self.decimals
                )
        raise ValueError(f"{shown(cell)} is not a number{f' with the decimal mark {self.mark!r}' if self.mark else ''}")
