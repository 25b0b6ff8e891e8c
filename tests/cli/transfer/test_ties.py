from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankband_cli.transfer import ties

SECOND = 10**6


@given(st.lists(st.lists(st.integers(-5, 5), max_size=8), max_size=8), st.sampled_from([0, 3, 100]))
def test_rows_sort_by_time_and_then_by_place_however_little_is_remembered(blocks, remembered):
    spreader = ties.Spreader()
    with patch.object(ties, "TIMES_REMEMBERED_MAX", remembered):
        moved = [time for block in blocks for time in spreader.spread([second * SECOND for second in block])]
    seconds = [second for block in blocks for second in block]
    assert [time // SECOND for time in moved] == seconds
    assert len(set(moved)) == len(moved)
    assert sorted(range(len(moved)), key=moved.__getitem__) == sorted(range(len(moved)), key=seconds.__getitem__)


def test_no_row_is_moved_into_the_next_day():
    last = 86_400 * SECOND - 1
    assert ties.Spreader().spread([0, last - 1, last - 1, last - 1]) == [0, last - 1, last, last]


def test_rows_of_one_day_keep_the_files_order_through_an_export(command, client, saved, new_board, standings):
    first, second = new_board(), new_board()
    command("import", first, saved("player,score,date\nmia,50,2025-03-01\nzed,50,2025-03-01\nabe,50,2025-03-01\n"))
    assert standings(first) == [("mia", 50), ("zed", 50), ("abe", 50)]
    command("import", second, saved(command("export", first).out))
    assert list(client.entries(second, details=True)) == list(client.entries(first, details=True))


@pytest.mark.parametrize("when", ["2025-03-01", "2025-03-01 10:00:05"])
def test_a_later_file_replaces_the_scores_of_the_same_time(command, saved, new_board, standings, when):
    board = new_board(operator="set")
    files = [
        ["mia,50", "zed,50", "abe,50"],
        ["abe,40", "zed,40"],
        ["zed,30"],
        ["zed,20"],
        ["mia,50", "zed,50", "abe,50"],
    ]
    for rows in files:
        text = "player,score,date\n" + "".join(f"{row},{when}\n" for row in rows)
        assert command("import", board, saved(text)).status == 0
    assert standings(board) == [("mia", 50), ("abe", 40), ("zed", 20)]


def test_a_file_of_another_day_is_not_moved(command, saved, new_board):
    board = new_board(operator="set")
    for day in (2, 1, 3):
        command("import", board, saved(f"player,score,date\nmia,{day},2025-03-0{day}\nzed,0,2025-03-0{day}\n"))
    assert "1,mia,3,2025-03-03T00:00:00.000000Z" in command("export", board).out
