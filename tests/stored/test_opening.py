"""The store of every format version opens whole."""

from operator import attrgetter

import pytest

from rankband import Client
from tests.harness.servers import uses_cassandra
from tests.harness.up import Up, run_cli
from tests.stored import contents, kept

every_version = pytest.mark.parametrize("version", sorted({*kept.EVERY, kept.CURRENT}), ids=attrgetter("name"))


def check(folder, *flags):
    with Up(folder, *contents.FLAGS, *flags) as up, Client(up.address, token="") as client:
        contents.check(client)


@every_version
@pytest.mark.parametrize("names", [("store.db", "map.db"), ("store.db",)], ids=["with its map", "alone"])
def test_sqlite(tmp_path, version, names):
    kept.place_sqlite(tmp_path / "data", version, names)
    check(tmp_path)


@every_version
def test_backup(tmp_path, version):
    kept.place_backup(tmp_path / "backup", version)
    assert run_cli("restore", tmp_path / "backup", "--data", tmp_path / "data").returncode == 0
    check(tmp_path)


@every_version
@uses_cassandra
def test_cassandra(tmp_path, version, cassandra_url):
    kept.place_cassandra(cassandra_url, version)
    check(tmp_path, "--cluster", "--store", cassandra_url, "--recover")
