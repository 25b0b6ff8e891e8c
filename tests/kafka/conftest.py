"""These tests share one broker and two clusters. A `Feed` has a topic, a group and ingesters of its own."""

import pytest

from tests.harness.cluster import Cluster
from tests.harness.kafka import Kafka
from tests.kafka.feeding import Feed, ForgetfulCluster


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with ForgetfulCluster(tmp_path_factory.mktemp("ingest")) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def cassandra_cluster(cassandra, tmp_path_factory):
    """A test that harms it must mend it."""
    with Cluster(tmp_path_factory.mktemp("ingest"), nodes=1, store=cassandra.url(), lease_s=3) as cluster:
        yield cluster


@pytest.fixture
def feed(kafka, cluster):
    with Feed(kafka, cluster) as feed:
        yield feed
