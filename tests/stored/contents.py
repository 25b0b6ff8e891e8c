"""What the kept stores hold: written through the public API, and checked through it against fixed values.

Nothing here depends on today's date. A check of a released format may gain lines, but never change or lose one.
"""

from datetime import UTC, datetime, timedelta

import pytest

from rankband import RankbandError, submission
from rankband.v1.admin_pb2 import BeginImportRequest, BeginImportResponse
from tests.harness.bands import bands, split
from tests.harness.up import wait_for

# Event ids and history must outlive any gap between writing a store and testing it.
FLAGS = ("--shards", 2, "--lease", 2, "--retry-window", "36500d", "--journal-retention", "36500d")
DAY, NOON = "2020-02-29", datetime(2020, 2, 29, 12, tzinfo=UTC)
# More than one block of final standings, so that they have their indexes.
CROWD = [f"p{number:03}" for number in range(300)]
# Enough for format 1 to have journaled them as a run.
RUN = [f"run-{number}" for number in range(24)]
LARGEST = 2**63 - 1


def write_early(client):
    """What a restart then puts into snapshots."""
    client.create_board("coins", operator="add", description="Gold, in cents", decimals=2, public=True)
    client.create_board("laps", order=["asc", "desc"], ties="shared", max_score=1000, max_hourly_submissions=50)
    client.create_board("days", windows=["all", "daily"], grace=timedelta(days=36500))
    client.create_board("gone")
    client.submit("gone", "ann", 1)
    client.delete_board("gone")

    client.submit("coins", "ann", 10, event_id="early", segments=["region:eu"])
    client.submit("coins", "星", LARGEST, metadata="é")
    for player in ("hidden", "erased-early", "erased-late"):
        client.submit("coins", player, 500, at=NOON)
    client.submit_many([submission("coins", "bob", 3, position=1)], source="file")
    client.call(BeginImportRequest(board="coins", import_id="file"), BeginImportResponse)
    client.submit_many(submission("laps", player, 61, subscores=[2]) for player in ("ann", "bob"))
    client.submit("laps", "ann", 1001, subscores=[0], event_id="held-early")
    client.set_names({"ann": "Ann", "erased-early": "Secret"})
    client.hide("hidden", reason="too good")

    client.submit_many(submission("days", player, 1000 - n, at=NOON) for n, player in enumerate(CROWD))
    client.submit("days", "erased-early", 1, at=NOON)
    client.update_board("days", grace=timedelta(0))
    wait_for(lambda: any(period.revision for period in client.periods("days", window="daily")))
    client.disqualify("days", DAY, "p000", reason="cheated")
    client.erase("erased-early")
    split(client, "days", 900, "node-1")


def write_late(client):
    """What a kill then leaves in the journals' tails."""
    client.erase("erased-late")
    client.submit("coins", "ann", 5, event_id="late", segments=["region:eu"])
    client.submit_many([submission("coins", "bob", 4, position=2)], source="file")
    client.submit("coins", "hidden", 1)
    client.submit("laps", "bob", 1002, subscores=[0], event_id="held-late")
    client.submit("laps", "cy", 70, subscores=[0])
    client.correct("laps", "cy", 60, subscores=[1], reason="a wrong clock")
    client.delete_score("days", "p299", window="all")
    client.set_name("bob", "Bob")
    for _ in range(3):
        client.submit("coins", "cy", 1)
    client.submit_many(submission("coins", "cy", 0, event_id=name) for name in RUN)


def rows(entries):
    return [(entry.rank, entry.player, entry.score, *entry.subscores) for entry in entries]


def final(client, **options):
    return rows(entry for run in client.standings("days", DAY, **options) for entry in run.entries)


def check(client):
    """It writes too, so give it a copy."""
    for part in (
        _check_boards,
        _check_ladders,
        _check_closed_period,
        _check_history,
        _check_retries,
        _check_moderation,
        _check_revising,
    ):
        part(client)


