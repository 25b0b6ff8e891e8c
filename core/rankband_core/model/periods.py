"""How a board's time is cut into periods. Each is half-open, and those of one window never overlap."""

import re
from bisect import bisect_right
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rankband.times import to_datetime, to_microseconds
from rankband.v1 import types_pb2 as pb
from rankband_core.model.schedules import Round, Schedule

# The bounds of a period that has none.
ALWAYS_US = -(2**63)
NEVER_US = 2**63 - 1

WINDOW_NAMES = {number: name.removeprefix("WINDOW_").lower() for name, number in pb.Window.items() if number}
_DAY_US = 86_400 * 10**6
_CALENDAR_NAMES = (
    (pb.WINDOW_DAILY, re.compile(r"\d{4}-\d\d-\d\d", re.ASCII), ""),
    (pb.WINDOW_WEEKLY, re.compile(r"\d{4}-W\d\d", re.ASCII), "-1"),
    (pb.WINDOW_MONTHLY, re.compile(r"\d{4}-\d\d", re.ASCII), "-01"),
)
_NUMBERED = re.compile(r"(.*?)(\d{1,9})", re.ASCII)


class Period(NamedTuple):
    name: str  # as in a ladder's name, so the all-time period's is empty
    window: pb.Window.ValueType
    start_us: int
    end_us: int
    grace_s: int | None = None  # in place of the board's

    @property
    def known_start_us(self) -> int | None:
        return None if self.start_us == ALWAYS_US else self.start_us

    @property
    def known_end_us(self) -> int | None:
        return None if self.end_us == NEVER_US else self.end_us


ALL_TIME = Period("", pb.WINDOW_ALL, ALWAYS_US, NEVER_US)


def is_calendar_name(name: str) -> bool:
    return any(pattern.fullmatch(name.upper()) for _, pattern, _ in _CALENDAR_NAMES)


def day_start_us(zone: ZoneInfo, day: date) -> int:
    """A midnight that is skipped gives the moment of the skip; one that comes twice, the first."""
    return to_microseconds(datetime.combine(day, time(), zone))


def day_of(zone: ZoneInfo, time_us: int) -> date:
    day = to_datetime(time_us).astimezone(zone).date()
    # Where clocks go back across midnight, the hour that shows yesterday's date again belongs to today.
    if time_us >= day_start_us(zone, day + timedelta(1)):
        return day + timedelta(1)
    return day if time_us >= day_start_us(zone, day) else day - timedelta(1)


def later_name(name: str, count: int) -> str:
    """The name of the season that comes `count` after this one: S1, S2; S09, S10; launch, launch-2."""
    if not count:
        return name
    if match := _NUMBERED.fullmatch(name):
        return f"{match[1]}{int(match[2]) + count:0{len(match[2])}}"
    return f"{name}-{count + 1}"


@lru_cache(maxsize=1 << 16)
def _calendar_period(zone: ZoneInfo, window: pb.Window.ValueType, day: date) -> Period:
    if window == pb.WINDOW_DAILY:
        name, first, after = day.isoformat(), day, day + timedelta(1)
    elif window == pb.WINDOW_WEEKLY:
        year, week, weekday = day.isocalendar()
        name, first, after = f"{year:04}-W{week:02}", day - timedelta(weekday - 1), day + timedelta(8 - weekday)
    else:
        first = day.replace(day=1)
        name, after = first.isoformat()[:7], (first + timedelta(31)).replace(day=1)
    return Period(name, window, day_start_us(zone, first), day_start_us(zone, after))


@lru_cache(maxsize=1 << 16)
def _named_calendar_period(zone: ZoneInfo, name: str) -> Period | None:
    for window, pattern, first_day in _CALENDAR_NAMES:
        if pattern.fullmatch(name):
            with suppress(ValueError, OverflowError):
                return _calendar_period(zone, window, date.fromisoformat(name + first_day))
    return None


def _season(found: Round) -> Period:
    return Period(found.name, pb.WINDOW_SEASON, found.start_us, found.end_us)


