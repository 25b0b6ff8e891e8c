"""Approve, unhide, void and correct reach a closed period as revisions, which cost the store only their changes."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from rankband import Client, submission
from tests.audit.looking import close, files_with, final, reason_of
from tests.harness.up import Up, wait_for


def scores(client, board, period="S1", **options):
    runs = client.standings(board, period, **options)
    return [(entry.player, entry.score) for run in runs for entry in run.entries]


def test_an_honest_winner_who_was_held_gets_the_prize(client, new_board, cli, ann):
    board = new_board(operator="add", windows="season", max_gain=100)
    client.submit_many([submission(board, ann, 30), submission(board, "bob", 90)])
    held = client.submit(board, ann, 500, event_id="final", segments=["eu"]).held.id
    assert "1 score for S1 is still held" in cli("season", "close", board, "--now").stdout
    assert "1 score for S1 is still held" in cli("standings", board, "--period", "S1", "--csv").stderr
    assert client.close_season(board, "S1").held == 1

    assert f"S1 of {board} is now at revision 2." in cli("quarantine", "approve", held).stdout
    assert client.approve(board, ann, held).duplicate
    assert (scores(client, board), scores(client, board, segment="eu")) == ([(ann, 530), ("bob", 90)], [(ann, 500)])
    assert scores(client, board, revision=1) == [("bob", 90), (ann, 30)]
    told = json.loads(cli("standings", board, "--period", "S1", "--json").stdout)
    assert (told["revision"], told["held"], client.periods(board)[-1].ladders) == (2, 0, 2)
    approval = next(client.history(ann))
    assert (approval.action, approval.effects[0].before.score, approval.effects[0].after.score) == ("approve", 30, 530)

    assert [one.revision for one in client.void(board, ann, "final").revisions] == [3]
    assert (scores(client, board), scores(client, board, segment="eu")) == ([("bob", 90), (ann, 30)], [])


@pytest.mark.parametrize("how", ["held", "hidden"])
def test_a_period_whose_only_player_was_out_of_sight_gets_its_first_standings(client, new_board, ann, how):
    board = new_board(windows="season")
    if how == "hidden":
        client.hide(ann)
    held = client.submit(board, ann, 5, suspect="?" if how == "held" else None).held.id
    close(client, board)
    assert scores(client, board) == []
    client.approve(board, ann, held) if held else client.unhide(ann)
    assert scores(client, board) == [(ann, 5)]


def test_a_hidden_player_is_changed_where_they_are_and_returns_when_cleared(client, new_board, cli, ann):
    board = new_board(operator="add", windows="season")
    for season in ("S1", "S2"):
        client.submit_many(submission(board, player, 10, event_id=season) for player in (ann, "bob"))
        if season == "S2":
            client.hide(ann)
        close(client, board, season)
    assert "is hidden" in cli("rank", board, ann).stderr
    for season in ("S1", "S2"):
        client.correct(board, ann, 11, period=season, reason="a recount")
    assert (scores(client, board), scores(client, board, "S2")) == ([(ann, 11), ("bob", 10)], [("bob", 10)])
    assert f"S2 of {board} is now at revision 2." in cli("unhide", ann).stdout
    assert scores(client, board) == scores(client, board, "S2") == [(ann, 11), ("bob", 10)]


def test_a_void_leaves_a_closed_period_alone_for_what_came_after_its_close(client, new_board, ann):
    board = new_board(operator="add", windows=["all", "season"], exclusive="region")
    client.submit(board, ann, 900, event_id="cheat", segments="region:eu")
    client.submit(board, ann, 7)
    close(client, board)
    client.delete_score(board, ann)
    client.submit(board, ann, 1, segments="region:us")
    client.void(board, ann, "cheat")
    assert scores(client, board) == [(ann, 7)]
    assert client.rank(board, ann).entry.score == 1


def test_a_disqualified_player_stays_out(client, new_board, cli, ann):
    board = new_board(operator="add", windows="season")
    client.submit_many(submission(board, player, 5, event_id="m1") for player in (ann, "bob", "cy"))
    held = client.submit(board, ann, 50, suspect="?").held.id
    close(client, board)
    done = cli("disqualify", board, ann, "cy", "nobody", "--period", "S1", "--yes")
    assert (done.returncode, "Disqualified 2 players" in done.stdout, "'nobody'" in done.stderr) == (3, True, True)
    assert reason_of(client.approve, board, ann, held) == "PERIOD_CLOSED"
    assert reason_of(client.correct, board, ann, 1, period="S1", reason="why not") == "PLAYER_NOT_RANKED"
    assert client.void(board, ann, "m1").closed_periods == ["S1"]
    assert (scores(client, board), client.periods(board)[-1].revision) == ([("bob", 5)], 2)


def test_a_player_who_is_hidden_or_held_can_be_barred_ahead(client, new_board, ann):
    board = new_board(windows="season")
    client.submit_many([submission(board, ann, 900), submission(board, "bob", 5)])
    held = client.submit(board, "cy", 800, suspect="?").held.id
    client.hide(ann)
    close(client, board)
    assert client.disqualify(board, "S1", [ann, "cy", "nobody"]).unknown_players == ["nobody"]
    client.unhide(ann)
    assert reason_of(client.approve, board, "cy", held) == "PERIOD_CLOSED"
    assert scores(client, board) == [("bob", 5)]


def test_a_correction_names_the_ladders_that_it_leaves(client, new_board, cli, ann):
    board = new_board(windows=["all", "season"])
    client.submit(board, ann, 900, segments=["eu"])
    told = json.loads(cli("correct", board, ann, 9, "--reason", "a typing error", "--json").stdout)
    left = [(one["period"], one.get("segment"), one["after"]["score"]) for one in told["others"]]
    assert left == [("all", "eu", "900"), ("S1", None, "900"), ("S1", "eu", "900")]
    assert "other ladders are unchanged" in cli("correct", board, ann, 8, "--reason", "again").stdout


@pytest.mark.parametrize("ties", ["first", "shared"])
def test_every_read_of_every_revision_equals_a_sorted_list(client, new_board, ann, ties):
    board, chance = new_board(windows="season", ties=ties), random.Random(ties)
    points = {f"{ann}-{number:03}": chance.randrange(40) for number in range(700)}
    client.submit_many(submission(board, player, score, at=1) for player, score in points.items())
    held = {f"{ann}-new{n}": chance.randrange(-2, 43) for n in range(8)}
    ids = {player: client.submit(board, player, score, at=1, suspect="?").held.id for player, score in held.items()}
    close(client, board)
    erased, states = set(), [dict(points)]

    def ranked(state):
        order = sorted(state, key=lambda player: (-state[player], player))
        firsts = {state[player]: position for position, player in reversed(list(enumerate(order, 1)))}
        rows = [(player, firsts[state[player]] if ties == "shared" else n) for n, player in enumerate(order, 1)]
        return [row for row in rows if row[0] not in erased]

    changed = []
    for step in range(24):
        points = {player: score for player, score in points.items() if player not in erased}
        player = chance.choice([one for one in changed if one in points] if step % 4 == 3 else list(points))
        if step % 3 == 0:
            player, points[player] = held.popitem()
            client.approve(board, player, ids[player])
        elif step % 6 == 1:
            client.disqualify(board, "S1", gone := [player, *chance.sample(list(points), 3)])
            points = {one: score for one, score in points.items() if one not in gone}
        else:
            points[player] = (points[player] + chance.randrange(1, 40)) % 41
            client.correct(board, player, points[player], period="S1", reason="a recount")
        changed.append(player)
        states.append(dict(points))
        if step % 8 == 5:
            client.erase(player := max(points, key=lambda one: (one not in changed, points[one])))
            erased.add(player)
        wanted = ranked(points)
        assert final(client, board) == wanted, step
        pages = [(one.player, one.rank) for page in client.pages(board, 301, period="S1") for one in page.entries]
        assert pages == wanted, step
        some = [*chance.sample(wanted, 5), *(row for row in wanted if row[0] in changed)]
        found = client.ranks(board, [player for player, _ in some], period="S1")
        assert [(rank.entry.player, rank.entry.rank) for rank in found] == some, step
        for row in some[-2:]:
            around = [(one.player, one.rank) for one in client.around(board, row[0], period="S1").entries]
            assert row in around and around == wanted[(at := wanted.index(around[0])) : at + 5], step
        if not erased & points.keys():
            start = chance.randrange(len(wanted))
            page = client.top(board, 3, from_rank=start + 1, period="S1").entries
            assert [(one.player, one.rank) for one in page] == wanted[start : start + 3], step
            assert final(client, board, after_position=start) == wanted[start:], step
    for revision, state in enumerate(states, 1):
        assert final(client, board, revision=revision) == ranked(state), revision


def test_revisions_cost_their_changes_outlast_a_kill_and_are_erased(tmp_path, ann):
    def finals_bytes():
        with closing(sqlite3.connect(up.data / "store.db")) as store:
            return store.execute("SELECT sum(length(item)) FROM items WHERE shelf NOT LIKE 'actions/%'").fetchone()[0]

    with Up(tmp_path, "--shards", 1) as up, Client(up.address, token="") as client:
        client.create_board("cup", windows="season")
        players = [f"p{number}" for number in range(5_000)]
        client.submit_many(submission("cup", player, -n) for n, player in enumerate([ann, f"{ann}-cheat", *players]))
        close(client, "cup")
        whole = finals_bytes()
        for player in players[:40]:
            client.disqualify("cup", "S1", player)
        assert client.disqualify("cup", "S1", [f"{ann}-cheat", *players[40:2_500]]).revision == 42
        assert finals_bytes() - whole < whole / 4
        client.correct("cup", ann, 1, period="S1", reason="a recount")
        up.restart(kill=True)
        assert final(client, "cup") == list(zip([ann, *players[2_500:]], range(1, 2_502), strict=True))
        client.erase(ann)
        client.erase(f"{ann}-cheat")
        assert wait_for(lambda: files_with(up.data, ann) == [])
        assert final(client, "cup")[0] == (players[2_500], 2)
