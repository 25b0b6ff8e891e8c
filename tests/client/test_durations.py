import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankband import ScoreError, format_score, parse_score


@pytest.mark.parametrize(
    ("text", "milliseconds"),
    [
        *((text, 67_075) for text in ("1:07.075", " 0:01:07,075 ", "1m 7.075s", "1m7s75ms", "PT1M7.075S", "67.075")),
        *((text, 2_945_250) for text in ("00:49:05.25", "49:05,25", "49′05″25")),
        *((text, 3_723_000) for text in ("1h 02m 03s", "1:02:03", "62:03", "1.02.03.000", "62 min 3 sec")),
        *((text, 3_723_000) for text in ("1h02m03", "1h02:03", "1h 02' 03''", "1 hour, 2 minutes, 3 seconds")),
        ("0 days 00:01:07.075000", 67_075),
        ("1 day, 2:00:00", 93_600_000),
        ("1d 2h", 93_600_000),
        ("-0:00.001", -1),
    ],
)
def test_spellings(text, milliseconds):
    assert parse_score(text, 3) == parse_score(text, 3, "time") == milliseconds


@pytest.mark.parametrize(
    "text",
    ["1:60", "1:7", "1:61:00", "1:23:456", "1:", ":07", "PT", "s", "1.5s 5ms", "3s 1m", "1:07.0751", "9" * 18 + "h"],
)
def test_what_is_no_time_or_does_not_fit_is_refused(text):
    with pytest.raises(ScoreError):
        parse_score(text, 3, "time")


def test_a_column_of_numbers_takes_no_time():
    with pytest.raises(ScoreError, match="--format time"):
        parse_score("2:10", 0, "number")


def test_the_shown_form():
    shown = [format_score(*pair, "time") for pair in ((67_075, 3), (7_390, 0), (958, 2), (-5, 1), (360_000, 0))]
    assert shown == ["1:07.075", "2:03:10", "0:09.58", "-0:00.5", "100:00:00"]


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 18))
def test_any_time_comes_back_exactly(value, decimals):
    assert parse_score(format_score(value, decimals, "time"), decimals) == value
