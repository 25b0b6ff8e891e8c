"""Connects to a keyspace, creating it and its tables if need be. This blocks, so it runs in a thread."""

import logging
import uuid
from typing import Any

from cassandra import AuthenticationFailed, InvalidRequest, Unauthorized, UnresolvableContactPoints
from cassandra.cluster import NoHostAvailable

from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.store.cassandra import replicas
from rankband_core.store.cassandra.session import Connected, make_cluster
from rankband_core.store.cassandra.settings import PASSWORD_VARIABLE, USER_VARIABLE, CassandraSettings

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
_SCHEMA_TIMEOUT_S = 60
_LATEST_FIRST = "CLUSTERING ORDER BY (epoch DESC, position DESC, journal DESC)"
# Deleted data leaves the disk when it is compacted with its tombstone. Size tiers keep old data in large files that new
# tombstones rarely meet. Time windows need a TTL, and a journal's tail must stay for as long as a snapshot needs it.
LEVELED = (
    "compaction = {'class': 'LeveledCompactionStrategy', 'provide_overlapping_tombstones': 'row'} "
    "AND comment = 'Leveled, so that deleted data leaves the disk'"
)

# Each table's columns and options. `format` is last, and gets its row only when the rest exist.
_TABLES = {
    "journal_entries": (
        "journal text, bucket bigint, position bigint, entry blob, PRIMARY KEY ((journal, bucket), position)",
        LEVELED,
    ),
    "journals": ("journal text PRIMARY KEY, first bigint, last bigint, kept bigint, swept bigint",),
    "headers": (
        "slot int, epoch bigint, position bigint, journal text, blocks int, "
        "PRIMARY KEY (slot, epoch, position, journal)",
        _LATEST_FIRST,
    ),
    "blocks": (
        "slot int, epoch bigint, position bigint, journal text, number int, block blob, "
        "PRIMARY KEY (slot, epoch, position, journal, number)",
        LEVELED,
    ),
    "items": ("shelf text, name text, item blob, PRIMARY KEY (shelf, name)", LEVELED),
    "stamps": ("shelf text PRIMARY KEY, stamp bigint", f"default_time_to_live = {30 * 86400}"),
    "format": ("version int PRIMARY KEY",),
}


def connect(settings: CassandraSettings, statements: dict[str, str], create: bool) -> Connected:
    """Without `create` it writes nothing, not even the record of the data centre."""
    cluster = None
    try:
        cluster = make_cluster(settings)
        session = cluster.connect(wait_for_all_pools=True)
        copies = replicas.copies_by_datacenter(session, settings)
        recorded = replicas.recorded_datacenter(session, settings.keyspace)
        datacenter = replicas.choose_datacenter(settings, recorded, copies)
        if not settings.options.datacenter and any(pool.host.datacenter != datacenter for pool in session.get_pools()):
            cluster.shutdown()  # the driver took that of the first node to answer
            return connect(settings.within(datacenter), statements, create)
        if create and copies[datacenter] == 1 and not settings.options.allow_periodic_sync:
            replicas.require_synced(session, settings, datacenter)
        _require_tables(session, settings, datacenter, create)
        if create:
            if not recorded:
                recorded = replicas.record_datacenter(session, settings.keyspace, datacenter)
                replicas.choose_datacenter(settings.within(datacenter), recorded, copies)
            _upgrade_compaction(session, settings.keyspace)
        session.set_keyspace(settings.keyspace)
        return Connected(session, {name: session.prepare(text) for name, text in statements.items()})
    except Exception as error:  # the driver's errors have no common base
        if cluster:
            cluster.shutdown()
        raise _explain(error, settings, cluster.metadata.all_hosts() if cluster else []) from None


def _require_tables(session: Any, settings: CassandraSettings, datacenter: str, create: bool) -> None:
    versions = _versions(session, settings.keyspace)
    if not versions:
        if not create:
            raise Misconfigured(f"{settings} has no Rankband store in the keyspace {settings.keyspace}")
        _create(session, settings, datacenter)
        versions = _versions(session, settings.keyspace)
    if versions != [FORMAT_VERSION]:
        raise Misconfigured(
            f"the keyspace {settings.keyspace} has format version {', '.join(map(str, versions))} and this "
            f"Rankband reads version {FORMAT_VERSION}: run the release that wrote it"
        )


