"""From a store's URL to the store."""

import os
from collections.abc import Mapping
from pathlib import Path

from rankband_core.errors import Misconfigured
from rankband_core.store import Store
from rankband_core.store.cassandra.settings import parse_url
from rankband_core.store.restoring import require_whole
from rankband_core.store.sqlite.store import SqliteStore


async def open_store(
    url: str, environment: Mapping[str, str] = os.environ, *, create: bool = True, restoring: bool = False
) -> Store:
    """Opens `sqlite:///absolute/path` or `cassandra://host:port,host/keyspace?setting=value`.

    The path is taken as it is written, with no escapes. Without `create`, a store that does not exist is refused.
    So is one whose restore did not finish, unless the caller is `restoring`.
    """
    store = await _open(url, environment, create)
    try:
        if not restoring:
            await require_whole(store)
    except BaseException:
        await store.close()
        raise
    return store


async def _open(url: str, environment: Mapping[str, str], create: bool) -> Store:
    if url.startswith("sqlite:///"):
        path = Path("/", url.removeprefix("sqlite://").lstrip("/"))
        if not create and not path.exists():
            raise Misconfigured(f"there is no store at {path}")
        return await SqliteStore.open(path)
    if url.startswith("cassandra://"):
        settings = parse_url(url, environment)
        from rankband_core.store.cassandra.store import CassandraStore  # the driver is slow to import

        return await CassandraStore.open(settings, create)
    raise Misconfigured("give the store as sqlite:///ABSOLUTE/PATH or cassandra://HOST[:PORT],.../KEYSPACE")
