"""A period stays open for the events that wait in Kafka."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from rankband import RankbandError, Submission, season
from tests.harness.cluster import Cluster
from tests.harness.servers import uses_kafka
from tests.harness.up import wait_for
from tests.kafka.feeding import SOON_MISSED, Feed

pytestmark = uses_kafka


def ending_now(feed, name):
    """A board whose one season has a score, and has just ended with no grace."""
    board = f"{feed.board}-{name}"
    end = datetime.now(UTC) + timedelta(hours=1)
    feed.client.create_board(
        board,
        operator="add",
        windows=["season"],
        grace=timedelta(0),
        seasons=[season("S1", end - timedelta(days=1), end)],
    )
    feed.client.submit(board, "ann", 1)
    published_ms = int(time.time() * 1000)
    time.sleep(0.01)
    feed.client.close_season(board, "S1")
    return board, published_ms


def final(feed, board):
    try:
        return {entry.player: entry.score for run in feed.client.standings(board, "S1") for entry in run.entries}
    except RankbandError as error:
        assert error.reason == "PERIOD_NOT_FINAL"
        return None


def test_a_backlog_lands_in_its_period_after_the_ingester_has_crashed(feed):
    ingester = feed.ingester(**SOON_MISSED)
    wait_for(lambda: feed.status().running)
    ingester.kill()
    board, published_ms = ending_now(feed, "held")
    event = Submission(board=board, player="ann", score=2)
    feed.kafka.produce(feed.topic, [event] * 50, partition=0, timestamp=published_ms)  # The other two stay idle.

    wait_for(lambda: feed.status().periods_held)
    [reported] = json.loads(feed.cluster.cli("status", "--json").stdout)["ingests"]
    assert (reported["topic"], reported["first_held"]) == (feed.topic, [f"{board} S1"])
    assert f"1 period kept open for it, from {board} S1" in feed.cluster.cli("status").stdout
    with pytest.raises(RankbandError, match=r"PERIOD_NOT_FINAL.*waits for events in Kafka"):
        next(feed.client.standings(board, "S1"))

    ingester.start()
    assert wait_for(lambda: final(feed, board)) == {"ann": 101}
    assert (feed.status().lag, feed.status().periods_held) == (0, 0)
    # A period that closed with no score has no mark in the map, and is no less closed.
    daily = feed.client.create_board(f"{feed.board}-daily", windows=["daily"]).name
    stray = Submission(board=daily, player="ann", score=2, time_us=1_600_000_000_000_000)
    feed.kafka.produce(feed.topic, [event, stray], timestamp=published_ms)
    feed.drain()
    assert [letter["reason"] for letter in feed.letters()] == ["PERIOD_CLOSED"] * 2

    ingester.stop()
    board, _ = ending_now(feed, "forgotten")
    wait_for(lambda: feed.status().periods_held)
    assert feed.cluster.cli("ingest", "forget", feed.topic, "--yes").returncode == 0
    assert wait_for(lambda: final(feed, board)) == {"ann": 1}


def test_a_cluster_that_is_rebuilt_from_its_store_still_waits_and_counts_once(kafka, tmp_path):
    with Cluster(tmp_path / "old", nodes=1, lease_s=2) as old:
        before = Feed(kafka, old)
        before.group = ""
        ingester = before.ingester()
        before.send(600)
        before.check()
        ingester.kill()
        board, published_ms = ending_now(before, "held")
        kafka.produce(before.topic, [Submission(board=board, player="ann", score=2)], timestamp=published_ms)

    with Cluster(tmp_path / "new", nodes=0, routers=0, coordinators=0, store=old.store, lease_s=2) as new:
        new.add_coordinator("--recover", "--expect-nodes", 1, wait=False)
        new.add_node(wait=False)
        new.add_router()
        new.wait_whole()
        with Feed(kafka, new, board=before.board, like=before) as after:
            after.group, after.expected = "", before.expected
            assert after.status().first_held == [f"{board} S1"]
            after.ingester()
            assert wait_for(lambda: final(after, board)) == {"ann": 3}
            after.check()
