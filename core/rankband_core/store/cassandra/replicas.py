"""Checks that a keyspace's replicas keep what they acknowledge: one data centre for all, and a synced single copy.

Quorums in two data centres do not overlap, so the first process records the one that it uses, and all others follow.
"""

from collections.abc import Mapping
from typing import Any

from cassandra import ConsistencyLevel, InvalidRequest, Unauthorized, WriteTimeout
from cassandra.policies import FallthroughRetryPolicy
from cassandra.query import SimpleStatement

from rankband_core.errors import Misconfigured
from rankband_core.store.cassandra.settings import CassandraSettings

# In `items`, since the role of an existing keyspace may not create a table. The store does not list this shelf, so a
# backup can be restored anywhere.
OWN_SHELF = "cassandra"
_RECORD = f"shelf = '{OWN_SHELF}' AND name = 'datacenter'"
_ACCEPT = "To accept the risk, put allow_periodic_sync=true in the store's URL"


def copies_by_datacenter(session: Any, settings: CassandraSettings) -> dict[str, int]:
    """Those of the keyspace, or for one that does not exist, those that it could be given."""
    datacenters = {host.datacenter for host in session.cluster.metadata.all_hosts() if host.datacenter}
    query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = %s"
    found = session.execute(query, [settings.keyspace]).one()
    replication = found[0] if found else {"replication_factor": str(settings.options.replication)}
    everywhere = replication.get("replication_factor", "0")
    # "3/1" is three replicas, of which one is transient.
    copies = {name: int(replication.get(name, everywhere).partition("/")[0]) for name in sorted(datacenters)}
    return {name: count for name, count in copies.items() if count}


def choose_datacenter(settings: CassandraSettings, recorded: str, copies: Mapping[str, int]) -> str:
    asked, keyspace = settings.options.datacenter, settings.keyspace
    if recorded and asked not in ("", recorded):
        raise Misconfigured(
            f"the keyspace {keyspace} is used from the datacenter {recorded}, and a process in {asked} could miss its "
            f"writes: put datacenter={recorded} in the store's URL, or see 'Data centres' in docs/operators/storage.md"
        )
    chosen = recorded or asked or min(copies, default="")
    if chosen not in copies:
        raise Misconfigured(
            f"the keyspace {keyspace} has no replica in the datacenter {chosen}, only in "
            f"{', '.join(copies) or 'none'}: see 'Data centres' in docs/operators/storage.md"
        )
    if len(copies) > 1 and not (recorded or asked):
        raise Misconfigured(
            f"{settings} has the datacenters {', '.join(copies)}: name one with datacenter=NAME in the store's URL"
        )
    return chosen


def recorded_datacenter(session: Any, keyspace: str) -> str:
    """Any replica will do, as the record never changes. One that lacks it is corrected by `record_datacenter`."""
    query = SimpleStatement(f'SELECT item FROM "{keyspace}".items WHERE {_RECORD}')
    query.consistency_level = ConsistencyLevel.ONE
    try:
        return next((item.decode() for (item,) in session.execute(query)), "")
    except InvalidRequest:  # no such keyspace or table
        return ""


def record_datacenter(session: Any, keyspace: str, datacenter: str) -> str:
    """Returns the one that is recorded, which is another if a process there came first."""
    query = SimpleStatement(f'UPDATE "{keyspace}".items SET item = %s WHERE {_RECORD} IF item = NULL')
    query.serial_consistency_level = ConsistencyLevel.SERIAL  # across all data centres
    try:
        applied, *earlier = session.execute(query, [datacenter.encode()]).one()
    except WriteTimeout:  # processes that start together can time each other out
        applied, *earlier = session.execute(query, [datacenter.encode()]).one()
    return datacenter if applied else str(earlier[0].decode())


def require_synced(session: Any, settings: CassandraSettings, datacenter: str) -> None:
    """For a keyspace with one replica, whose node must have a write on its disk before it acknowledges it."""
    problem = f"the keyspace {settings.keyspace} has one replica, which can lose acknowledged scores in a crash"
    keyspace = session.cluster.metadata.keyspaces.get(settings.keyspace)
    if keyspace and not keyspace.durable_writes:
        raise Misconfigured(f"{problem}, as its durable_writes is false. {_ACCEPT}")
    query = "SELECT value FROM system_views.settings WHERE name = 'commitlog_sync'"
    for host in session.cluster.metadata.all_hosts():
        if host.datacenter == datacenter:
            try:
                [(mode,)] = session.execute(SimpleStatement(query, retry_policy=FallthroughRetryPolicy()), host=host)
            except (Unauthorized, InvalidRequest):
                raise Misconfigured(
                    f"{problem} unless commitlog_sync is batch or group, and this user cannot read that setting: "
                    f"grant it SELECT on system_views.settings. {_ACCEPT}"
                ) from None
            if mode not in ("batch", "group"):
                raise Misconfigured(
                    f"{problem}, as {host.address} has commitlog_sync: {mode}. Set that to batch in cassandra.yaml, or "
                    f"add replicas. {_ACCEPT}"
                )
