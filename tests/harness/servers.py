"""Fixtures for real etcd and Cassandra. Mark every user of Cassandra with `uses_cassandra`, so that one is started."""

import uuid

import pytest

from tests.harness.cassandra import Cassandra
from tests.harness.etcd import Etcd

uses_cassandra = pytest.mark.xdist_group("cassandra")
# One group for both, so that a test can use both and neither is started twice.
uses_kafka = uses_cassandra


@pytest.fixture(scope="session")
def cassandra(tmp_path_factory):
    server = Cassandra(tmp_path_factory.mktemp("cassandra"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def cassandra_url(cassandra):
    """The URL of an empty store."""
    return cassandra.url()


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    """One member, shared. A test that harms etcd starts an `Etcd` of its own."""
    with Etcd(tmp_path_factory.mktemp("etcd")) as server:
        yield server


@pytest.fixture
def etcd_settings(etcd):
    """The settings of an empty shard map."""
    return etcd.settings(prefix=f"/{uuid.uuid4().hex}/")
