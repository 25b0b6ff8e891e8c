"""Kafka loses a part of its log: the end by a truncation, or the start by retention."""

import os

import pytest
from confluent_kafka import TopicPartition

from tests.harness.cluster import Cluster
from tests.harness.kafka import Kafka
from tests.harness.ports import free_ports
from tests.harness.scraping import Scrape
from tests.harness.up import wait_for
from tests.kafka.feeding import Feed

pytestmark = pytest.mark.xdist_group("kafka-log")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as kafka, Cluster(tmp_path_factory.mktemp("fed"), nodes=1) as cluster:
        yield kafka, cluster


def test_new_records_count_at_offsets_that_a_truncation_freed(servers):
    kafka, _ = servers
    with Feed(*servers, partitions=1) as reading, Feed(*servers, partitions=1) as stopped:
        feeds, sizes = (reading, stopped), {}
        ingesters = [feed.ingester() for feed in feeds]
        for feed in feeds:
            feed.send(100)
            [log] = kafka.log.parent.glob(f"data/{feed.topic}-0/*.log")
            sizes[log] = log.stat().st_size
            feed.send(200)
            feed.check()
        ingesters[1].stop()

        kafka.crash()
        for log, size in sizes.items():
            os.truncate(log, size)  # as when a power cut takes what was not flushed
        kafka.start()

        # One stays short of its committed offset, and the other passes it before it is read again.
        for feed, count in zip(feeds, (150, 400), strict=True):
            wait_for(lambda feed=feed: kafka.ends_or_none(feed.topic) == {0: 100}, 60)
            feed.send(count)
        ingesters[1].start()
        for feed in feeds:
            wait_for(lambda feed=feed: feed.totals() == feed.expected, 60)
        reading.replay(ingesters[0])
        reading.check()


def test_records_that_are_deleted_unread_are_counted_as_lost(servers):
    kafka, cluster = servers
    metrics = f"127.0.0.1:{free_ports(1)[0]}"

    def delete_before(offset):
        [done] = kafka.admin.delete_records([TopicPartition(feed.topic, 0, offset)]).values()
        done.result(60)

    with Feed(*servers, partitions=1) as feed:
        feed.send(100)
        ingester = cluster.add_ingester(*feed.flags(), "--metrics-listen", metrics)
        feed.drain()
        ingester.stop()
        kafka.produce(feed.topic, feed.events(30))
        feed.send(50)
        delete_before(130)
        ingester.start()
        feed.check()
        assert Scrape(metrics).total("ingest_lost_offsets_total", topic=feed.topic) == 30

        delete_before(180)  # These were read.
        feed.send(10)
        feed.check()
        assert Scrape(metrics).total("ingest_lost_offsets_total") == 30
