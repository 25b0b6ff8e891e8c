"""`hide`, `unhide`, `erase` and `disqualify` with many players."""

import json

import pytest

from rankband import submission
from rankband.v1.coordinator_pb2 import GetStatusRequest, GetStatusResponse
from rankband_cli.failures import CommandError
from rankband_cli.options.players import chosen_players
from tests.audit.looking import close, final, ranks, reason_of


@pytest.mark.parametrize(
    "data",
    [
        "ann\nbö b\n007".encode(),
        "\ufeffann\r\n\r\n bö b \r\nann\r\n007\r\n\r\n".encode(),
        "ann\r\nbö b\r\n007\r\n".encode("utf-16"),
        'Player ID\r"ann"\rbö b\r;;\r\'007\r'.encode(),
    ],
)
def test_a_file_is_read_as_it_was_saved(tmp_path, data):
    (path := tmp_path / "ids.txt").write_bytes(data)
    assert chosen_players(["cy", "ann"], str(path)) == ["cy", "ann", "bö b", "007"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"\n", "no ids"),
        (b"ann\nbob,\n", "line 2"),
        (b"ann\nb\xf6b\n", "line 2 is not utf-8"),
        (b"x" * 129, "128 bytes"),
    ],
)
def test_a_file_that_is_no_list_of_ids_is_refused(tmp_path, data, problem):
    (path := tmp_path / "ids.txt").write_bytes(data)
    with pytest.raises(CommandError, match=problem):
        chosen_players(None, str(path))


def test_players_who_are_unhidden_together_share_a_revision(client, new_board, ann):
    board, players = new_board(windows="season"), [f"{ann}-{number}" for number in range(60)]
    client.submit_many(submission(board, player, -number) for number, player in enumerate(players))
    client.hide(players[1:])
    close(client, board)
    assert final(client, board) == [(players[0], 1)]
    [revision] = client.unhide(players).revisions
    assert final(client, board) == list(zip(players, range(1, 61), strict=True))
    assert 2 <= revision.revision <= 1 + len(client.call(GetStatusRequest(), GetStatusResponse).nodes)


def test_each_command_takes_a_file_and_names_the_ids_that_it_does_not_know(client, new_board, cli, ann):
    board, players = new_board(windows=["all", "season"]), [f"{ann}-{number}" for number in range(502)]
    client.submit_many(submission(board, player, -number) for number, player in enumerate(players))
    close(client, board)
    final(client, board)

    def run(*words, ids):
        typo = f"{ann}-{words[0]}"
        done = json.loads(cli(*words, "--file", "-", "--json", stdin="\n".join([*ids, typo])).stdout)
        assert done["unknown"] == [typo]
        return done

    assert run("disqualify", board, "--period", "S1", "--yes", ids=players[:500])["revision"] == 2
    assert final(client, board) == [(players[500], 1), (players[501], 2)]
    assert run("hide", ids=players[1:])["ladders"] == 501
    assert ranks(client, board, window="all") == [(players[0], 1)]
    assert run("unhide", ids=players[:4])["changed"] == players[1:4]
    run("erase", "--yes", ids=players[:3])
    assert ranks(client, board, window="all") == [(players[3], 1)]
    assert f"'{ann}'" in cli("unhide", players[4], ann).stderr

    assert reason_of(client.hide, [players[3], ""]) == reason_of(client.erase, ["p"] * 1001) == "INVALID_FIELD"
    assert client.top(board, window="all").total == 2
    client.unhide([*players[5:], f"{ann}-hide"])
