"""Files with no header, stray quotes, rounded ids, or columns that only their cells explain."""

import pytest

from rankband_cli.failures import CommandError
from tests.cli.transfer.reading import problems, read, reader_for, run

RATINGS = "1; Vale, Jo; NOR; 2100\n2; Reed, Sam; USA; 2050\n"


def scores(content, **options):
    return [row[:2] for row in read(content, **options)]


def columns(content, **options):
    reader = reader_for(**options)
    run(reader, content)
    return reader.checker.columns


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (RATINGS, {"player": "2", "scores": ["4"]}, [("Vale, Jo", 2100), ("Reed, Sam", 2050)]),
        ("ann,9\nbob,4\n", {}, [("ann", 9), ("bob", 4)]),
        ("9\tann\n\n4\tbob", {"scores": ["1"]}, [("ann", 9), ("bob", 4)]),
        ("Vale, Jo;1,5\n", {"decimals": (1,)}, [("Vale, Jo", 15)]),
        ("a|b,9\nbob,4\n", {}, [("a|b", 9), ("bob", 4)]),
    ],
)
def test_columns_go_by_number_with_no_header(content, options, expected):
    assert scores(content, header=False, **options) == expected


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (RATINGS, {}),
        (RATINGS, {"player": "Vale, Jo", "scores": ["2100"]}),
        ("ann,1:07.075\nbob,1:08.000\n", {"player": "ann", "scores": ["1:07.075"], "timed": True}),
        ("1,red,ann,90\n2,team,bob,70\n", {"player": "ann", "scores": ["90"]}),
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(content, options):
    with pytest.raises(CommandError, match="--no-header"):
        read(content, **options)


def test_a_header_may_name_a_year():
    assert scores("team,2023,2024\nred,1,2\n", scores=["2024"]) == [("red", 2)]
    assert scores("land,2023,2024\nred,1,2\n", player="land", scores=["2024"], header=True) == [("red", 2)]


@pytest.mark.parametrize("name", ["team", "Driver", "Athlete Name", "club", "Country"])
def test_other_names_for_the_player(name):
    assert scores(f"{name},points\nred,15\n") == [("red", 15)]
    assert scores(f"{name},scorer,points\nred,ann,15\n") == [("ann", 15)]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "rows",
    [
        '"ann|9|x\nbob|4|x\ncy"|2|x\n',
        '"ann|9|x\r\ncy"|2|x\r\n',
        '"ann|DNF|x\ncy"|2|x\n',
        'ann|9|"fast\nbob|4|6 ft 2"\n',
        'ann|9|"fast\nbob|DNF|6 ft 2"\n',
    ],
)
def test_stray_quotes_do_not_swallow_rows(separator, rows):
    with pytest.raises(CommandError, match="line 3 opens a quote"):
        read(f"name|score|note\nzed|1|x\n{rows}dan|1|x\n".replace("|", separator))


def test_a_cell_may_have_several_lines():
    assert scores('name,score,note\nann,9,"one, two, three\nfour, five, six"\n') == [("ann", 9)]


@pytest.mark.parametrize("header", [None, False])
@pytest.mark.parametrize("content", ['"Name;Punkte"\r\n"ann;9"\r\n', '"name,score";;\n"""Vale, Jo"",9";;\n'])
def test_rows_in_quotes_are_named(content, header):
    with pytest.raises(CommandError, match=r"line 1, .* remove the quotes"):
        read(content, header=header)


def test_one_row_in_quotes_is_named():
    [(line, message)] = problems('name,score\nann,9\n"""Vale, Jo"",9"\n')
    assert (line, "remove the quotes" in message) == (3, True)


@pytest.mark.parametrize("cell", ["4.00001E+17", "4,00001E+17", "4E+17", "7.65611979e+16", "4.00001E17"])
def test_an_id_that_a_spreadsheet_rounded_is_refused(cell):
    [(_, message)] = problems(f"user_id;xp\n{cell};9\n")
    assert "a spreadsheet has rounded" in message


def test_ids_that_only_look_a_little_like_that_are_kept():
    assert scores("id,xp\n4e17,1\n1.5,2\n400001000000000001,3\n") == [
        ("4e17", 1),
        ("1.5", 2),
        ("400001000000000001", 3),
    ]
    assert problems('{"id": 4.00001e17, "xp": 1}')


@pytest.mark.parametrize(
    ("name", "cell", "used"),
    [
        ("SubmissionDate", "2025-03-09 10:00:00", True),
        ("Wann", "14.03.2025", True),
        ("finished_at", "1711389900", True),
        ("account", "1711389900", False),
        ("version", "1.2.10", False),
        ("Date of birth", "1990-03-09", False),
    ],
)
def test_a_lone_column_of_dates_is_the_time(name, cell, used):
    for content in (f"name,{name},score\nann,{cell},9\n", f'[{{"name": "ann", "{name}": "{cell}", "score": 9}}]'):
        assert columns(content).time == (name if used else None)
        assert columns(content, no_time=True).time is None


def test_several_columns_of_dates_are_named_and_not_used():
    note = columns("name,score,first,last\nann,9,2025-03-01,2025-03-02\n").time_note()
    assert "'first', 'last', give --time" in note


def test_a_spreadsheets_day_numbers_are_named():
    assert "'Submitted'" in columns("name,score,Submitted\nann,9,45730.5\n").time_note()


def test_a_gap_in_a_column_of_dates_names_the_column():
    [(line, message)] = problems("name,score,Sent\nann,9,\nbob,4,2025-03-01\n")
    assert (line, "'Sent'" in message) == (2, True)


@pytest.mark.parametrize(
    ("content", "player", "score"), [("ann,DNF\nbob,4\n", "ann", "DNF"), ("1,Pilot,2100\n2,bob,3\n", "Pilot", "2100")]
)
def test_an_odd_first_row_is_not_lost_as_the_header(content, player, score):
    with pytest.raises(CommandError, match="--no-header"):
        read(content, player=player, scores=[score])


def test_quotes_that_swallow_rows_with_no_score_are_refused():
    with pytest.raises(CommandError, match="line 2 opens a quote"):
        read('name\tscore\n"ann\tretired\nbob\tOUT\ncy"\t2\n')


def test_rounded_ids_that_are_written_in_full_are_refused():
    text = "id,score\n" + "".join(f"7656119801234{n}00,1\n" for n in (56, 56, 57, 91))
    with pytest.raises(CommandError, match="spreadsheet has rounded"):
        read(text)
    assert len(read(text, escaped=True)) == 4
    assert len(read(text + "76561198012345678,1\n")) == 5
    assert scores("id,score\n76561198012345600,1\n") == [("76561198012345600", 1)]


def test_points_beside_times_are_not_taken_for_seconds():
    text = "driver,time,score\nann,1:07,25\n"
    with pytest.raises(CommandError, match="choose with --score"):
        read(text, timed=True)
    assert scores(text, timed=True, scores=["time"]) == [("ann", 67)]


def test_a_dotted_time_settles_the_decimal_mark_of_a_shorter_one():
    text = "name;result\nann;59.123\nbob;1.02.345\n"
    assert scores(text, timed=True, decimals=(3,)) == [("ann", 59_123), ("bob", 62_345)]


@pytest.mark.parametrize(("cell", "second"), [("14.03.2025 10.30", 0), ("14.3.2025 10.30.05", 5)])
def test_a_time_of_day_may_have_dots(cell, second):
    assert read(f"name,score,date\nann,1,{cell}\n")[0][3] == (1_741_948_200 + second) * 10**6
