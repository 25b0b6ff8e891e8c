"""Each disqualification makes a revision with the ranks closed up, and the earlier ones stay as they were."""

import json
from concurrent.futures import ThreadPoolExecutor

from rankband import submission
from tests.audit.looking import close, final, ranks, reason_of


def test_ranks_close_up_in_every_ladder_and_the_old_revision_stays(client, new_board, cli, ann):
    board = new_board(windows="season", ties="shared")
    rows = [("top", 9), (ann, 7), ("tied", 7), ("last", 1)]
    client.submit_many(submission(board, *row, segments=["eu"] if row[1] < 9 else []) for row in rows)
    assert reason_of(client.disqualify, board, "S1", ann) == "PERIOD_NOT_FINAL"
    close(client, board)
    first = final(client, board)

    done = cli("disqualify", board, ann, "--period", "S1", "--reason", "aimbot", "--yes", "--json")
    assert json.loads(done.stdout)["revision"] == 2
    assert final(client, board) == ranks(client, board, period="S1") == [("top", 1), ("tied", 2), ("last", 3)]
    assert final(client, board, segment="eu") == [("tied", 1), ("last", 2)]
    assert final(client, board, revision=1) == first == [("top", 1), (ann, 2), ("tied", 2), ("last", 4)]
    assert ann in cli("standings", board, "--period", "S1", "--revision", 1).stdout
    noted = next(client.history(ann))
    assert (noted.action, noted.period, noted.revision, noted.reason) == ("disqualify", "S1", 2, "aimbot")
    assert {(holding.revision, holding.rank) for holding in client.holdings(ann)} == {(1, 2), (1, 1)}

    again = client.disqualify(board, "S1", ann)
    assert (again.revision, again.repeated) == (2, True)
    assert reason_of(client.disqualify, board, "S1", "nobody") == "PLAYER_NOT_RANKED"
    assert reason_of(final, client, board, revision=3) == "INVALID_FIELD"


def test_disqualifications_and_an_erasure_at_once_all_count(client, new_board, ann):
    board, players = new_board(windows="season"), [f"{ann}-{number:03}" for number in range(600)]
    client.submit_many(submission(board, player, -number) for number, player in enumerate(players))
    close(client, board)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(client.disqualify, board, "S1", players[number]) for number in (0, 300, 301)]
        client.erase(players[599])
        for call in calls:
            call.result()
    assert final(client, board) == list(zip([*players[1:300], *players[302:599]], range(1, 597), strict=True))
    assert [len(final(client, board, revision=revision)) for revision in (1, 2, 3, 4)] == [599, 598, 597, 596]
