from datetime import datetime

import pytest

from rankband import to_datetime, to_microseconds
from tests.cli.transfer.reading import problems, read

AFTERNOON = "2024-03-25T14:05:00-04:00"
MIDNIGHT = "2024-03-25T00:00:00-04:00"


def file(cell):
    return f'player,score,time\nann,1,"{cell}"\n'


@pytest.mark.parametrize(
    ("cell", "order", "expected"),
    [
        *(
            (cell, None, AFTERNOON)
            for cell in (
                "2024-03-25T14:05:00",
                " 2024-03-25 14:05 ",
                "2024-03-25T18:05:00Z",
                "2024-03-25 18:05:00 UTC",
                "2024-03-25T23:35:00+0530",
                "2024-03-25 19:05:00+01",
                "2024/03/25 14:05",
                "25.03.2024 14:05",
                "3/25/2024 2:05 PM",
                "Mar 25, 2024 at 2:05\u202fpm",
                "Mon, 25 Mar 2024 21:05:00 GMT+0300",
                "1711389900",
                "1711389900000",
            )
        ),
        *((cell, None, MIDNIGHT) for cell in ("2024-03-25", "20240325", "25-Mar-24", "3/25/2024 12:00 AM")),
        ("1701011231234", None, "2023-11-26T15:07:11.234Z"),
        ("1711389900.000001", None, "2024-03-25T18:05:00.000001Z"),
        ("01/02/2024", "dmy", "2024-02-01T00:00-05:00"),
        ("01/02/2024", "mdy", "2024-01-02T00:00-05:00"),
        ("01/02/03", "ymd", "2001-02-03T00:00-05:00"),
        ("02/02/2024", None, "2024-02-02T00:00-05:00"),
        ("1916-07-02", None, "1916-07-02T00:00-05:00"),
        ("1969-12-31T23:59:59.999999Z", None, "1969-12-31T23:59:59.999999Z"),
        ("2024-11-03 01:30", None, "2024-11-03T01:30-04:00"),
    ],
)
def test_spellings_in_the_boards_zone(cell, order, expected):
    [row] = read(file(cell), zone="America/New_York", order=order)
    assert row[3] == to_microseconds(datetime.fromisoformat(expected))


@pytest.mark.parametrize(
    ("cell", "order", "message"),
    [
        ("01/02/2024", None, "'01/02/2024' could be 2024-01-02 or 2024-02-01: give --date-order"),
        ("03/25/2024", "dmy", "not a date in the order dmy"),
        ("45376.5", None, "spreadsheet's day number"),
        *((cell, None, "not a date") for cell in ("83.25", "14:05:06", "March 2024", "25 March", "2024-02-30")),
        *((cell, None, "not a date") for cell in ("2024-03-25 14:05 EST", "25 Mar 2024 3pm", "2024-03-25+05:00")),
        ("2024-03-25 25:00", None, "not a time of day"),
    ],
)
def test_what_is_unclear_is_refused(cell, order, message):
    [(line, found)] = problems(file(cell), order=order)
    assert line == 2
    assert message in found


@pytest.mark.parametrize("cell", ["202403251405", "20240325140500", "20240325 1405", "20240325T180500Z"])
def test_a_compact_date_is_not_a_unix_time(cell):
    assert read(file(cell), zone="America/New_York")[0][3] == to_microseconds(datetime.fromisoformat(AFTERNOON))


@pytest.mark.parametrize("cell", ["240325140500", "250320241405"])
def test_other_compact_dates_name_both_readings(cell):
    assert "could be 2024-03-25, or 1977-" in problems(file(cell))[0][1]


@pytest.mark.parametrize(("other", "month"), [("14.03.2025 10:00", 3), ("03/14/2025", 2)])
def test_a_later_row_settles_the_order_of_dates(other, month):
    rows = read(file("02.03.2025") + "bob,1,2025-01-01\n" * 9_000 + f"cy,1,{other}\n")
    assert to_datetime(rows[0][3]).month == month


def test_rows_that_disagree_settle_nothing():
    [(line, message)] = problems(file("02/03/2025") + "bob,1,14/03/2025\ncy,1,03/14/2025\n")
    assert (line, "--date-order" in message) == (2, True)
