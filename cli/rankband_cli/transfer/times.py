"""Reads the spellings of a time that files hold, and refuses those with two meanings."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, tzinfo
from functools import lru_cache

from dateutil import parser

from rankband import to_datetime
from rankband_cli.transfer.problems import UnclearError, shown

_EPOCH = to_datetime(0)
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
# Narrower than fromisoformat, which reads the Unix time 1701011231234 as a day in 1701.
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d++)?+)?+(?:Z|[+-]\d\d:?\d\d)?+)?+", re.ASCII)
_NUMBER = re.compile(r"(\d++)(?:[.,](\d++))?+", re.ASCII)
_COMPACT = re.compile(r"((?:19|20)\d{6})[T _-]?(\d{4}(?:\d\d)?)(Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII)
# Other dates that twelve digits may spell.
_TWELVE_DIGITS = ("%d%m%Y%H%M", "%m%d%Y%H%M", "%y%m%d%H%M%S")
_SPELLED = re.compile(
    r"""(?P<day>.{6,40}?)
    (?: (?:T|,?\ (?:at\ )?) (?P<hour>\d\d?)(?P<colon>[:.])(?P<minute>\d\d)
        (?:(?P=colon)(?P<second>\d\d)(?:[.,](?P<fraction>\d++))?)?
        (?:\ ?(?P<half>[ap])\.?m\.?)? \ ?(?P<utc>Z|UTC|GMT)? (?P<offset>[+-]\d\d(?::?\d\d)?)? )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_NUMERIC_DAY = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?", re.ASCII)
_NAMED_DAY = re.compile(r"(?=.*[a-z]{3})(?:[^:]*\b\d{4}\b[^:]*|\d\d?-[a-z]{3}-\d\d)", re.ASCII | re.IGNORECASE)
# The digits of a Unix time from 1973 to 2286, in seconds, milliseconds, microseconds and nanoseconds.
_UNIX_DIGITS_TO_SECONDS = {9: 9, 10: 10, 12: 9, 13: 10, 15: 9, 16: 10, 18: 9, 19: 10}
ORDERS = frozenset({"dmy", "mdy", "ymd"})
_FILLINGS = (datetime(2000, 1, 1), datetime(2004, 3, 2))
_FIX = "write it like 2025-06-10 or 2025-06-10T14:30:00Z, or leave the column out with --no-time"


def plain_times(cells: Sequence[str], zone: tzinfo) -> list[int] | None:
    """A whole column at once, if it is all ISO 8601."""
    # A column has few shapes, so only those are matched.
    shapes = "\n".join(cells).translate(_DIGITS_TO_ZERO).split("\n")
    if len(shapes) != len(cells) or not all(map(_ISO.fullmatch, set(shapes))):
        return None
    try:
        return _microseconds(list(map(datetime.fromisoformat, cells)), zone)
    except ValueError:
        return None


def read_time(cell: str, zone: tzinfo, order: str | None) -> int:
    """Microseconds since 1970 UTC. A time with no offset is in `zone`."""
    text = " ".join(cell.split())
    if not text:
        raise ValueError("is empty: fill it in, or leave the column out with --no-time")
    if compact := _COMPACT.fullmatch(text):
        try:
            return _microseconds([datetime.fromisoformat("{}T{}{}".format(*compact.groups("")))], zone)[0]
        except ValueError:
            raise ValueError(f"{shown(text)} is not a date: {_FIX}") from None
    number = _NUMBER.fullmatch(text)
    if number and len(text) == len(number[1]) == 12:
        _refuse_compact_date(text)
    if number and len(number[1]) in _UNIX_DIGITS_TO_SECONDS:
        digits = _UNIX_DIGITS_TO_SECONDS[len(number[1])] + 6
        return int((number[1] + (number[2] or "")).ljust(digits, "0")[:digits])
    if number and len(number[1]) == 5:
        raise ValueError(f"{shown(text)} looks like a spreadsheet's day number: {_FIX}")
    spelled = _SPELLED.fullmatch(text)
    if not spelled:
        raise ValueError(f"{shown(text)} is not a date: {_FIX}")
    day = _read_day(spelled["day"], order)
    hour = int(spelled["hour"] or 0)
    if spelled["half"] and hour <= 12:
        hour = hour % 12 + 12 * (spelled["half"] in "pP")
    clock = f"{hour:02}:{spelled['minute'] or '00'}:{spelled['second'] or '00'}.{spelled['fraction'] or '0'}"
    try:
        moment = datetime.fromisoformat(f"{day}T{clock}{spelled['offset'] or ('Z' if spelled['utc'] else '')}")
    except ValueError:
        raise ValueError(f"{shown(text)} is not a time of day: {_FIX}") from None
    return _microseconds([moment], zone)[0]


