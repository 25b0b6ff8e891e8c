"""The kept stores, one folder for each format version. They are put in place without any code of the product's."""

import contextlib
import gzip
import sqlite3
import tempfile
from pathlib import Path

from cassandra.concurrent import execute_concurrent

from rankband_core.model import formats
from rankband_core.store.cassandra.session import make_cluster
from rankband_core.store.cassandra.settings import parse_url
from tests.harness.up import run_cli

CURRENT = Path(__file__).parent / f"format-{formats.VERSION}"
EVERY = sorted(Path(__file__).parent.glob("format-*"))
_FILES = ("store.db", "map.db")
_BACKUP = ("store.bin", "manifest.json")
_SCHEMA_S = 60
_SCRIPT = "cassandra.cql.gz"


def _keep(name, data):
    CURRENT.mkdir(exist_ok=True)
    (CURRENT / name).write_bytes(gzip.compress(data, mtime=0))


def keep_sqlite(data):
    for name in _FILES:
        with contextlib.closing(sqlite3.connect(data / name)) as file:
            file.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        _keep(f"{name}.gz", (data / name).read_bytes())


def keep_backup(data):
    with tempfile.TemporaryDirectory() as folder:
        assert run_cli("backup", folder, "--data", data).returncode == 0
        for name in _BACKUP:
            _keep(f"{name}.gz", Path(folder, name).read_bytes())


def place_backup(folder, kept):
    place_sqlite(folder, kept, _BACKUP)


def place_sqlite(data, kept=CURRENT, names=_FILES):
    """Into a new data folder. Returns the store's path."""
    data.mkdir(parents=True)
    for name in names:
        (data / name).write_bytes(gzip.decompress((kept / f"{name}.gz").read_bytes()))
    return data / _FILES[0]


@contextlib.contextmanager
def session_of(url):
    settings = parse_url(url, {})
    with make_cluster(settings) as cluster:
        session = cluster.connect()
        session.execute(
            f"CREATE KEYSPACE IF NOT EXISTS {settings.keyspace} "
            "WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}",
            timeout=_SCHEMA_S,
        )
        session.set_keyspace(settings.keyspace)
        yield session


def keep_cassandra(url):
    """As CQL, a statement a line: the tables as Cassandra describes them, and every cell with its timestamp."""
    with session_of(url) as session:
        session.cluster.refresh_schema_metadata()
        tables = session.cluster.metadata.keyspaces[session.keyspace].tables.values()
        lines = [table.as_cql_query().replace(f"{session.keyspace}.", "", 1) for table in tables]
        for table in tables:
            keys = [column.name for column in table.primary_key]
            for value in [name for name in table.columns if name not in keys] or [None]:
                names, stamp = ", ".join(filter(None, [*keys, value])), f"WRITETIME({value})" if value else "(bigint)1"
                for *cells, written in session.execute(f"SELECT {names}, {stamp} FROM {table.name}"):
                    if cells[-1] is not None:
                        values = ", ".join(map(session.encoder.cql_encode_all_types, cells))
                        lines.append(f"INSERT INTO {table.name} ({names}) VALUES ({values}) USING TIMESTAMP {written}")
    _keep(_SCRIPT, "\n".join(lines).encode())


def place_cassandra(url, kept=CURRENT):
    lines = gzip.decompress((kept / _SCRIPT).read_bytes()).decode().split("\n")
    with session_of(url) as session:
        for creation in (line for line in lines if line.startswith("CREATE")):
            session.execute(creation, timeout=_SCHEMA_S)
        execute_concurrent(session, [(line, None) for line in lines if line.startswith("INSERT")])
