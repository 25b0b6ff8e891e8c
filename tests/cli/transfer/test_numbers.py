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
