"""Rounds by a schedule, against a walk through every minute."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from rankband import season, to_microseconds
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure
from rankband_core.model.boards import completed
from rankband_core.model.periods import Calendar

SEASON = pb.WINDOW_SEASON
MINUTE = timedelta(minutes=1)


def calendar(**fields):
    return Calendar(completed(pb.Board(name="cup", **fields), 0))


def us(text):
    return to_microseconds(datetime.fromisoformat(text))


def starts_by_minute(matches, once, zone, first, last):
    """With `once`, a time that is skipped fires when the clocks jump, and one that comes again does not."""
    shown = (first - MINUTE).astimezone(zone).replace(tzinfo=None)
    for step in range((last - first) // MINUTE):
        now = (first + step * MINUTE).astimezone(zone).replace(tzinfo=None)
        passed = [shown + n * MINUTE for n in range(1, (now - shown) // MINUTE + 1)] if once else [now]
        shown = max(shown, now)
        if any(map(matches, passed)):
            yield to_microseconds(first + step * MINUTE)


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Paris", "2027-03-28"),
        ("Europe/Paris", "2027-10-31"),
        ("America/Santiago", "2027-04-04"),
        ("America/Santiago", "2027-09-05"),
        ("Australia/Lord_Howe", "2027-04-03"),
        ("Australia/Lord_Howe", "2027-10-02"),
    ],
)
@pytest.mark.parametrize(
    ("cron", "duration_s", "matches", "once"),
    [
        ("30 2 * * *", 3600, lambda at: (at.hour, at.minute) == (2, 30), True),
        ("0 0 * * *", 86_400, lambda at: (at.hour, at.minute) == (0, 0), True),
        ("15 0-3,23 * * *", 0, lambda at: at.hour in (0, 1, 2, 3, 23) and at.minute == 15, True),
        ("*/20 * * * *", 60, lambda at: at.minute % 20 == 0, False),
    ],
)
def test_rounds_are_right_across_a_change_of_clocks(zone, change, cron, duration_s, matches, once):
    day = datetime.fromisoformat(change).replace(tzinfo=UTC)
    starts = list(starts_by_minute(matches, once, ZoneInfo(zone), day - timedelta(3), day + timedelta(4)))
    rounds = [(start, min(start + (duration_s or 10**6) * 10**6, end)) for start, end in pairwise(starts)]
    found = calendar(schedule=cron, duration_s=duration_s, timezone=zone)
    for time_us in range(
        to_microseconds(day - timedelta(hours=6)), to_microseconds(day + timedelta(1)), 17 * 60 * 10**6
    ):
        running, previous = found.at(SEASON, time_us), found.previous(SEASON, time_us)
        assert (running and running[2:4]) == next((one for one in rounds if one[0] <= time_us < one[1]), None)
        assert previous[2:4] == max(one for one in rounds if one[1] <= time_us)
        assert found.following(SEASON, time_us)[2:4] == min(one for one in rounds if one[0] > time_us)
        assert found.named(previous.name) == previous


def test_a_round_is_named_by_its_start_and_nothing_else_names_it():
    found = calendar(schedule="0 18 * * FRI", duration_s=48 * 3600, timezone="Europe/Paris")
    weekend = found.at(SEASON, us("2027-01-09T12:00Z"))
    assert weekend[:4] == ("2027-01-08T1700Z", SEASON, us("2027-01-08T17:00Z"), us("2027-01-10T17:00Z"))
    assert found.gap_at(us("2027-01-11T00:00Z")) == (weekend.end_us, us("2027-01-15T17:00Z"))
    for name in ("2027-01-08T1701Z", "2027-13-08T1700Z", "0001-01-01T0000Z", "9999-12-31T2359Z", "S1"):
        assert found.named(name) is None


@pytest.mark.parametrize(
    "fields",
    [
        *({"schedule": cron} for cron in ("* * * *", "* * * * * *", "61 * * * *", "0 0 30 2 *", "0 0 L,5/2 * 1#1,2/x")),
        {"schedule": "0 * * * *", "duration_s": 3601},
        {"duration_s": 60},
        {"schedule": "*/30 2 * 3 0L", "timezone": "Europe/Paris"},
        {"schedule": "*/30 2 * 3 SUN#2", "timezone": "America/New_York"},
        {"schedule": "0 * * * *", "season_days": 7},
        {"schedule": "0 * * * *", "windows": [pb.WINDOW_DAILY]},
    ],
)
def test_a_bad_schedule_is_refused(fields):
    with pytest.raises(Failure, match=r"board\.(schedule|duration_s|windows)"):
        calendar(**fields)


def test_the_previous_and_the_next_period_of_other_windows():
    found = calendar(seasons=[season("a", 10, 20), season("b", 20, 30), season("c", 40, 50)])
    names = [
        [(one := find(SEASON, time)) and one.name for time in (5, 15, 25, 35, 45, 55)]
        for find in (found.previous, found.following)
    ]
    assert names == [[None, None, "a", "b", "b", "c"], ["a", "b", "c", "c", None, None]]
    now_us = us("2027-01-01T00:00Z")
    assert [found.previous(window, now_us).name for window in (pb.WINDOW_DAILY, pb.WINDOW_WEEKLY)] == [
        "2026-12-31",
        "2026-W52",
    ]
    assert found.previous(pb.WINDOW_ALL, now_us) is found.following(pb.WINDOW_ALL, now_us) is None
