"""What an ingester reads, and how it connects."""

import json

from confluent_kafka import Producer

from rankband import Submission
from tests.harness.kafka import PASSWORD, USER
from tests.harness.servers import uses_kafka
from tests.harness.up import health

pytestmark = uses_kafka


def test_every_compression_and_only_committed_transactions_over_sasl_and_tls(feed):
    kafka, properties = feed.kafka, {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_username": USER}
    properties["ssl_ca_location"] = kafka.certificate.cert
    wrong = feed.ingester(kafka.secure_address, wait=False, sasl_password="wrong-s3cret", **properties)
    ingester = feed.ingester(kafka.secure_address, sasl_password=PASSWORD, **properties)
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

    assert wrong.wait() == 1
    assert "Authentication failed" in wrong.output().splitlines()[-1]
    assert "s3cret" not in wrong.output() + ingester.output()


def test_json_and_the_order_within_a_millisecond(feed):
    board = feed.client.create_board(f"{feed.board}-set", operator="set", order=["desc", "asc"]).name
    values = [
        json.dumps({"board": board, "player": "星野", "score": "9007199254740993", "subscores": [2], "eventId": "a"}),
        "\n " + json.dumps({"board": board, "player": "bob", "score": 9007199254740995, "time_us": 5}, indent=2),
    ]
    falling = [Submission(board=board, player=player, score=score) for player in ("zed", "abe") for score in (9, 5, 3)]
    feed.kafka.produce(feed.topic, [*map(str.encode, values), *falling], partition=0, timestamp=1_700_000_000_000)
    feed.ingester()
    feed.drain()
    assert [(one.player, one.score, one.time_us) for one in feed.client.top(board, details=True).entries] == [
        ("bob", 9007199254740995, 5),
        ("星野", 9007199254740993, 1_700_000_000_000_000),
        ("zed", 3, 1_700_000_000_000_004),
        ("abe", 3, 1_700_000_000_000_007),
    ]


def test_events_meet_anti_cheat_and_the_audit(feed):
    events = [
        Submission(board=feed.board, player="cheat", score=score, suspect=why) for score, why in ((1, ""), (90, "aim"))
    ]
    feed.kafka.produce(feed.topic, events, partition=0)
    ingester = feed.ingester()
    feed.drain()
    assert feed.totals() == {"cheat": 1}
    assert {change.caller for change in feed.client.history("cheat", board=feed.board)} == {f"kafka:{feed.topic}"}
    [held] = feed.client.held_scores(feed.board)
    feed.client.approve(feed.board, "cheat", held.hold.id)
    feed.replay(ingester)
    assert (feed.totals(), list(feed.client.held_scores(feed.board)), feed.letters()) == ({"cheat": 91}, [], [])


def test_a_topic_that_does_not_exist_is_named(feed):
    feed.topic = "no-such-topic"
    ingester = feed.ingester(wait=False)
    assert ingester.wait() == 1
    assert "no topic named no-such-topic" in ingester.output()
    assert feed.status() is None
