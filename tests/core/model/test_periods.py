from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankband import Board, Season, to_microseconds
from rankband.v1.types_pb2 import WINDOW_DAILY, WINDOW_MONTHLY, WINDOW_SEASON, WINDOW_WEEKLY
from rankband_core import limits
from rankband_core.errors import Failure
from rankband_core.model.boards import completed
from rankband_core.model.periods import Calendar
from rankband_core.model.seasons import check_recut, end_season, fix_past_seasons

HOUR_US = 3600 * 10**6
ZONES = ["UTC", "America/New_York", "America/Sao_Paulo", "America/St_Johns", "Pacific/Apia", "Australia/Lord_Howe"]


def us(text):
    return to_microseconds(datetime.fromisoformat(text + "Z"))


NOW_US = us("2025-03-05T15:00")


def board(**fields):
    return completed(Board(name="b", **fields), NOW_US)


def season(name, start=None, end=None):
    return Season(name=name, start_us=start and us(start), end_us=end and us(end))


def season_at(definition, text):
    period = Calendar(definition).at(WINDOW_SEASON, us(text))
    return period and period.name


@pytest.mark.parametrize(
    ("zone", "window", "time", "name", "hours"),
    [
        ("America/New_York", WINDOW_DAILY, "2025-03-09T12:00", "2025-03-09", 23),
        ("America/New_York", WINDOW_DAILY, "2025-11-03T04:30", "2025-11-02", 25),
        ("America/Sao_Paulo", WINDOW_DAILY, "2018-11-04T02:59:59", "2018-11-03", 24),
        ("America/Sao_Paulo", WINDOW_DAILY, "2018-11-04T03:00", "2018-11-04", 23),  # no midnight
        ("America/St_Johns", WINDOW_DAILY, "2006-10-29T03:00", "2006-10-29", 25),  # 23:30 of the 28th, again
        ("Pacific/Apia", WINDOW_DAILY, "2011-12-30T10:00", "2011-12-31", 24),  # no 30th
        ("UTC", WINDOW_WEEKLY, "2024-12-30T00:00", "2025-W01", 168),
        ("UTC", WINDOW_WEEKLY, "2021-01-03T23:59", "2020-W53", 168),
        ("UTC", WINDOW_DAILY, "1969-12-31T23:59:59.999999", "1969-12-31", 24),
        ("UTC", WINDOW_MONTHLY, "1916-02-10T00:00", "1916-02", 29 * 24),
        ("UTC", WINDOW_MONTHLY, "0999-12-31T00:00", "0999-12", 31 * 24),
    ],
)
def test_a_time_falls_in_its_period(zone, window, time, name, hours):
    period = Calendar(board(timezone=zone)).at(window, us(time))
    assert (period.name, period.end_us - period.start_us) == (name, hours * HOUR_US)


@given(
    st.sampled_from(ZONES),
    st.sampled_from([WINDOW_DAILY, WINDOW_WEEKLY, WINDOW_MONTHLY, WINDOW_SEASON]),
    st.integers(limits.TIME_MIN_US, us("2100-01-01T00:00")) | st.integers(us("2005-01-01T00:00"), NOW_US),
)
def test_periods_tile_time_and_are_found_by_name(zone, window, time_us):
    calendar = Calendar(board(timezone=zone, seasons=[Season(start_us=limits.TIME_MIN_US)], season_days=10))
    period = calendar.at(window, time_us)
    assert period.start_us <= time_us < period.end_us
    assert calendar.named(period.name) == period
    assert calendar.at(window, period.end_us).start_us == period.end_us


@pytest.mark.parametrize(
    "name", ["2025-02-30", "2025-W53", "2025-13", "9999-12-31", "0000-01", "S0", "S01", "S999999999"]
)
def test_a_name_that_is_no_period(name):
    assert Calendar(board(season_days=7)).named(name) is None


def test_repeating_seasons_start_at_the_zones_midnight_across_a_clock_change():
    calendar = Calendar(board(season_days=7, timezone="america/new_york"))
    assert calendar.named("S1").start_us == us("2025-03-05T05:00")
    assert calendar.named("S2").start_us == us("2025-03-12T04:00")


def test_dated_seasons_may_leave_a_gap():
    dated = board(seasons=[season("spring", "2025-03-01T00", "2025-06-01T00"), season("fall", "2025-09-01T00")])
    times = ["2025-02-28T23", "2025-03-01T00", "2025-06-01T00", "2030-01-01T00"]
    assert [season_at(dated, time) for time in times] == [None, "spring", None, "fall"]
    assert Calendar(dated).gap_at(us("2025-06-01T00")) == (us("2025-06-01T00"), us("2025-09-01T00"))


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"seasons": [season("2025-06")]}, "another window"),
        ({"seasons": [season("a", "2025-02-01T00", "2025-01-01T00")]}, "end after"),
        ({"seasons": [season("a", None, "2025-02-01T00"), season("b", "2025-01-01T00")]}, "must start when"),
        ({"seasons": [season("a"), season("b")]}, "must start when"),
        ({"seasons": [season("S5", None, "2025-02-01T00"), season("S1")], "season_days": 7}, "same name"),
        ({"timezone": "localtime"}, "IANA"),
        ({"timezone": "../etc/passwd"}, "IANA"),
        ({"windows": [9]}, "known window"),
        ({"grace_s": 2**64 - 1}, "10,000 years"),
        ({"exclusive_dimensions": ["region:eu"]}, "before the colon"),
    ],
)
def test_a_bad_definition_is_refused(fields, problem):
    with pytest.raises(Failure, match=problem):
        board(**fields)


def test_closing_an_open_ended_season_starts_the_next_once():
    seasonal = board(windows=[WINDOW_SEASON])
    end_season(seasonal, "S1", NOW_US, False)
    end_season(seasonal, "S1", NOW_US + HOUR_US, False)
    assert list(seasonal.seasons) == [Season(name="S1", end_us=NOW_US), Season(name="S2", start_us=NOW_US)]


def test_closing_repeating_seasons_early_leaves_no_gap_and_keeps_the_schedule():
    weekly = board(season_days=7)
    end_season(weekly, "S2", us("2025-03-14T00"), False)
    end_season(weekly, "S3", us("2025-03-15T00"), False)
    days = ["03-11", "03-13", "03-14", "03-15", "04-01", "04-02"]
    assert [season_at(weekly, f"2025-{day}T00") for day in days] == ["S1", "S2", "S3", "S4", "S4", "S5"]


def test_a_new_length_holds_only_for_seasons_to_come():
    old, new, now_us = board(season_days=7), board(season_days=7), us("2025-03-14T00")
    new.season_days = 14
    with pytest.raises(Failure, match="S1 has ended"):
        check_recut(Calendar(old), Calendar(new), ["S1", "S2"], [], now_us)
    new.season_days = 7
    fix_past_seasons(new, now_us)
    new.season_days = 14
    assert check_recut(Calendar(old), Calendar(new), ["S1", "S2"], ["S1"], now_us) == []
    third = Calendar(new).named("S3")
    assert (third.start_us, third.end_us - third.start_us) == (us("2025-03-19T00"), 14 * 24 * HOUR_US)
