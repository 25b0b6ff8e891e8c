"""pygrpc-native, which takes in several times the calls that grpcio does.

It hands over single calls a burst at a time. Streams, health and reflection pass through it to a grpcio server.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any

import grpc
from pygrpc_native import EVENT_CALL, NativeGrpcFront

from rankband_core import limits
from rankband_core.auth.settings import Door
from rankband_core.methods import Method
from rankband_core.socket_folders import socket_folder
from rankband_core.statuses import Status

# Its own 1,024 would hold up a client's calls behind its watches. With this, our limits refuse them first.
_STREAMS_MAX = 2 * (limits.WATCHERS_MAX + limits.CALLS_IN_FLIGHT_MAX)
_BURST_CALLS_MAX = limits.CALLS_IN_FLIGHT_MAX
# A refusal waits for the end of a turn, as does the renewal of a lease.
_STARTS_A_TURN = 500


def suits(door: Door) -> bool:
    """It has no TLS. And it holds a request whole before it checks the size, so strangers must not reach it."""
    default = "native" if door.lacks else "grpcio"
    return not door.cert_file and (os.environ.get("RANKBAND_GRPC_SERVER") or default) == "native"


class NativeServer:
    def __init__(self, address: str, request_bytes_max: int, keepalive_ms: int) -> None:
        """Raises OSError if it cannot listen."""
        self._new_front = partial(
            NativeGrpcFront,
            # Calls pile up ahead of every limit if these fall behind, and busy cores are shared out by thread.
            io_threads=4,
            client_key_metadata="authorization",
            call_details=True,  # Without this it never says that a single call was cancelled, or ran out of time.
            keepalive_time_ms=keepalive_ms,
            max_concurrent_streams=_STREAMS_MAX,
        )
        self._front = self._new_front(address, [])
        self.port = self._front.bound_port
        self._host = address.rpartition(":")[0]
        self._request_bytes_max = request_bytes_max
        self._methods: list[Method] = []
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._waiting: dict[int, tuple[Method, bytes, bytes | str]] = {}
        self._waiting_bytes = 0
        self._more_to_start = False
        self._taken: SimpleQueue[None] = SimpleQueue()
        self._closed = False

    async def add(self, methods: Iterable[Method]) -> None:
        """A front that has started takes no more methods, so a new one takes over its port."""
        self._methods = [method for method in methods if not method.streams]
        await asyncio.to_thread(self._front.close)
        self._front = self._new_front(f"{self._host}:{self.port}", [])
        self._front.add_methods([(method.path, False) for method in self._methods])
        self._start_front()
        threading.Thread(target=self._wait_for_calls, args=[asyncio.get_running_loop()], daemon=True).start()

    def _start_front(self) -> None:
        self._front.set_fallback(self._fallback)
        self._front.start()

    @asynccontextmanager
    async def serving(self, behind: grpc.aio.Server) -> AsyncIterator[None]:
        """Starts the server behind it, which the block must stop."""
        with socket_folder() as folder:
            behind.add_insecure_port(f"unix:{folder}/grpcio")
            await behind.start()
            self._fallback = f"{folder}/grpcio"
            self._start_front()
            try:
                yield
            finally:
                self._closed = True
                self._taken.put(None)
                for task in self._tasks.values():
                    task.cancel()
                await asyncio.shield(asyncio.to_thread(self._front.close))

    def _wait_for_calls(self, loop: asyncio.AbstractEventLoop) -> None:
        """Wakes the loop at most once a turn, as each time takes the GIL from it."""
        while (events := self._front.recv_batch(_BURST_CALLS_MAX)) is not None and not self._closed:
            loop.call_soon_threadsafe(self._take, events)
            self._taken.get()

    def _take(self, events: list[Any]) -> None:
        waiting = self._waiting
        try:
            # All of them, as its queue has no bound, and a turn under overload is long.
            while True:
                events += (more := self._front.recv_batch(_BURST_CALLS_MAX, 0) or ())
                if len(more) < _BURST_CALLS_MAX:
                    break
            for kind, call_id, number, data, client in () if self._closed else events:
                if kind != EVENT_CALL:
                    self._give_up(call_id)
                elif (size := len(data)) > self._request_bytes_max:
                    message = f"request: is larger than {self._request_bytes_max:,} bytes"
                    self._respond(call_id, Status(grpc.StatusCode.RESOURCE_EXHAUSTED, message))
                elif refusal := (method := self._methods[number]).refusal(len(waiting), self._waiting_bytes + size):
                    self._respond(call_id, refusal)
                else:
                    waiting[call_id] = method, data, client
                    self._waiting_bytes += size
            if not self._more_to_start:
                self._start()
        finally:
            self._taken.put(None)

    def _give_up(self, call_id: int) -> None:
        """A call that has joined a burst goes on to its end, and keeps its room until then."""
        if call := self._waiting.pop(call_id, None):
            self._waiting_bytes -= len(call[1])
        elif task := self._tasks.pop(call_id, None):
            task.cancel()

    def _start(self) -> None:
        waiting = self._waiting
        for call_id in () if self._closed else list(islice(waiting, _STARTS_A_TURN)):
            method, data, client = waiting.pop(call_id)
            self._waiting_bytes -= len(data)
            if method.joinable:
                method.join(data, call_id, self._respond)
            else:
                self._tasks[call_id] = asyncio.create_task(self._answer(method, call_id, data, client))
        self._more_to_start = bool(waiting) and not self._closed
        if self._more_to_start:
            asyncio.get_running_loop().call_soon(self._start)

    async def _answer(self, method: Method, call_id: int, data: bytes, client: bytes | str) -> None:
        # Without the header, it gives the caller's address, as text.
        authorization = client.decode("latin-1") if isinstance(client, bytes) else ""
        try:
            self._respond(call_id, await method.answer(data, authorization))
        except asyncio.CancelledError:
            self._respond(call_id, Status(grpc.StatusCode.CANCELLED, "the call was cancelled"))
            raise
        finally:
            self._tasks.pop(call_id, None)

    def _respond(self, call_id: int, reply: bytes | Status) -> None:
        if isinstance(reply, bytes):
            self._front.respond(call_id, reply)
        else:
            self._front.fail(call_id, reply.code.value[0], reply.message, reply.trailers)
