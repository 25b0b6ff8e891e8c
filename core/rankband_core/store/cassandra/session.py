"""The Cassandra driver as asyncio needs it: at LOCAL_QUORUM, a page at a time, with a bound on what is in flight."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Sequence
from typing import Any

from cassandra import ConsistencyLevel
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, DefaultConnection, ExecutionProfile, NoHostAvailable
from cassandra.connection import ConnectionBusy
from cassandra.policies import DCAwareRoundRobinPolicy, ExponentialReconnectionPolicy, TokenAwarePolicy
from cassandra.query import BatchStatement, BatchType, tuple_factory

from rankband_core.errors import Unreachable
from rankband_core.store.cassandra.settings import CassandraSettings
from rankband_core.tls import client_context

CONNECT_TIMEOUT_S = 5.0
REQUEST_TIMEOUT_S = 10.0
# Far below the point at which the driver blocks its caller, which is the loop.
IN_FLIGHT_MAX = 64
BUSY_RETRY_S = 0.005

Row = tuple[Any, ...]


def make_cluster(settings: CassandraSettings) -> Any:
    options = settings.options
    files = (options.ca_file, options.cert_file, options.key_file)
    profile = ExecutionProfile(
        TokenAwarePolicy(DCAwareRoundRobinPolicy(options.datacenter)),
        consistency_level=ConsistencyLevel.LOCAL_QUORUM,
        serial_consistency_level=ConsistencyLevel.LOCAL_SERIAL,
        request_timeout=REQUEST_TIMEOUT_S,
        row_factory=tuple_factory,
    )
    # The driver moves 4 kB a system call, and its thread waits for the GIL after each.
    buffers = {"in_buffer_size": 1 << 18, "out_buffer_size": 1 << 20}
    return Cluster(
        list(settings.hosts),
        port=settings.hosts[0][1],
        protocol_version=4,  # version 5 adds checksums, which the driver works out in Python
        compression=False,
        connection_class=type("Connection", (DefaultConnection,), buffers),
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        auth_provider=PlainTextAuthProvider(*settings.login) if settings.login else None,
        ssl_context=client_context("Cassandra", *files) if options.uses_tls else None,
        ssl_options={"server_hostname": options.server_name} if options.server_name else None,
        sockopts=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        reconnection_policy=ExponentialReconnectionPolicy(0.25, 2.0, max_attempts=None),
        connect_timeout=CONNECT_TIMEOUT_S,
        control_connection_timeout=CONNECT_TIMEOUT_S,
        idle_heartbeat_interval=10,
        idle_heartbeat_timeout=REQUEST_TIMEOUT_S,
    )


class Session:
    """The driver may send any statement twice, so each must be safe to repeat."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._in_flight = asyncio.Semaphore(IN_FLIGHT_MAX)

    async def run(self, statement: Any, *values: object) -> list[Row]:
        return [row async for row in self.rows(statement, *values)]

    async def rows(self, statement: Any, *values: object) -> AsyncIterator[Row]:
        bound, paging_state = statement.bind(values), None
        while True:
            page, paging_state = await self._page(bound, paging_state)
            for row in page:
                yield row
            if paging_state is None:
                return

    async def run_together(self, writes: Sequence[tuple[Any, Sequence[object]]]) -> None:
        """Writes to one partition, which Cassandra applies as one and does not hold to its limit on batches."""
        batch = BatchStatement(BatchType.UNLOGGED, consistency_level=ConsistencyLevel.LOCAL_QUORUM)
        for statement, values in writes:
            batch.add(statement, values)
        await self._page(batch, None)

    async def close(self) -> None:
        await asyncio.to_thread(self._session.cluster.shutdown)

    async def _page(self, statement: Any, paging_state: bytes | None) -> tuple[list[Row], bytes | None]:
        try:
            # The driver's own timeout never fires if it is shut down meanwhile.
            async with asyncio.timeout(2 * REQUEST_TIMEOUT_S), self._in_flight:
                while True:
                    try:
                        result = await self._send(statement, paging_state)
                        return result.current_rows, result.paging_state
                    except NoHostAvailable as error:
                        # The driver gives up on a socket whose buffer is full, as it is during any large write.
                        if not any(isinstance(cause, ConnectionBusy) for cause in error.errors.values()):
                            raise
                    await asyncio.sleep(BUSY_RETRY_S)
        except Exception as error:  # the driver's errors have no common base
            raise Unreachable(f"Cassandra did not answer: {str(error) or 'timed out'}") from error

    async def _send(self, statement: Any, paging_state: bytes | None) -> Any:
        loop = asyncio.get_running_loop()
        answered = asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(answered.set)

        response = self._session.execute_async(statement, paging_state=paging_state)
        response.add_callbacks(wake, wake)
        await answered.wait()
        return response.result()
