"""The Cassandra driver as asyncio needs it: at LOCAL_QUORUM, a page at a time, with a bound on what is in flight.

The driver takes up to 30 seconds to notice a silent node, so a statement that is slow on one node is also sent to the
next. The driver's own speculative execution will not do: it keeps trying the silent node first, and it can pair the
rows of one reply with the paging state of another.
"""

import asyncio
import contextlib
import logging
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple

from cassandra import ConsistencyLevel, ReadFailure, ReadTimeout
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, DefaultConnection, ExecutionProfile, NoHostAvailable
from cassandra.connection import ConnectionBusy
from cassandra.policies import (
    DCAwareRoundRobinPolicy,
    ExponentialReconnectionPolicy,
    FallthroughRetryPolicy,
    TokenAwarePolicy,
)
from cassandra.query import BatchStatement, BatchType, tuple_factory

from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.hedging import hedged
from rankband_core.store.cassandra.settings import CassandraSettings
from rankband_core.tls import client_context

CONNECT_TIMEOUT_S = 5.0
REQUEST_TIMEOUT_S = 10.0
# Far below the point at which the driver blocks its caller, which is the loop.
IN_FLIGHT_MAX = 64
BUSY_RETRY_S = 0.005
NODES_TRIED_MAX = 3
# The wait before the next node is tried grows with the usual latency, so that an overload is not made worse.
HEDGE_AFTER_MIN_S, HEDGE_AFTER_MAX_S, HEDGE_AFTER_LATENCIES = 0.1, 2.0, 4
# Lightweight transactions on one row hold each other up, so they get more time.
HEDGE_TRANSACTION_AFTER_S = 1.0
# How long a node that another has overtaken is tried last.
AVOID_S = 5.0
RECONNECT_AFTER_S = 2.0

Row = tuple[Any, ...]
log = logging.getLogger(__name__)


class Connected(NamedTuple):
    session: Any  # the driver's
    statements: dict[str, Any]  # prepared, by name


class _Page(NamedTuple):
    rows: list[Row]
    paging_state: bytes | None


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
        # Each attempt to connect to a silent node takes one for seconds.
        executor_threads=4,
    )


class Session:
    """Runs statements by name. Any of them may be sent twice, so each must be safe to repeat."""

    def __init__(self, connected: Connected, connect_again: Callable[[], Connected]) -> None:
        self._connected = connected
        self._connect_again = connect_again
        self._in_flight = asyncio.Semaphore(IN_FLIGHT_MAX)
        self._latency_s = 0.0  # a moving average
        self._avoided_until_s: dict[Any, float] = {}  # by node
        self._answers = 0
        self._reconnecting: threading.Thread | None = None
        self._replacing = threading.Lock()
        self._closed = threading.Event()

    async def run(self, name: str, *values: object) -> list[Row]:
        return [row async for row in self.rows(name, *values)]

    async def rows(self, name: str, *values: object) -> AsyncIterator[Row]:
        bound, paging_state = self._connected.statements[name].bind(values), None
        while True:
            try:
                page, paging_state = await self._page(bound, paging_state)
            except Unreachable as error:
                # Read repair writes a page as one mutation, and reports one of over 16 MiB as a timeout, every time.
                has_large_rows = isinstance(bound.fetch_size, int) and bound.fetch_size > 1
                if not (has_large_rows and isinstance(error.__cause__, ReadTimeout | ReadFailure)):
                    raise
                bound.fetch_size = 1
                continue
            for row in page:
                yield row
            if paging_state is None:
                return

    async def run_transaction(self, name: str, *values: object) -> None:
        await self._page(self._connected.statements[name].bind(values), None, HEDGE_TRANSACTION_AFTER_S)

    async def run_together(self, writes: Sequence[tuple[str, Sequence[object]]]) -> None:
        """Writes to one partition, which Cassandra applies as one and does not hold to its limit on batches."""
        batch = BatchStatement(BatchType.UNLOGGED, consistency_level=ConsistencyLevel.LOCAL_QUORUM)
        for name, values in writes:
            batch.add(self._connected.statements[name], values)
        await self._page(batch, None)

    async def close(self) -> None:
        with self._replacing:
            self._closed.set()
        await asyncio.to_thread(self._connected.session.cluster.shutdown)

    async def _page(self, statement: Any, paging_state: bytes | None, wait_s: float = HEDGE_AFTER_MIN_S) -> _Page:
        # The driver's retries would go to the same node, since each attempt names one.
        statement.retry_policy = FallthroughRetryPolicy()
        try:
            # The driver's own timeout never fires if it is shut down meanwhile.
            async with asyncio.timeout(2 * REQUEST_TIMEOUT_S), self._in_flight:
                wait_s = min(max(wait_s, HEDGE_AFTER_LATENCIES * self._latency_s), HEDGE_AFTER_MAX_S)
                return await self._ask_nodes(statement, paging_state, wait_s)
        except Exception as error:  # the driver's errors have no common base
            if not (self._reconnecting and self._reconnecting.is_alive()):
                self._reconnecting = threading.Thread(target=self._reconnect, args=[self._answers], daemon=True)
                self._reconnecting.start()
            raise Unreachable(f"Cassandra did not answer: {str(error) or 'timed out'}") from error

    async def _ask_nodes(self, statement: Any, paging_state: bytes | None, wait_s: float) -> _Page:
        session, now_s = self._connected.session, time.monotonic()
        policy = session.get_execution_profile(EXEC_PROFILE_DEFAULT).load_balancing_policy
        plan = policy.make_query_plan(session.keyspace, statement)
        nodes = sorted(plan, key=lambda node: self._avoided_until_s.get(node, 0) > now_s)[:NODES_TRIED_MAX]
        if not nodes:
            raise ConnectionError("every node is down")

        async def attempt(node: Any) -> _Page:
            began_s = time.monotonic()
            page = await _ask(session, node, statement, paging_state)
            self._answers += 1
            self._latency_s += (time.monotonic() - began_s - self._latency_s) / 16
            self._avoided_until_s |= dict.fromkeys(nodes[: nodes.index(node)], began_s + AVOID_S)
            return page

        return await hedged(attempt, nodes, wait_s)

    def _reconnect(self, answers: int) -> None:
        """Starts over from the URL's names if nothing is answered: the driver resolves them only once.

        It runs on a daemon thread, so that a process which is stopping does not wait for it.
        """
        if self._closed.wait(RECONNECT_AFTER_S) or self._answers != answers:
            return
        try:
            spare = self._connect_again()
        except Unreachable:
            return
        except Misconfigured as error:
            log.warning("could not connect to the store again: %s", error)
            return
        with self._replacing:
            if self._answers == answers and not self._closed.is_set():
                self._connected, spare = spare, self._connected
        spare.session.cluster.shutdown()


async def _ask(session: Any, node: Any, statement: Any, paging_state: bytes | None) -> _Page:
    loop = asyncio.get_running_loop()
    answered = asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(answered.set)

    while True:
        answered.clear()
        response = session.execute_async(statement, paging_state=paging_state, host=node)
        response.add_callbacks(wake, wake)
        await answered.wait()
        try:
            result = response.result()
            return _Page(result.current_rows, result.paging_state)
        except NoHostAvailable as error:
            # The driver gives up on a socket whose buffer is full, as it is during any large write.
            if not any(isinstance(cause, ConnectionBusy) for cause in error.errors.values()):
                raise
        await asyncio.sleep(BUSY_RETRY_S)
