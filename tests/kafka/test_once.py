"""Totals of `add` events equal a reference, whatever happens to the ingesters, the broker and the cluster."""

import time

import pytest

from rankband import Submission, submission
from rankband.kafka import Publisher
from tests.harness.servers import uses_kafka
from tests.harness.up import wait_for
from tests.kafka.feeding import PLAYERS, RETRY_WINDOW_S, SOON_MISSED, Feed

pytestmark = uses_kafka
NEVER_MS = 86_400_000


def test_an_ingester_killed_between_the_write_and_the_commit(feed):
    feed.send(5_000)
    doomed = feed.ingester(auto_commit_interval_ms=NEVER_MS, **SOON_MISSED)
    wait_for(lambda: feed.totals() == feed.expected)
    doomed.kill()
    assert feed.kafka.lag(feed.group, feed.topic) == 5_000
    feed.send(500)
    feed.ingester()
    feed.check()


def test_offsets_reset_after_the_retry_window(feed):
    ingester, other = feed.ingester(), feed.client.create_board(f"{feed.board}-other").name
    feed.send(3_000)
    # The repeat is the last record of its slot, and is a duplicate only by its id.
    retried = Submission(board=feed.board, player="ann", score=7, event_id="match-1")
    feed.kafka.produce(feed.topic, [retried, retried], partition=0)
    feed.expect([retried])
    feed.check()

    time.sleep(RETRY_WINDOW_S + 0.1)
    feed.client.submit_many(submission(other, player, 1) for player in [*PLAYERS, "ann"])
    assert not feed.client.submit(feed.board, "ann", 0, event_id="match-1").duplicate, "the id is still remembered"
    time.sleep(RETRY_WINDOW_S + 0.1)
    feed.client.submit(other, "ann", 1)
    feed.replay(ingester)
    feed.check()
    assert feed.letters() == []


def test_a_second_ingester_joins_and_leaves_and_a_paused_one_wakes(feed):
    def sending_until(condition):
        wait_for(lambda: feed.send(200) or condition())

    first = feed.ingester(wait=False, **SOON_MISSED)
    second = feed.ingester(wait=False)
    sending_until(lambda: feed.kafka.members(feed.group) == [1, 2])
    feed.send(6_000)
    first.freeze()
    sending_until(lambda: feed.kafka.members(feed.group) == [3])
    feed.check()
    first.thaw()
    sending_until(lambda: feed.kafka.members(feed.group) == [1, 2])
    feed.send(3_000)
    second.stop()
    feed.send(1_000)
    feed.check()


def test_a_topic_that_is_created_again_is_a_new_source(feed):
    feed.ingester()
    feed.send(300)
    feed.check()
    feed.kafka.delete_topic(feed.topic)
    feed.kafka.new_topic(name=feed.topic)
    feed.send(900)
    wait_for(lambda: feed.totals() == feed.expected)
    feed.check()


def test_an_erased_players_events_are_replayed(feed):
    def event(score):
        return Submission(board=feed.board, player="gone", score=score)

    ingester = feed.ingester()
    feed.send(300)
    feed.kafka.produce(feed.topic, [event(5)] * 6)
    feed.drain()
    assert feed.totals()["gone"] == 30
    ingester.stop()
    feed.kafka.produce(feed.topic, [event(100)] * 3)  # still unread when the player is erased
    feed.client.erase("gone")
    feed.replay(ingester)
    feed.check()
    assert feed.letters() == []

    feed.kafka.produce(feed.topic, [event(7)])
    feed.expect([event(7)])
    feed.check()


def test_the_broker_restarts(feed):
    feed.ingester()
    feed.send(3_000)
    with Publisher(feed.kafka.address, feed.topic) as publisher:
        feed.kafka.stop()
        try:
            publisher.publish(feed.board, "ann", 5)
            assert feed.client.submit(feed.board, "ann", 10).score == 10
            assert feed.client.rank(feed.board, "ann").entry.score == 10
        finally:
            feed.kafka.start()
    feed.expected["ann"] = 15
    feed.send(1_000)
    feed.check()


@pytest.mark.timeout(480)
def test_events_wait_while_cassandra_or_a_node_is_down(kafka, cassandra, cassandra_cluster):
    with Feed(kafka, cassandra_cluster) as feed:
        feed.ingester()
        feed.send(2_000)
        feed.check()
        cassandra.kill()
        try:
            feed.send(10_000)
            feed.wait_trouble("the store takes no writes")
            assert feed.status().lag == 10_000
        finally:
            cassandra.start()
        feed.check()

        feed.send(10_000)
        feed.cluster.nodes[0].kill()
        feed.send(1_000)
        feed.cluster.nodes[0].start()
        feed.check()
        assert feed.letters() == []
