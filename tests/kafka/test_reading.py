"""What an ingester reads, and how it connects."""

import json

import pytest
from confluent_kafka import Producer

from rankband import Submission
from tests.harness.kafka import PASSWORD, USER
from tests.harness.servers import uses_kafka
from tests.harness.up import health
from tests.kafka.feeding import Feed
from tests.kafka.wire import produce_with_header

pytestmark = uses_kafka


def logging_in(feed, mechanism, password):
    login = {"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism, "sasl_username": USER}
    login |= {"sasl_password": password, "ssl_ca_location": feed.kafka.certificate.cert}
    return feed.ingester(feed.kafka.secure_address, wait=False, **login)


@pytest.fixture(scope="module")
def feed(kafka, cluster):
    """One topic for all of these tests."""
    with Feed(kafka, cluster) as feed:
        yield feed


@pytest.fixture(scope="module")
def wrong(feed):
    """It takes seconds to give up, which the tests before its own fill."""
    return logging_in(feed, "SCRAM-SHA-512", "wrong-s3cret")


@pytest.fixture(scope="module")
def ingester(feed, wrong):
    ingester = logging_in(feed, "SCRAM-SHA-512", PASSWORD)
    ingester.wait_ready()
    return ingester


def test_every_compression_and_only_committed_transactions_over_sasl_and_tls(feed, ingester):
    kafka = feed.kafka
    assert health(ingester.address) == "SERVING"
    for codec in ("lz4", "snappy", "zstd", "gzip"):
        feed.send(300, producer=kafka.client(Producer, compression_type=codec, linger_ms=50))
    producer = kafka.client(Producer, transactional_id=feed.topic)
    producer.init_transactions(60)
    producer.begin_transaction()
    feed.send(100, producer=producer)
    producer.commit_transaction(60)
    producer.begin_transaction()
    kafka.produce(feed.topic, feed.events(100), producer=producer)
    producer.abort_transaction(60)
    feed.check()
    assert "s3cret" not in ingester.output()


def test_a_header_whose_name_is_not_text_blocks_nothing(feed, ingester):
    board = feed.client.create_board(f"{feed.board}-odd", operator="add").name
    event = Submission(board=board, player="ann", score=1).SerializeToString()
    produce_with_header(feed.kafka.address, feed.topic, [event] * 50, b"\xff\xfe")
    feed.drain()
    assert feed.totals(board) == {"ann": 50}


def test_json_and_the_order_within_a_millisecond(feed, ingester):
    board = feed.client.create_board(f"{feed.board}-set", operator="set", order=["desc", "asc"]).name
    values = [
        json.dumps({"board": board, "player": "星野", "score": "9007199254740993", "subscores": [2], "eventId": "a"}),
        "\n " + json.dumps({"board": board, "player": "bob", "score": 9007199254740995, "time_us": 5}, indent=2),
    ]
    falling = [Submission(board=board, player=player, score=score) for player in ("zed", "abe") for score in (9, 5, 3)]
    records, where = [*map(str.encode, values), *falling], {"partition": 0, "timestamp": 1_700_000_000_000}
    feed.kafka.produce(feed.topic, records[:-1], **where)
    feed.drain()
    ingester.stop()  # The millisecond's last record is another reader's.
    feed.kafka.produce(feed.topic, records[-1:], **where)
    ingester.start()
    feed.drain()
    assert [(one.player, one.score, one.time_us) for one in feed.client.top(board, details=True).entries] == [
        ("bob", 9007199254740995, 5),
        ("星野", 9007199254740993, 1_700_000_000_000_000),
        ("zed", 3, 1_700_000_000_000_004),
        ("abe", 3, 1_700_000_000_000_007),
    ]


def test_events_meet_anti_cheat_and_the_audit(feed, ingester):
    board = feed.client.create_board(f"{feed.board}-watched", operator="add").name
    events = [Submission(board=board, player="cheat", score=n, suspect=why) for n, why in ((1, ""), (90, "aim"))]
    feed.kafka.produce(feed.topic, events, partition=0)
    feed.drain()
    assert feed.totals(board) == {"cheat": 1}
    assert {change.caller for change in feed.client.history("cheat", board=board)} == {f"kafka:{feed.topic}"}
    [held] = feed.client.held_scores(board)
    feed.client.approve(board, "cheat", held.hold.id)
    feed.replay(ingester)
    assert (feed.totals(board), list(feed.client.held_scores(board)), feed.letters()) == ({"cheat": 91}, [], [])


def test_a_topic_that_does_not_exist_is_named(kafka, cluster):
    with Feed(kafka, cluster) as feed:
        feed.topic = "no-such-topic"
        ingester = logging_in(feed, "PLAIN", PASSWORD)
        assert ingester.wait() == 1
        assert "no topic named no-such-topic" in ingester.output()
        assert feed.status() is None


def test_a_wrong_password_is_named_and_not_shown(wrong):
    assert wrong.wait() == 1
    assert "Authentication failed" in wrong.output().splitlines()[-1]
    assert "s3cret" not in wrong.output()
