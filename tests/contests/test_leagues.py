"""Leagues: groups, moves at the close, and what admins do to them."""

import csv
import io
import random
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta

import pytest

from rankband import season, submission
from rankband.v1.types_pb2 import MOVE_DOWN, MOVE_STAY, MOVE_UP
from tests.audit.looking import reason_of
from tests.harness.up import wait_for

LEAGUES = ["bronze", "silver", "gold"]
STEPS = {MOVE_UP: 1, MOVE_STAY: 0, MOVE_DOWN: -1}


@pytest.fixture
def league_board(new_board):
    return lambda **more: new_board(
        **{"windows": "season", "leagues": LEAGUES, "group_size": 6, "promote": 2, "demote": 2} | more
    )


def final(client, board, period="previous", **options):
    return [entry for run in client.standings(board, period, **options) for entry in run.entries]


def by_group(entries):
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.league, entry.group].append(entry)
    return groups


def places(entries):
    return [(entry.player, entry.score, entry.rank, entry.move) for entry in entries]


def full_group(client, board, prefix):
    """Seats enough players for one group to be full, and gives its players, the best first."""
    client.submit_many(submission(board, f"{prefix}-{n}", 10 * n) for n in range(30))
    return next([one.player for one in group] for group in by_group(client.entries(board)).values() if len(group) == 6)


@pytest.mark.parametrize(("ties", "operator"), [("first", "add"), ("shared", "best"), ("random", "set")])
def test_periods_follow_a_model(client, league_board, ties, operator):
    board, chance, league = (
        league_board(ties=ties, operator=operator, order=["desc", "asc"]),
        random.Random(ties),
        Counter(),
    )
    nodes = 3
    for played in range(1, 4):
        playing = chance.sample([f"p{n}" for n in range(330)], 300)
        scores = [submission(board, player, chance.randrange(12), metadata="m") for player in playing + playing[:90]]
        results = client.submit_many(scores, with_rank=True)
        groups = by_group(client.entries(board))
        assert sorted(one.player for group in groups.values() for one in group) == sorted(playing)
        assert max(map(len, groups.values())) == 6
        assert max(Counter(name for (name, _), group in groups.items() if len(group) < 6).values(), default=0) <= nodes
        ranks = dict(zip(playing, client.ranks(board, playing, precision="approximate"), strict=True))
        told = {one.player: result.standings[0] for one, result in zip(scores, results, strict=True)}
        expected = []
        for (name, label), group in groups.items():
            number = LEAGUES.index(name)
            assert [one.score for one in group] == sorted((one.score for one in group), reverse=True)
            for one in group:
                assert league[one.player] == number
                for found, total in (
                    (ranks[one.player].entry, ranks[one.player].total),
                    (told[one.player], told[one.player].total),
                ):
                    assert (found.league, found.group, found.rank, total) == (name, label, one.rank, len(group))
                goes_down = one.rank > max(2, len(group) - 2) and number > 0
                one.move = MOVE_UP if one.rank <= 2 and number < 2 else MOVE_DOWN if goes_down else MOVE_STAY
            expected += places(group)
        sampled = chance.sample(list(groups.values()), 3)
        for period in (None, "previous"):
            assert [one[:3] for page in client.pages(board, 64, period=period) for one in places(page.entries)] == [
                one[:3] for one in expected
            ]
            for group in sampled:
                assert places(client.league(board, group[-1].player, period=period).entries) == places(group)
                page = client.around(board, group[0].player, above=1, below=1, period=period)
                assert ([one.player for one in page.entries], page.total) == (
                    [one.player for one in group[:3]],
                    len(group),
                )
            client.close_season(board, f"S{played}", skip_grace=True)
        assert places(final(client, board)) == expected
        for player, _, _, move in expected:
            league[player] += STEPS[move]
    assert set(league.values()) == {0, 1, 2}


def test_a_score_before_the_last_period_is_final_counts_and_is_seated_later(client, league_board, ann):
    board = league_board(operator="add", grace=timedelta(hours=1))
    first, *_, last = full_group(client, board, "p")
    client.close_season(board, "S1")
    watch = client.watch_league(board, first)
    assert (next(watch).league, client.league(board, first).group) == ("bronze", "")
    client.submit_many([submission(board, player, 4) for player in (first, first, last, ann)])
    client.hide(ann)
    waiting = next(watch)
    assert (waiting.waiting, waiting.league, len(waiting.entries)) == (True, "", 0)
    client.close_season(board, "S1", skip_grace=True)
    seated = next(page for page in watch if page.group)
    assert (seated.league, places(seated.entries)) == ("silver", [(first, 8, 1, MOVE_UP)])
    watch.close()
    assert wait_for(lambda: client.league(board, last).league) == "bronze"
    client.unhide(ann)
    assert wait_for(lambda: client.league(board, ann).league) == "bronze"


def test_periods_that_end_together_are_settled_in_order(client, league_board):
    board = league_board(grace=timedelta(hours=1))
    for name in ("S1", "S2", "S3"):
        client.submit(board, "ann", 1)
        client.close_season(board, name)
    client.update_board(board, grace=timedelta(0))
    seats = [(entry.league, entry.move) for name in ("S3", "S2", "S1") for entry in final(client, board, name)]
    assert seats == [("gold", MOVE_STAY), ("silver", MOVE_UP), ("bronze", MOVE_UP)]


