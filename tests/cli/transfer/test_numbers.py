import pytest

from tests.cli.transfer.reading import problems, read


def file(cell, separator):
    return f'player{separator}score\nann{separator}"{cell}"\n'


@pytest.mark.parametrize(
    ("cell", "separator", "decimals", "mark", "value"),
    [
        *((cell, ";", 2, None, 123450) for cell in ("1234.5", "1234,5", "1,234.50", "1.234,5", "1\u00a0234,5")),
        *((cell, ",", 2, None, 123450) for cell in ("1'234.5", "1.2345E+03", "1,2345e3", "１２３４.５", " +1234.500 ")),
        *((cell, ",", 0, None, -20) for cell in ("-20", "−20", "(20)", "20-", "-20.0")),
        *((cell, ",", 0, None, 1234567) for cell in ("1,234,567", "1.234.567", "12,34,567", "1 234 567")),
        ("129.83", ",", 2, None, 12983),
        ("0,125", ";", 3, None, 125),
        ("1.234", ",", 3, None, 1234),
        ("1.234", ";", 3, ".", 1234),
        ("1.234", ";", 3, ",", 1234000),
        ("1,234", ",", 0, ".", 1234),
        ("-9,223,372,036,854,775,808", ",", 0, None, -(2**63)),
    ],
)
def test_spellings(cell, separator, decimals, mark, value):
    assert read(file(cell, separator), decimals=(decimals,), mark=mark)[0][1] == value


@pytest.mark.parametrize(
    ("cell", "separator", "decimals"), [("1.234", ";", 3), ("1,234", ",", 3), ("1.000", ",", 0), ("-1.500", "\t", 2)]
)
def test_two_meanings_stop_with_the_line_the_value_and_the_fix(cell, separator, decimals):
    [(line, message)] = problems(file(cell, separator), decimals=(decimals,))
    assert line == 2
    assert cell in message
    assert "--decimal-mark" in message


@pytest.mark.parametrize(
    "cell", ["NaN", "inf", "#N/A", "1_000", "1 2", "1,2,3", "12.34.56", "5²", "(-5)", "-", "()", "1:23"]
)
def test_what_is_no_number_is_refused(cell):
    [(_, message)] = problems(file(cell, ","), decimals=(2,))
    assert "not a number" in message


def test_the_other_decimal_mark_is_refused_once_one_is_given():
    assert "not a number" in problems(file("12.5", ";"), decimals=(2,), mark=",")[0][1]


@pytest.mark.parametrize("cell", ["1.23.456", "1 23 456", "1:23.456", "1.23.456,5"])
def test_a_time_is_no_number(cell):
    [(_, message)] = problems(file(cell, ";"), decimals=(3,))
    assert "not a number" in message


@pytest.mark.parametrize("cell", ["1.23.456", "1:23,456", "00:01:23.456", '1\'23""456', "1m 23s 456ms", "83,4560"])
def test_a_board_of_times_reads_clocks(cell):
    assert read(file(cell, ";"), decimals=(3,), timed=True)[0][1] == 83_456


@pytest.mark.parametrize(
    ("cell", "cause"), [("+5.25", "gap"), ("+1:02.5", "gap"), ("1.23.45", "not a time"), ("1,23,456", "lakhs")]
)
def test_a_doubtful_time_is_refused(cell, cause):
    assert cause in problems(file(cell, ","), decimals=(3,), timed=True)[0][1]


def test_clocks_settle_the_decimal_mark_of_shorter_times():
    rows = read("driver;points;time\nann;25;59,123\nbob;18;1:07,075\n", decimals=(3,), timed=True)
    assert [row[1] for row in rows] == [59_123, 67_075]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("0.123456", 12), ("-0,129", -13), ("0.125", 12), ("0.135", 14), ("1e-9", 0), ("1:07.076", 6708)],
)
def test_rounding_is_asked_for(cell, value):
    assert "--round" in problems(file(cell, ","), decimals=(2,), timed=True)[0][1]
    assert read(file(cell, ","), decimals=(2,), timed=True, rounding=True)[0][1] == value