def orders_allowed(cells: Iterable[str]) -> frozenset[str]:
    """The orders of day, month and year that fit all of these dates. A date that fits none says nothing."""
    days = {day.group(1, 3, 4) for cell in cells if (day := _NUMERIC_DAY.match(cell.strip())) and len(day[1]) < 4}
    return ORDERS.intersection(*filter(None, map(_orders_of, days)))


def identifying_time(cell: str, time_us: int) -> int:
    """What stands for a time in an import's id. Ids are stored, and in them 202503011030 is a Unix time."""
    digits = cell.strip()
    return int(digits) * 1000 if len(digits) == 12 and digits.isdigit() and time_us else time_us


@lru_cache(maxsize=1 << 14)
def _orders_of(parts: tuple[str, ...]) -> frozenset[str]:
    first, second, third = parts
    return frozenset(order for order in ORDERS if _numeric_days(first, second, third, order))


def _refuse_compact_date(digits: str) -> None:
    for pattern in _TWELVE_DIGITS:
        days = _formatted_days(digits, pattern)
        if days and 1990 <= min(days).year < 2060:
            unix = to_datetime(int(digits) * 1000).date()
            raise UnclearError(f"{shown(digits)} could be {min(days)}, or {unix} as a Unix time: {_FIX}")


def _microseconds(moments: list[datetime], zone: tzinfo) -> list[int]:
    combine = datetime.combine  # Several times faster than `replace`.
    spans = [(moment if moment.tzinfo else combine(moment, moment.time(), zone)) - _EPOCH for moment in moments]
    return [(span.days * 86_400 + span.seconds) * 10**6 + span.microseconds for span in spans]


@lru_cache(maxsize=1 << 14)
def _read_day(text: str, order: str | None) -> str:
    numeric = _NUMERIC_DAY.fullmatch(text)
    days = _numeric_days(numeric[1], numeric[3], numeric[4], order) if numeric else _other_days(text)
    if len(days) > 1:
        readings = " or ".join(map(str, sorted(days)))
        raise UnclearError(f"{shown(text)} could be {readings}: give --date-order dmy, mdy or ymd")
    if not days:
        raise ValueError(f"{shown(text)} is not a date{f' in the order {order}' if order and numeric else ''}: {_FIX}")
    return days.pop().isoformat()


def _numeric_days(first: str, second: str, third: str, order: str | None) -> set[date]:
    orders = ["ymd"] if len(first) == 4 else [order] if order else ["dmy", "mdy", "ymd"]
    days = set()
    for candidate in orders:
        parts = dict(zip(candidate, (first, second, third), strict=True))
        year = "%Y" if len(parts["y"]) == 4 else "%y"
        days |= _formatted_days(f"{parts['y']} {parts['m']} {parts['d']}", f"{year} %m %d")
    return days


def _other_days(text: str) -> set[date]:
    if len(text) == 8 and text.isdigit():
        return _formatted_days(text, "%Y%m%d")
    if not _NAMED_DAY.fullmatch(text):
        return set()
    try:
        # dateutil fills in what is missing, so a whole date is one that two different fillings agree on.
        moments = {parser.parse(text, default=filling, ignoretz=True) for filling in _FILLINGS}
    except (ValueError, OverflowError):
        return set()
    return {moment.date() for moment in moments if len(moments) == 1 and moment.time() == time.min}


def _formatted_days(text: str, pattern: str) -> set[date]:
    try:
        return {datetime.strptime(text, pattern).date()}
    except ValueError:
        return set()
