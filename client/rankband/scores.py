"""Exact conversion between decimal text and the integers that a column holds. No float is involved."""

import re
from collections.abc import Iterable, Sequence

from rankband.v1.types_pb2 import Column

SCORE_MIN = -(2**63)
SCORE_MAX = 2**63 - 1

_DIGITS_MAX = len(str(SCORE_MAX))
_NUMBER = re.compile(r"([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,4}))?", re.ASCII)


class ScoreError(ValueError):
    """Text that a column cannot hold exactly."""


def parse_score(text: str, decimals: int = 0) -> int:
    """Return the integer for `text`: "129.83" with 2 decimals is 12983. Trailing zeros are not decimals."""
    whole, _, fraction = text.partition(".")
    if len(fraction) <= decimals and len(whole) + decimals < _DIGITS_MAX:
        # The usual case, which cannot overflow, takes a third of the time without the pattern.
        digits = whole + fraction
        if digits.isdigit() and digits.isascii():
            return int(digits + "0" * (decimals - len(fraction)))
    return _parse_any(text, decimals)


def _parse_any(text: str, decimals: int) -> int:
    match = _NUMBER.fullmatch(text.strip())
    if not match:
        raise ScoreError(f"{_quoted(text)} is not a number such as 90, -3 or 129.83")
    sign, whole, fraction, exponent = match.groups("")
    padded = (whole + fraction).lstrip("0")
    digits = padded.rstrip("0")
    if not digits:
        return 0
    zeros = decimals + int(exponent or 0) - len(fraction) + len(padded) - len(digits)
    if zeros < 0:
        raise ScoreError(f"{_quoted(text)} has more decimals than the column's {decimals}")
    if len(digits) + zeros <= _DIGITS_MAX:
        value = int(sign + digits + "0" * zeros)
        if SCORE_MIN <= value <= SCORE_MAX:
            return value
    least, most = format_score(SCORE_MIN, decimals), format_score(SCORE_MAX, decimals)
    raise ScoreError(f"{_quoted(text)} is outside the column's range, {least} to {most}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


def format_score(value: int, decimals: int = 0) -> str:
    """Return the text for `value`, with all of the column's decimals: 12980 with 2 is "129.80"."""
    if not decimals:
        return str(value)
    digits = str(abs(value)).rjust(decimals + 1, "0")
    return f"{'-' if value < 0 else ''}{digits[:-decimals]}.{digits[-decimals:]}"


def parse_scores(texts: Sequence[str], columns: Sequence[Column]) -> list[int]:
    """Parse a score and either all of a board's subscores or none."""
    if len(texts) not in (1, len(columns)):
        raise ScoreError(f"{len(texts)} scores were given, but the board takes {len(columns)}")
    return [parse_score(text, column.decimals) for text, column in zip(texts, columns, strict=False)]


def format_scores(values: Iterable[int], columns: Sequence[Column]) -> list[str]:
    """Format a score and its subscores."""
    return [format_score(value, column.decimals) for value, column in zip(values, columns, strict=False)]
