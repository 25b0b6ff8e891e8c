"""What enters the feed of a real service, and the ways to read it."""

import json
import uuid
from itertools import islice

import pytest

from rankband import RankbandError
from rankband.events import event_fields
from tests.harness.up import wait_for
from tests.harness.web import check_described, fetch


def events_of(client, board, count):
    return wait_for(lambda: len(own := [one for one in client.events() if one.board == board]) >= count and own)


def test_a_period_is_announced_as_it_closes_and_at_each_revision(client, new_board, cli, service):
    board = new_board(windows="season")
    for score, player in enumerate(("ann", "bob", "cy")):
        client.submit(board, player, score)
    client.close_season(board, "S1", skip_grace=True)
    [closed] = events_of(client, board, 1)
    watch = (one for one in client.watch_events(closed.cursor) if one.board == board)
    for player in ("ann", "bob"):
        client.disqualify(board, "S1", player)
    events = [closed, *islice(watch, 2)]
    runs = [next(client.standings(board, "S1", revision=revision)) for revision in (1, 2, 3)]
    assert [(one.type, one.period, one.revision, one.total, one.checksum) for one in events] == [
        (
            "standings.revised" if run.revision > 1 else "period.closed",
            "S1",
            run.revision,
            4 - run.revision,
            run.checksum,
        )
        for run in runs
    ]

    printed = json.loads(cli("events", "--after", closed.cursor, "--json").stdout)
    served = fetch(service.url, "/v1/events", after=closed.cursor).json
    check_described(service.url, served, "/v1/events", "get")
    for reply in (printed, served):
        assert [one for one in reply["events"] if one["board"] == board] == list(map(event_fields, events[1:]))
        assert reply["cursor"] == reply["events"][-1]["cursor"]
    assert f"period.closed  {board}  period=S1  revision=1  total=3" in cli("events").stdout


def test_a_held_score_is_announced_once_even_if_it_is_decided_at_once(client, new_board):
    board, held = new_board(), []
    for decide in (client.approve, client.reject, lambda *_: None):
        held.append(client.submit(board, "a-suspect", len(held), suspect="a-suspect is fast").held.id)
        decide(board, "a-suspect", held[-1])
    events = events_of(client, board, 3)
    assert [(one.type, one.hold_id, one.rule) for one in events] == [("score.held", one, "suspect") for one in held]
    client.reject(board, "a-suspect", held[-1])
    assert events_of(client, board, 3) == events and "a-suspect" not in str(events)


def test_only_a_change_within_the_places_asked_for_is_announced(client, new_board):
    board, witness, silent = new_board(announce_top=1), new_board(announce_top=1), new_board()
    for name in (silent, board):
        client.submit(name, "ann", 5)
    [first] = events_of(client, board, 1)
    client.submit(board, "bob", 4)
    client.submit(witness, "ann", 1)
    events_of(client, witness, 1)
    assert events_of(client, board, 1) == [first]
    client.submit(board, "bob", 6)
    assert [one.type for one in events_of(client, board, 2)] == ["top.changed"] * 2
    assert events_of(client, board, 2)[1].id != first.id and silent not in {one.board for one in client.events()}
    with pytest.raises(RankbandError, match="announce_top"):
        client.update_board(board, announce_top=101)


def test_a_held_score_is_announced_even_if_it_is_erased_or_deleted_at_once(client, new_board):
    kept, doomed, player = new_board(), new_board(), f"erased-{uuid.uuid4().hex}"
    held = [client.submit(kept, player, 1, suspect="fast").held.id]
    client.erase(player)
    held.append(client.submit(doomed, "ann", 1, suspect="fast").held.id)
    client.delete_board(doomed)
    assert [one.hold_id for one in client.events() if one.board in (kept, doomed)] == held


def test_a_period_is_announced_even_if_its_board_is_deleted_at_once(client, new_board):
    board = new_board(windows="season")
    for player in ("ann", "bob"):
        client.submit(board, player, 1)
    client.close_season(board, "S1", skip_grace=True)
    client.disqualify(board, "S1", "bob")
    client.delete_board(board)
    assert [(one.revision, one.total) for one in client.events() if one.board == board] == [(1, 2), (2, 1)]
