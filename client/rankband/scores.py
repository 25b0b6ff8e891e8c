"""Exact conversion between text and the integers that a column holds. No float is involved."""

import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_EVEN, Decimal, localcontext
from typing import Literal

from rankband.durations import to_clock, to_seconds
from rankband.v1.types_pb2 import FORMAT_TIME, Column

Format = Literal["number", "time"]

SCORE_MIN = -(2**63)
SCORE_MAX = 2**63 - 1

_DIGITS_MAX = len(str(SCORE_MAX))
_NUMBER = re.compile(r"([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,4}))?", re.ASCII)


class ScoreError(ValueError):
    """Text that a column cannot hold exactly."""


class TooPreciseError(ScoreError):
    """A score with more decimals than its column."""


def format_of(column: Column) -> Format:
    """Return a column's format, as `parse_score` and `format_score` take it."""
    return "time" if column.format == FORMAT_TIME else "number"


def parse_score(text: str, decimals: int = 0, format: Format | None = None) -> int:
    """Return the integer for `text`: "129.83" with 2 decimals is 12983. Trailing zeros are not decimals.

    A time such as "2:09.83" or "2m 9.83s" is read as seconds, unless `format` is "number".
    """
    whole, _, fraction = text.partition(".")
    if len(fraction) <= decimals and len(whole) + decimals < _DIGITS_MAX:
        # The usual case, which cannot overflow, takes a third of the time without the pattern.
        digits = whole + fraction
        if digits.isdigit() and digits.isascii():
            return int(digits + "0" * (decimals - len(fraction)))
    return _parse_any(text, decimals, format)


def round_score(text: str, decimals: int = 0, format: Format | None = None) -> int:
    """Like `parse_score`, but take the nearest score that the column holds. A half goes to the even one."""
    try:
        return parse_score(text, decimals, format)
    except TooPreciseError:
        exact = Decimal(_number(text, format)[0])
    with localcontext(rounding=ROUND_HALF_EVEN):
        return parse_score(f"{exact:.{decimals}f}", decimals)


def _number(text: str, format: Format | None) -> re.Match[str]:
    if match := _NUMBER.fullmatch(text.strip()):
        return match
    match = _NUMBER.fullmatch(to_seconds(text) or "")
    if match and format != "number":
        return match
    if match:
        raise ScoreError(f"{_quoted(text)} is not a number, and only a board with --format time takes times")
    if format == "time":
        raise ScoreError(f"{_quoted(text)} is not a time such as 1:07.075, 2:03:10, 1h 02m 03s or 67.075")
    raise ScoreError(f"{_quoted(text)} is not a number such as 90, -3 or 129.83")


def _parse_any(text: str, decimals: int, format: Format | None) -> int:
    sign, whole, fraction, exponent = _number(text, format).groups("")
    padded = (whole + fraction).lstrip("0")
    digits = padded.rstrip("0")
    if not digits:
        return 0
    zeros = decimals + int(exponent or 0) - len(fraction) + len(padded) - len(digits)
    if zeros < 0:
        raise TooPreciseError(f"{_quoted(text)} has more decimals than the column's {decimals}")
    if len(digits) + zeros <= _DIGITS_MAX:
        value = int(sign + digits + "0" * zeros)
        if SCORE_MIN <= value <= SCORE_MAX:
            return value
    least, most = format_score(SCORE_MIN, decimals), format_score(SCORE_MAX, decimals)
    raise ScoreError(f"{_quoted(text)} is outside the column's range, {least} to {most}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


def format_score(value: int, decimals: int = 0, format: Format = "number") -> str:
    """Return the text for `value`, with all of the column's decimals: 12980 with 2 is "129.80", or "2:09.80"."""
    if format == "time":
        return to_clock(format_score(value, decimals))
    if not decimals:
        return str(value)
    digits = str(abs(value)).rjust(decimals + 1, "0")
    return f"{'-' if value < 0 else ''}{digits[:-decimals]}.{digits[-decimals:]}"


def parse_scores(texts: Sequence[str], columns: Sequence[Column]) -> list[int]:
    """Parse a score and either all of a board's subscores or none."""
    if len(texts) not in (1, len(columns)):
        raise ScoreError(f"{len(texts)} scores were given, but the board takes {len(columns)}")
    return [parse_score(text, column.decimals, format_of(column)) for text, column in zip(texts, columns, strict=False)]


def format_scores(values: Iterable[int], columns: Sequence[Column]) -> list[str]:
    """Format a score and its subscores as decimal numbers, whatever the columns' format."""
    return [format_score(value, column.decimals) for value, column in zip(values, columns, strict=False)]
