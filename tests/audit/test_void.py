"""Voiding an event gives what a replay without it gives."""

import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rankband import RankbandError
from tests.audit.looking import close, final, ranks, reason_of

REGIONS = ["region:eu", "region:us"]


def records(client, player):
    held = [holding.value for holding in client.holdings(player)]
    return {(one.ladder.period, one.ladder.segment, one.fact, one.fact_after): one.after for one in held}


def act(client, board, player, step):
    kind, event_id, score, at, segments = step
    if kind == "delete":
        client.delete_score(board, player, segment=segments[0] if segments else None)
    elif kind in ("correct", "annotate"):
        with suppress(RankbandError):  # There may be no record.
            if kind == "correct":
                client.correct(board, player, score, reason="a typing error")
            else:
                client.update_metadata(board, player, event_id)
    else:
        event = {"event_id": event_id, "at": at, "segments": segments, "metadata": event_id}
        result = client.submit(board, player, score, suspect="odd" if kind == "approve" else None, **event)
        if kind == "approve":
            client.approve(board, player, result.held.id)


@pytest.mark.parametrize("operator", ["best", "set", "add"])
def test_a_void_equals_a_replay_without_the_event(client, new_board, ann, operator):
    board, twins = new_board(operator=operator, windows=["all", "season"], exclusive=["region"]), itertools.count()
    for seed in range(4):
        chance, player, steps = random.Random(f"{operator}{seed}"), f"{ann}-{seed}", []
        for number in range(14):
            kind = chance.choices(["submit", "approve", "correct", "annotate", "delete"], [10, 2, 1, 1, 1])[0]
            segments = chance.sample(REGIONS, chance.randrange(2))
            steps.append((kind, f"e{number}", chance.randrange(-2, 6), chance.randrange(1, 9), segments))
            act(client, board, player, steps[-1])
            events = [step for step in steps if step[0] in ("submit", "approve")]
            if number % 4 == 1 and events:
                steps.remove(voided := chance.choice(events))
                client.void(board, player, voided[1])
                twin = f"{ann}-twin{next(twins)}"
                for step in steps:
                    act(client, board, twin, step)
                assert records(client, player) == records(client, twin), (seed, voided, steps)
                for segment in [None, *REGIONS]:
                    listed = [(entry.player, entry.score) for entry in client.entries(board, segment=segment)]
                    assert [n for one, n in listed if one == player] == [n for one, n in listed if one == twin]


def test_a_void_can_be_tried_first_and_repeated_and_its_id_stays_used(client, new_board, cli, ann):
    board = new_board(operator="add", windows=["all", "season"])
    client.submit(board, "bob", 50)
    client.submit(board, ann, 900, event_id="cheat")
    close(client, board)
    client.submit(board, ann, 7)
    void = ("void", board, ann, "--event-id", "cheat")
    tried = json.loads(cli(*void, "--dry-run", "--json").stdout)
    told = [(one["period"], one["before"]["score"], one["after"] and one["after"]["score"]) for one in tried["effects"]]
    assert told == [("S1", "900", None), ("all", "907", "7")]
    assert (final(client, board), client.rank(board, ann).entry.score) == ([(ann, 1), ("bob", 2)], 907)

    assert f"Voided cheat. S1 of {board} is now at revision 2." in cli(*void, "--yes", "--reason", "aimbot").stdout
    assert client.void(board, ann, "cheat").repeated
    assert client.submit(board, ann, 900, event_id="cheat").duplicate
    assert (ranks(client, board), final(client, board)) == ([("bob", 1), (ann, 2)], [("bob", 1)])
    [voiding, *_] = changes = list(client.history(ann))
    assert (voiding.action, voiding.event_id, voiding.reason, len(changes)) == ("void", "cheat", "aimbot", 3)
    assert reason_of(client.void, board, ann, "never") == reason_of(client.void, board, "x" + ann, "cheat")
    assert reason_of(client.void, board, ann, "never") == "EVENT_NOT_FOUND"


def test_a_hidden_player_stays_hidden_and_comes_back_without_the_event(client, new_board, ann):
    board = new_board(operator="add")
    client.submit(board, ann, 900, event_id="cheat")
    client.hide(ann)
    client.submit(board, ann, 7)
    client.void(board, ann, "cheat")
    assert ranks(client, board) == []
    client.unhide(ann)
    assert client.rank(board, ann).entry.score == 7


def test_a_player_who_keeps_submitting_loses_only_the_voided_events(client, new_board, ann):
    board, stop = new_board(operator="add"), threading.Event()
    for number in range(5):
        client.submit(board, ann, 10**6, event_id=f"cheat{number}")

    def keep_submitting():
        return sum(client.submit(board, ann, 1).changed for _ in iter(stop.is_set, True))

    with ThreadPoolExecutor(3) as pool:
        counts = [pool.submit(keep_submitting) for _ in range(3)]
        try:
            for number in (2, 4, 0, 3, 1):
                time.sleep(0.05)
                client.void(board, ann, f"cheat{number}")
        finally:
            stop.set()
    assert client.rank(board, ann).entry.score == sum(count.result() for count in counts) > 0
