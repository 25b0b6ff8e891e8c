"""The Python publisher."""

import subprocess
import sys

import pytest

from rankband import RankbandError, Submission, SubmitterError
from rankband.kafka import Publisher
from tests.harness.servers import uses_kafka

pytestmark = uses_kafka


def test_the_client_does_not_import_confluent_kafka():
    check = "import sys, rankband, rankband_cli.main; assert 'confluent_kafka' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_full_buffer_refuses_and_keeps_what_it_took(kafka):
    topic = kafka.new_topic()
    kafka.far.hold()
    with Publisher(kafka.far.address, topic, capacity=3) as publisher:
        try:
            for score in range(3):
                publisher.publish("laps", "ann", score, metadata="car")
            with pytest.raises(RankbandError, match="BUFFER_FULL: 3 scores are waiting") as refusal:
                publisher.publish("laps", "ann", 3)
            with pytest.raises(RankbandError, match="3 scores wait"):
                publisher.flush(0.1)
        finally:
            kafka.far.restore()
    assert (refusal.value.submission.score, refusal.value.maybe_applied) == (3, False)
    sent = [(record.key(), Submission.FromString(record.value())) for record in kafka.records(topic)]
    assert [(key, one.score, one.metadata) for key, one in sent] == [(b"ann", score, "car") for score in range(3)]
    assert len({one.event_id for _, one in sent}) == 3


def test_players_go_to_the_partitions_that_java_picks(kafka):
    # From Kafka's own `Utils.murmur2`.
    wanted = {b"ann": 2, b"bob": 0, b"cy": 1, b"dee": 1, b"eve": 2, b"fay": 2, b"gus": 1, b"hal": 2}
    with Publisher(kafka.address, topic := kafka.new_topic(3)) as publisher:
        for player in wanted:
            publisher.publish("laps", player.decode(), 1)
    assert {record.key(): record.partition() for record in kafka.records(topic)} == wanted


def test_closing_hands_back_what_kafka_did_not_take(kafka):
    kafka.far.refuse()
    try:
        publisher = Publisher(kafka.far.address, "scores")
        publisher.publish("laps", "ann", 7)
        with pytest.raises(SubmitterError) as failure:
            publisher.close(0.1)
    finally:
        kafka.far.restore()
    assert [(error.reason, error.submission.score) for error in failure.value.errors] == [("NOT_PUBLISHED", 7)]
    with pytest.raises(RuntimeError, match="closed"):
        publisher.publish("laps", "ann", 8)