def _upgrade_compaction(session: Any, keyspace: str) -> None:
    """Levels the tables that still have Cassandra's default. The comment keeps an operator's later choice in place."""
    query = "SELECT table_name, comment, compaction FROM system_schema.tables WHERE keyspace_name = %s"
    for table, comment, compaction in list(session.execute(query, [keyspace])):
        tiered = "SizeTiered" in compaction["class"] or compaction.get("scaling_parameters") == "T4"
        if LEVELED in _TABLES.get(table, ()) and tiered and not comment:
            statement = f'ALTER TABLE "{keyspace}".{table} WITH {LEVELED}'
            try:
                session.execute(statement, timeout=_SCHEMA_TIMEOUT_S)
                log.info("gave the store's table %s leveled compaction", table)
            except Unauthorized:
                log.warning(
                    "deleted data may stay on Cassandra's disks until a role with more rights runs: %s", statement
                )


def _versions(session: Any, keyspace: str) -> list[int]:
    try:
        return sorted(version for (version,) in session.execute(f'SELECT version FROM "{keyspace}".format'))
    except InvalidRequest:  # no such keyspace or table
        return []


def _create(session: Any, settings: CassandraSettings, datacenter: str) -> None:
    keyspace, copies = settings.keyspace, settings.options.replication
    cluster = session.cluster
    if keyspace not in cluster.metadata.keyspaces:
        nodes = sum(host.datacenter == datacenter for host in cluster.metadata.all_hosts())
        if nodes < copies:
            raise Misconfigured(
                f"{settings} has {nodes} node(s) in {datacenter}, too few for {copies} copies of the data: "
                f"add nodes, or put ?replication={nodes} in the store's URL"
            )
        session.execute(
            f'CREATE KEYSPACE IF NOT EXISTS "{keyspace}" WITH replication = %s',
            [{"class": "NetworkTopologyStrategy", datacenter: copies}],
            timeout=_SCHEMA_TIMEOUT_S,
        )
    for table, (columns, *options) in _TABLES.items():
        # Two nodes that create one table at once would each give it a random id, and then disagree for ever.
        table_id = uuid.uuid5(uuid.NAMESPACE_URL, f"rankband:{FORMAT_VERSION}/{keyspace}/{table}")
        described = " AND ".join([f"ID = '{table_id}'", *options])
        session.execute(
            f'CREATE TABLE IF NOT EXISTS "{keyspace}".{table} ({columns}) WITH {described}', timeout=_SCHEMA_TIMEOUT_S
        )
    # The driver waits by itself only for tables that it created.
    cluster.control_connection.wait_for_schema_agreement()
    session.execute(f'INSERT INTO "{keyspace}".format (version) VALUES ({FORMAT_VERSION})')


def _explain(error: Exception, settings: CassandraSettings, hosts: list[Any]) -> Exception:
    if isinstance(error, Misconfigured | Unreachable):
        return error
    if isinstance(error, UnresolvableContactPoints):
        return Unreachable(f"cannot find {settings}: check the host names in the store's URL")
    datacenters = {host.datacenter for host in hosts if host.datacenter}
    if datacenters and settings.options.datacenter not in {"", *datacenters}:
        return Misconfigured(f"{settings} has no datacenter of that name, only {', '.join(sorted(datacenters))}")
    causes = list(error.errors.values()) if isinstance(error, NoHostAvailable) and error.errors else [error]
    detail = "; ".join(map(str, causes))
    if any(isinstance(cause, AuthenticationFailed) for cause in causes):
        return Misconfigured(f"{settings} refused the login: check {USER_VARIABLE} and {PASSWORD_VARIABLE} ({detail})")
    if any(isinstance(cause, Unauthorized) for cause in causes):
        return Misconfigured(f"{settings} needs more rights for this user on {settings.keyspace}: {detail}")
    # The driver passes a TLS error on only as text.
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        return Misconfigured(f"{settings} has a certificate that is not trusted: check ca_file, server_name ({detail})")
    return Unreachable(f"no answer from {settings}: check that it runs, and the address and TLS settings ({detail})")
