import json
import uuid

import pytest

from rankband import RankbandError, ladder, submission
from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits


@pytest.fixture
def ann():
    """Names belong to no board, so each test has its own player."""
    return f"ann-{uuid.uuid4().hex}"


def refusal(call, *args, **options):
    with pytest.raises(RankbandError) as caught:
        call(*args, **options)
    return caught.value.reason


def test_a_name_comes_with_details_and_moves_nobody(client, new_board, ann):
    board = new_board()
    client.submit_many([submission(board, ann, 5), submission(board, "nameless", 5)])
    before = client.top(board)

    def shown():
        return {
            client.top(board, details=True).entries[0].display_name,
            client.around(board, ann, details=True).entries[0].display_name,
            client.friends(board, "nameless", [ann], details=True).entries[0].display_name,
            client.rank(board, ann).entry.display_name,
            client.ranks(board, ["nameless", ann], details=True)[1].entry.display_name,
            client.player_entries(ann)[0].rank.entry.display_name,
        }

    for name in ("Ann 🏆", "Anne", None):
        client.set_name(ann, name)
        assert shown() == {name or ""}
        assert client.top(board) == before
        assert client.names([ann, "nameless"]) == ({ann: name} if name else {})


def test_a_past_period_shows_todays_name_and_keeps_its_metadata(client, new_board, ann):
    board = new_board(windows="season")
    client.submit(board, ann, 1, metadata="final")
    client.close_season(board, "S1", skip_grace=True)
    [run] = client.standings(board, "S1")
    client.set_name(ann, "Later")
    assert client.top(board, period="S1", details=True).entries[0].display_name == "Later"
    assert client.rank(board, ann, period="S1").entry.display_name == "Later"
    [named] = client.standings(board, "S1", names=True)
    assert (named.entries[0].display_name, named.checksum) == ("Later", run.checksum)
    assert refusal(client.update_metadata, board, ann, "x", period="S1") == "PERIOD_CLOSED"


def test_a_bad_name_changes_none_of_its_batch(client, ann):
    assert refusal(client.set_names, {ann: "Ann", "other": "é" * 129}) == "INVALID_FIELD"
    assert refusal(client.set_names, {ann: "Ann", "": "x"}) == "INVALID_FIELD"
    assert client.names([ann]) == {}


def test_a_late_retry_undoes_nothing(client, new_board, ann):
    names = [api.DisplayName(player=ann, display_name=name) for name in ("overruled", "first")]
    renaming = api.SetDisplayNamesRequest(names=names, event_id="e")
    client.call(renaming, api.SetDisplayNamesResponse)
    assert client.names(ann) == {ann: "first"}
    client.set_name(ann, "second")
    client.call(renaming, api.SetDisplayNamesResponse)
    assert client.names(ann) == {ann: "second"}

    board = new_board()
    client.submit(board, ann, 1, event_id="e")
    edit = api.UpdateMetadataRequest(ladder=ladder(board), player=ann, metadata="edited", event_id="e")
    client.call(edit, api.UpdateMetadataResponse)
    assert client.rank(board, ann).entry.metadata == "edited"
    client.submit(board, ann, 2, metadata="newer")
    client.call(edit, api.UpdateMetadataResponse)
    assert client.rank(board, ann).entry.metadata == "newer"


def test_editing_metadata_changes_one_entry_and_no_place(client, new_board, ann):
    board = new_board(windows=["all", "season"])
    client.submit_many([submission(board, ann, 5, metadata="old"), submission(board, "tied", 5)])
    expected = client.top(board, details=True)
    expected.entries[0].metadata = "new"
    client.update_metadata(board, ann, "new")
    assert client.top(board, details=True) == expected
    assert client.rank(board, ann, window="season").entry.metadata == "old"
    assert refusal(client.update_metadata, board, "nobody", "x") == "PLAYER_NOT_RANKED"
    assert refusal(client.update_metadata, board, ann, "x" * 1025) == "INVALID_FIELD"
    assert client.top(board, details=True) == expected


def test_the_largest_page_fits_a_default_grpc_client(client, new_board):
    board = new_board(order=["desc"] * 4)
    players = [f"{board}{n}".ljust(limits.PLAYER_BYTES_MAX, "x") for n in range(limits.PAGE_SIZE_MAX)]
    low, metadata = limits.SCORE_MIN, "m" * limits.METADATA_BYTES_MAX
    client.submit_many(submission(board, one, low, subscores=[low] * 3, metadata=metadata) for one in players)
    client.set_names(dict.fromkeys(players, "n" * limits.DISPLAY_NAME_BYTES_MAX))
    page = client.top(board, limits.PAGE_SIZE_MAX, details=True)
    assert [len(entry.display_name) for entry in page.entries] == [limits.DISPLAY_NAME_BYTES_MAX] * len(players)
    assert page.ByteSize() < 4 << 20
    client.delete_board(board)


def test_the_commands_show_a_name_as_text(client, new_board, ann, cli):
    board = new_board()
    client.submit(board, ann, 1)
    assert cli("name", ann, "\x1b[2J[red]").stdout == f"{ann} is shown as \\x1b[2J[red]\n"
    assert cli("metadata", board, ann, "replay-7").returncode == 0
    table = cli("top", board, "--details").stdout
    assert "\\x1b[2J[red]" in table and "replay-7" in table and "\x1b" not in table
    assert json.loads(cli("name", ann, "--clear", "--json").stdout) == {"player": ann, "name": None}
    assert client.names(ann) == {}
