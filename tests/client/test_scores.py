from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband import ScoreError, format_score, parse_score, reads, scores, to_datetime, to_microseconds, writes
from rankband_core import limits

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "decimals", "value"),
    [
        ("129.83", 2, 12983),
        ("1.15", 2, 115),  # 114 by way of a float.
        ("007", 0, 7),
        (" +5 ", 1, 50),
        ("-.5", 1, -5),
        ("5.", 0, 5),
        ("90.000", 0, 90),
        ("-0.0", 0, 0),
        ("1.5E+3", 0, 1500),
        ("25e-2", 2, 25),
        ("9007199254740993", 0, 2**53 + 1),
        ("9223372036854775807", 0, 2**63 - 1),
        ("-9.223372036854775808", 18, -(2**63)),
        pytest.param("0" * 5000 + "1", 0, 1, id="padded"),
    ],
)
def test_text_becomes_the_exact_integer(text, decimals, value):
    assert parse_score(text, decimals) == value


@pytest.mark.parametrize(
    ("texts", "decimals", "cause"),
    [
        (["", ".", "-", "e5", "nan", "inf", "1,5", "1_0", "1 0", "٣", "²", "0x10", "1.2.3", "--1"], 2, "not a number"),
        (["1.234", "-0.001", "1e-3"], 2, "more decimals"),
        (["9223372036854775808", "-9223372036854775809", "1e9999", "9" * 5000], 0, "range"),
        (["10", "9.3"], 18, "range"),
    ],
)
def test_what_a_column_cannot_hold_is_refused(texts, decimals, cause):
    for text in texts:
        with pytest.raises(ScoreError, match=cause):
            parse_score(text, decimals)


@seeded
@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 18))
def test_formatting_is_exact_and_reads_back(value, decimals):
    text = format_score(value, decimals)
    assert Fraction(text) == Fraction(value, 10**decimals)
    assert parse_score(text, decimals) == value


@seeded
@given(st.from_regex(r"-?[0-9]{1,20}(\.[0-9]{1,5})?(e-?[0-9])?", fullmatch=True), st.integers(0, 6))
def test_parsing_agrees_with_fractions(text, decimals):
    exact = Fraction(text) * 10**decimals
    if exact.denominator == 1 and -(2**63) <= exact < 2**63:
        assert parse_score(text, decimals) == exact
    else:
        with pytest.raises(ScoreError):
            parse_score(text, decimals)


def test_times_keep_every_microsecond():
    assert to_microseconds(datetime(1970, 1, 1, 9, 0, 0, 1, timezone(timedelta(hours=9)))) == 1
    early = datetime(1500, 7, 2, 0, 0, 0, 999_999, UTC)
    assert to_datetime(to_microseconds(early)) == early
    with pytest.raises(ValueError, match="no zone"):
        to_microseconds(datetime(2025, 1, 1))


def test_the_clients_limits_are_the_services():
    assert (scores.SCORE_MIN, scores.SCORE_MAX) == (limits.SCORE_MIN, limits.SCORE_MAX)
    assert writes.SUBMISSIONS_MAX == limits.SUBMISSIONS_MAX
    assert (reads.RANK_QUERIES_MAX, reads.PAGE_SIZE_MAX) == (limits.RANK_QUERIES_MAX, limits.PAGE_SIZE_MAX)