def _check_boards(client):
    coins, days, laps = client.list_boards()
    assert (coins.name, coins.description, coins.columns[0].decimals, coins.public) == ("coins", "Gold, in cents", 2, 1)
    assert (days.name, len(days.windows), days.grace_s) == ("days", 2, 0)
    assert (laps.name, len(laps.columns), laps.max_score, laps.max_hourly_submissions) == ("laps", 2, 1000, 50)
    [created] = [action for action in client.actions(board="coins") if action.method == "CreateBoard"]
    began_us = client.call(BeginImportRequest(board="coins", import_id="file"), BeginImportResponse).began_us
    assert created.time_us < began_us < next(iter(client.history("cy"))).time_us


def _check_ladders(client):
    coins = list(client.entries("coins", details=True))
    assert rows(coins) == [(1, "星", LARGEST), (2, "ann", 15), (3, "bob", 7), (4, "cy", 3)]
    assert [(entry.display_name, entry.metadata) for entry in coins] == [("", "é"), ("Ann", ""), ("Bob", ""), ("", "")]
    assert rows(client.entries("coins", segment="region:eu")) == [(1, "ann", 15)]
    assert rows(client.entries("laps")) == [(1, "cy", 60, 1), (2, "ann", 61, 2), (2, "bob", 61, 2)]
    assert rows(client.entries("days", window="all")) == [(n + 1, p, 1000 - n) for n, p in enumerate(CROWD[:-1])]
    assert len(bands(client, "days", window="all")) == 2


def _check_closed_period(client):
    assert final(client, revision=1) == [(n + 1, player, 1000 - n) for n, player in enumerate(CROWD)]
    assert final(client) == [(n, player, 1000 - n) for n, player in enumerate(CROWD) if n]
    [entry] = client.around("days", "p280", above=0, below=0, period=DAY, details=True).entries
    assert (entry.rank, entry.time_us) == (280, NOON.timestamp() * 10**6)
    assert list(client.top("days", period=DAY, segment="unfed").entries) == []


def _check_history(client):
    assert [change.event_id for change in client.history("ann", board="coins")] == ["late", "early"]
    assert [change.event_id for change in client.history("cy", board="coins")][: len(RUN)] == RUN[::-1]
    assert next(iter(client.history("cy", board="laps"))).reason == "a wrong clock"
    assert {"CreateBoard", "DeleteBoard", "DisqualifyPlayer", "ErasePlayer"} <= {a.method for a in client.actions()}
    for player in ("erased-early", "erased-late"):
        assert ([one.value.fact for one in client.holdings(player)], list(client.history(player))) == (["erased"], [])
        with pytest.raises(RankbandError, match="PLAYER_ERASED"):
            client.submit("coins", player, 500, at=NOON)


def _check_retries(client):
    events = {"early": 10, "late": 5, "new": 1}
    results = client.submit_many(submission("coins", "ann", score, event_id=name) for name, score in events.items())
    results += client.submit_many([submission("coins", "bob", 1, position=n) for n in (1, 2, 3)], source="file")
    assert [result.duplicate for result in results] == [True, True, False] * 2
    assert client.submit("coins", "cy", 0, event_id=RUN[0]).duplicate


def _check_moderation(client):
    held = list(client.held_scores("laps"))
    assert [(one.submission.player, one.submission.event_id) for one in held] == [
        ("ann", "held-early"),
        ("bob", "held-late"),
    ]
    client.approve("laps", "ann", held[0].hold.id)
    assert [(one.player, one.reason) for one in client.hidden_players()] == [("hidden", "too good")]
    client.unhide("hidden")
    assert rows([client.rank("coins", "hidden").entry]) == [(2, "hidden", 501)]


def _check_revising(client):
    with pytest.raises(RankbandError, match="is disqualified"):
        client.correct("days", "p000", 1, period=DAY, reason="too late")
    assert client.disqualify("days", DAY, "p000").repeated
    client.correct("days", "p002", 0, period=DAY, reason="a recount")
    rest = [(player, 1000 - n) for n, player in enumerate(CROWD) if n not in (0, 2)]
    # The erased player's gap, which was above a score of 0, has closed.
    assert final(client, revision=3) == [(n, *row) for n, row in enumerate([*rest, ("p002", 0)], 1)]