def test_hiding_voiding_and_correcting_keep_the_seat(client, league_board, ann):
    board = league_board(operator="add", max_hourly_submissions=50)
    players = full_group(client, board, ann)
    group = client.league(board, players[0]).group
    client.hide(players[0])
    client.submit(board, players[0], 1)
    client.submit_many(submission(board, f"late-{n}", 1) for n in range(30))
    assert [one.player for one in client.league(board, players[1]).entries] == players[1:]
    client.unhide(players[0])
    standing = client.submit(board, players[5], 1_000, event_id="cheat", with_rank=True).standings[0]
    assert (standing.previous_rank, standing.rank, standing.total) == (6, 1, 6)
    client.void(board, players[5], "cheat")
    client.correct(board, players[4], 2_000, reason="a typing error")
    page = client.league(board, players[0])
    assert (page.group, [one.player for one in page.entries]) == (group, [players[4], *players[:4], players[5]])
    held = client.submit(board, ann, 5, event_id="first", suspect="odd")
    client.approve(board, ann, held.held.id)
    group = wait_for(lambda: client.league(board, ann).group)
    client.submit(board, ann, 2)
    client.void(board, ann, "first")
    assert (client.rank(board, ann).entry.group, client.rank(board, ann).entry.score) == (group, 2)


def test_erasures_and_revisions_unseat_nobody(client, league_board, ann):
    board = league_board()
    players = full_group(client, board, ann)
    client.close_season(board, "S1", skip_grace=True)
    before = places(final(client, board))
    client.erase(players[0])
    assert places(final(client, board)) == [one for one in before if one[0] != players[0]]
    page = client.league(board, players[2], period="S1")
    assert (page.total, [(one.rank, one.move) for one in page.entries][:2]) == (6, [(2, MOVE_UP), (3, MOVE_STAY)])
    client.disqualify(board, "S1", players[1])
    client.correct(board, players[5], 9_000, period="S1", reason="a typing error")
    revised = [(players[5], 1, MOVE_STAY), *((player, rank, MOVE_STAY) for rank, player in enumerate(players[2:5], 2))]
    for entries in (client.league(board, players[2], period="S1").entries, final(client, board)):
        assert [(one.player, one.rank, one.move) for one in entries if one.player in players] == revised
    assert [one for one in places(final(client, board)) if one[0] not in players] == [
        one for one in before if one[0] not in players
    ]
    assert [client.league(board, player).league for player in players] == ["bronze", "silver", *["bronze"] * 4]
    assert next(iter(client.history(players[1], board=board))).action in ("disqualify", "submit")
    assert reason_of(client.league, board, "stranger", period="S1") == "PLAYER_NOT_RANKED"


def test_between_seasons_a_player_has_their_league_for_the_next(client, league_board):
    board = league_board(seasons=[season("one", end=2**52), season("two", start=2**53)])
    client.submit(board, "ann", 1)
    client.close_season(board, "one", skip_grace=True)
    page = client.league(board, "ann")
    assert (page.ladder.period, page.league, page.group) == ("two", "silver", "")
    with closing(client.watch_league(board, "ann")) as watch:
        assert next(watch) == page


def test_bad_definitions_and_calls(client, league_board, new_board):
    for bad in (
        {"windows": "all"},
        {"windows": ["daily", "weekly"]},
        {"leagues": ["a", "a"]},
        {"promote": 5},
        {"segments_max": 5},
    ):
        assert reason_of(league_board, **bad) == "INVALID_FIELD"
    board = league_board()
    assert reason_of(client.submit, board, "ann", 1, segments="eu") == "INVALID_FIELD"
    assert reason_of(client.rank_for_score, board, 1) == "INVALID_FIELD"
    assert reason_of(client.update_board, board, windows="daily") == "NOT_POSSIBLE"
    assert reason_of(client.league, new_board(), "ann") == "NOT_POSSIBLE"


def test_the_commands(client, command, board_name):
    created = command(
        "board", "create", board_name, "--window", "season", "--league", "low", "--league", "high", "--json"
    )
    assert [created[name] for name in ("leagues", "group_size", "promote", "demote")] == [["low", "high"], 30, 7, 5]
    assert "ann is in low, and gets a group" in command("league", board_name, "ann")
    assert "ann is #1 of 1 (their low group)" in command("submit", board_name, "ann", 5)
    found = command("league", board_name, "ann", "--json")
    assert (found["league"], found["total"], found["entries"]) == (
        "low",
        1,
        [{"player": "ann", "score": "5", "rank": 1, "move": "up"}],
    )
    assert found["group"] in command("league", board_name, "ann")
    assert command("export", board_name).splitlines()[1].endswith(f",low,{found['group']}")
    client.close_season(board_name, "S1", skip_grace=True)
    [row] = csv.DictReader(io.StringIO(command("standings", board_name, "--period", "previous", "--csv")))
    assert [row[name] for name in ("rank", "league", "group", "move")] == ["1", "low", found["group"], "up"]
