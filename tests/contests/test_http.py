"""Leagues, tournaments, tiers and conditions over HTTP: the JSON of the commands, as OpenAPI describes it."""

from rankband import tier
from tests.harness.web import check_described, event_stream, fetch, post


def read(service, board, route, **query):
    found = fetch(service.url, f"/v1/boards/{board}{route}", **query).json
    check_described(service.url, found, "/v1/boards/{board}" + route, "get")
    return found


def submit(service, board, **score):
    return post(service.address, f"/v1/boards/{board}/scores", score)


def test_a_league(service, client, new_board, command):
    board = new_board(windows="season", leagues=["low", "high"])
    assert read(service, board, "")["leagues"] == ["low", "high"]
    with event_stream(service.url, f"/v1/boards/{board}/watch?player=ann&league=true") as (_, events):
        assert next(events)[1] == read(service, board, "/league", player="ann")
        client.submit(board, "ann", 1)
        assert (
            next(events)[1]
            == read(service, board, "/league", player="ann")
            == command("league", board, "ann", "--json")
        )
    assert read(service, board, "/top")["entries"][0]["league"] == "low"


def test_a_tournament_with_tiers_and_segments(service, new_board, command):
    board = new_board(decimals=1, max_attempts=2, tiers=[tier("best", 1)])
    result = submit(service, board, player="ann", score="1.5", if_absent=True, segments=["eu"], with_rank=True).json
    assert (result["tier"], result["attempts_left"]) == ("best", 2)
    assert submit(service, board, player="ann", score=2, if_score="1.4").failure == (409, "CONDITION_FAILED")
    assert submit(service, board, player="ann", score=2, if_score=1.5).json["score"] == "2.0"
    assert read(service, board, "/rank", player="ann")["tier"] == "best"
    assert read(service, board, "/tiers") == command("tiers", board, "--json")
    assert read(service, board, "/tournament", player="ann") == command("tournament", board, "ann", "--json")
    assert read(service, board, "/segments")["segments"] == [{"name": "eu", "total": 1}]
