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
        "# Ban wave, March\nplayer_id\nann\n#\nplayer_id\nbö b\n## more\n007".encode(),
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
        (b"Ban wave of March\nann\nbob", "line 1, .* a title"),
        (b"ann\nCheaters:\nbob", "line 2, .* a title"),
        (b"Bans\nplayer_id\nann", "line 2, .* a heading"),
        (b"Usernames\nann", "line 1, .* a heading"),
        (b"#bots\nann", "line 1, .* a comment"),
        (b"ann\nbob # aimbot", "line 2, .* a comment"),
        (b" player_id\n-----------\n ann\n(1 row)", "line 2, .* a table"),
        (b"x" * 129, "128 bytes"),
    ],
)
def test_a_file_that_is_no_list_of_ids_is_refused(tmp_path, data, problem):
    (path := tmp_path / "ids.txt").write_bytes(data)
    with pytest.raises(CommandError, match=problem):
        chosen_players(None, str(path))


@pytest.mark.parametrize("text", ["#2PP\n#9QL", "Ann B\nBo C", 'ann\n"#bots"\n"Cheaters:"\n"player"'])
def test_ids_that_resemble_other_lines_can_be_given(tmp_path, text):
    (path := tmp_path / "ids.txt").write_text(text)
    assert chosen_players(None, str(path)) == text.replace('"', "").split("\n")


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
        ran = cli(*words, "--file", "-", "--json", stdin="\n".join([*ids, typo]))
        done = json.loads(ran.stdout)
        assert (done["unknown"], ran.returncode, typo in ran.stderr) == ([typo], 3, True)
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