class Calendar:
    """The periods of one version of a board."""

    def __init__(self, board: pb.Board) -> None:
        self.zone = ZoneInfo(board.timezone)
        self.listed = [
            Period(
                season.name,
                pb.WINDOW_SEASON,
                season.start_us if season.HasField("start_us") else ALWAYS_US,
                season.end_us if season.HasField("end_us") else NEVER_US,
                season.grace_s if season.HasField("grace_s") else None,
            )
            for season in board.seasons
        ]
        self.schedule = Schedule(board.schedule, self.zone, board.duration_s) if board.schedule else None
        self._days = board.season_days
        # With a length, the last listed season is the first of a series.
        self.series = self.listed.pop() if self._days else None
        self._starts = [season.start_us for season in self.listed]
        self._by_name = {season.name: season for season in self.listed}
        self._grace_s = board.grace_s
        self._last: dict[int, Period] = {pb.WINDOW_ALL: ALL_TIME}

    def at(self, window: pb.Window.ValueType, time_us: int) -> Period | None:
        """None between seasons."""
        period = self._last.get(window)
        if period and period.start_us <= time_us < period.end_us:
            return period
        if window == pb.WINDOW_SEASON:
            period = self._season_at(time_us)
        else:
            period = _calendar_period(self.zone, window, day_of(self.zone, time_us))
        if period:
            self._last[window] = period
        return period

    def named(self, name: str) -> Period | None:
        if not name:
            return ALL_TIME
        if self.schedule and (found := self.schedule.named(name.upper())):
            return _season(found)
        return self._by_name.get(name) or _named_calendar_period(self.zone, name.upper()) or self.in_series(name)

    def previous(self, window: pb.Window.ValueType, time_us: int) -> Period | None:
        """The latest period that has ended by this time."""
        start_us = period.start_us if (period := self.at(window, time_us)) else time_us
        if start_us == ALWAYS_US:
            return None
        if window != pb.WINDOW_SEASON or (period and self.at(window, start_us - 1)):
            return self.at(window, start_us - 1)
        end_us = self.gap_at(start_us - 1 if period else time_us)[0]
        return None if end_us == ALWAYS_US else self.at(window, end_us - 1)

    def following(self, window: pb.Window.ValueType, time_us: int) -> Period | None:
        """The first period that begins after this time."""
        if period := self.at(window, time_us):
            if (time_us := period.end_us) == NEVER_US:
                return None
            if period := self.at(window, time_us):
                return period
        start_us = self.gap_at(time_us)[1]
        return None if start_us == NEVER_US else self.at(window, start_us)

    def gap_at(self, time_us: int) -> tuple[int, int]:
        """The bounds of the time between seasons in which this falls."""
        if self.schedule:
            last, coming = self.schedule.latest(time_us), self.schedule.following(time_us)
            return last.end_us if last else ALWAYS_US, coming.start_us if coming else NEVER_US
        index = bisect_right(self._starts, time_us)
        following = self.listed[index] if index < len(self.listed) else self.series
        return self.listed[index - 1].end_us if index else ALWAYS_US, following.start_us if following else NEVER_US

    def closes_us(self, period: Period) -> int:
        """When it stops taking events."""
        grace_s = self._grace_s if period.grace_s is None else period.grace_s
        return min(period.end_us + grace_s * 10**6, NEVER_US)

    def in_series(self, name: str) -> Period | None:
        if self.series is None:
            return None
        first, given = _NUMBERED.fullmatch(self.series.name), _NUMBERED.fullmatch(name)
        count = int(given[2]) - (int(first[2]) if first else 1) if given else 0
        with suppress(OverflowError):
            if count >= 0 and later_name(self.series.name, count) == name:
                return self.repeated(count)
        return None

    def repeated(self, count: int) -> Period:
        """A season of the series, counted from 0."""
        assert self.series
        start_us, end_us = self._series_start_us(count), self._series_start_us(count + 1)
        return Period(later_name(self.series.name, count), pb.WINDOW_SEASON, start_us, end_us, self.series.grace_s)

    def series_index(self, time_us: int) -> int:
        assert self.series
        count = max((time_us - self.series.start_us) // (self._days * _DAY_US) - 2, 0)
        while self._series_start_us(count + 1) <= time_us:
            count += 1
        return count

    def _series_start_us(self, count: int) -> int:
        """Lengths are in the zone's own days, so every season starts at the same time on the clock."""
        assert self.series
        first_us, days = self.series.start_us, timedelta(count * self._days)
        if not count:
            return first_us
        if first_us == day_start_us(self.zone, day := day_of(self.zone, first_us)):
            return day_start_us(self.zone, day + days)
        return to_microseconds(to_datetime(first_us).astimezone(self.zone) + days)

    def _season_at(self, time_us: int) -> Period | None:
        if self.schedule:
            return _season(found) if (found := self.schedule.latest(time_us)) and time_us < found.end_us else None
        if self.series and time_us >= self.series.start_us:
            return self.repeated(self.series_index(time_us))
        index = bisect_right(self._starts, time_us) - 1
        return self.listed[index] if index >= 0 and time_us < self.listed[index].end_us else None
