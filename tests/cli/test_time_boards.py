import json

import pytest

from rankband import Board, RankbandError
from rankband.v1 import admin_pb2 as api
from rankband.v1.types_pb2 import FORMAT_TIME, Column
from tests.harness.web import fetch


def test_times_are_typed_and_shown_as_on_a_clock(cli, service, board_name):
    board = board_name
    created = cli("board", "create", board, "--format", "time", "--decimals", "3", "--order", "asc", "--min", "1:00")
    assert "min 1:00.000" in created.stdout
    assert "with 1:07.075" in cli("submit", board, "ann", "1:07.075").stdout
    assert "0:59.000 is below the minimum, 1:00.000" in cli("submit", board, "eve", "59s").stdout
    assert cli("import", board, "-", stdin="driver,time\nbob,2:03:10\n").returncode == 0
    assert "2:03:10.000" in cli("top", board).stdout
    assert "1:07.075" in cli("history", "ann", "--board", board).stdout
    assert "1:07.075" in cli("coordinator", "bands", board).stdout
    assert "1,ann,67.075," in cli("export", board).stdout
    served = fetch(service.url, f"/v1/boards/{board}/rank-for-score", score="1:07.075").json
    for fields in (json.loads(cli("rank", board, "ann", "--json").stdout), served):
        assert (fields["score"], fields["score_text"]) == ("67.075", "1:07.075")


def test_an_update_changes_the_format_and_no_score(cli, client, new_board):
    board = new_board(order=["asc", "desc"], decimals=[2, 0])
    client.submit(board, "ann", 6125, subscores=[70])
    assert "--format time" in cli("submit", board, "bob", "1:07").stderr
    updated = json.loads(cli("board", "update", board, "--format", "time", "--max", "5:00", "--json").stdout)
    assert (updated["format"], updated["max_score"]) == ("time", "300.00")
    assert "1:01.25 / 70" in cli("rank", board, "ann").stdout
    client.create_board(board, order=["asc", "desc"], decimals=[2, 0], exist_ok=True)
    assert client.update_board(board, description="Laps").columns[0].format == FORMAT_TIME
    client.update_board(board, format="number")
    assert "score_text" not in json.loads(cli("rank", board, "ann", "--json").stdout)


@pytest.mark.parametrize("columns", [[Column(format=7)], [Column(), Column(format=FORMAT_TIME)]])
def test_only_the_first_column_has_a_format(client, board_name, columns):
    with pytest.raises(RankbandError, match="format"):
        client.call(api.CreateBoardRequest(board=Board(name=board_name, columns=columns)), api.CreateBoardResponse)
