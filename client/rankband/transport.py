"""One attempt at a call, over a blocking or an asyncio channel.

The client's logic is written once, as coroutines that await a Transport. Those of the blocking transport never
suspend, so `finish` runs them to their end with no event loop.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Coroutine, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from rankband.security import Token, bearer

T = TypeVar("T")

_OPTIONS = (
    ("grpc.max_receive_message_length", 256 << 20),
    # Retries are ours: gRPC's own would not know which writes are safe to repeat.
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Despite its name, this is how long a handshake may take.
    ("grpc.min_reconnect_backoff_ms", 4_000),
    # Pings tell a frozen router from a slow call, which a timeout on each attempt could not.
    ("grpc.keepalive_time_ms", 4_000),
    ("grpc.keepalive_timeout_ms", 4_000),
    ("grpc.http2.ping_timeout_ms", 4_000),
    ("grpc.http2.max_pings_without_data", 0),
)


@dataclass(frozen=True, eq=False)
class Method:
    path: str
    request: type[Message]
    reply: type[Message]
    streams: bool


@cache
def find_method(request: type[Message], reply: type[Message], streams: bool) -> Method:
    """Each method of the API has its own request type, so that names it."""
    signature: tuple[object, ...] = (request.DESCRIPTOR, reply.DESCRIPTOR, streams)
    for service in request.DESCRIPTOR.file.services_by_name.values():
        for method in service.methods:
            if (method.input_type, method.output_type, method.server_streaming) == signature:
                return Method(f"/{service.full_name}/{method.name}", request, reply, streams)
    kind = "streaming" if streams else "unary"
    raise TypeError(f"no {kind} method takes {request.__name__} and returns {reply.__name__}")


class Transport:
    """Channels to the routers, each opened on first use, since an asyncio one belongs to the running loop."""

    _channel_api: Any

    def __init__(self, token: Token, credentials: grpc.ChannelCredentials | None) -> None:
        self._renew = token if callable(token) else None
        self._metadata = None if callable(token) else bearer(token)
        self._credentials = credentials
        self._lock = threading.Lock()
        self._channels: dict[str, Any] = {}
        self._callables: dict[tuple[str, Method], Any] = {}
        self._closed = False

    async def unary(self, address: str, method: Method, request: Message, timeout_s: float | None) -> Any:
        raise NotImplementedError

    def stream(
        self, address: str, method: Method, request: Message, timeout_s: float | None
    ) -> AsyncGenerator[Any, None]:
        raise NotImplementedError

    async def sleep(self, delay_s: float) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError

    def _start(self, address: str, method: Method, request: Message, timeout_s: float | None) -> Any:
        send = self._callables.get((address, method)) or self._bind(address, method)
        return send(request, timeout=timeout_s, metadata=bearer(self._renew()) if self._renew else self._metadata)

    def _bind(self, address: str, method: Method) -> Any:
        with self._lock:
            if self._closed:
                raise RuntimeError("the client is closed")
            if address not in self._channels:
                self._channels[address] = (
                    self._channel_api.secure_channel(address, self._credentials, _OPTIONS)
                    if self._credentials
                    else self._channel_api.insecure_channel(address, _OPTIONS)
                )
            channel = self._channels[address]
            bind = channel.unary_stream if method.streams else channel.unary_unary
            send = bind(method.path, method.request.SerializeToString, method.reply.FromString, True)
            self._callables[address, method] = send
            return send

    def _take_channels(self) -> Sequence[Any]:
        with self._lock:
            self._closed = True
            self._callables.clear()
            channels, self._channels = self._channels, {}
        return list(channels.values())


class BlockingTransport(Transport):
    _channel_api = grpc

    async def unary(self, address: str, method: Method, request: Message, timeout_s: float | None) -> Any:
        return self._start(address, method, request, timeout_s)

    async def stream(
        self, address: str, method: Method, request: Message, timeout_s: float | None
    ) -> AsyncGenerator[Any, None]:
        call = self._start(address, method, request, timeout_s)
        try:
            for reply in call:
                yield reply
        finally:
            call.cancel()

    async def sleep(self, delay_s: float) -> None:
        time.sleep(delay_s)

    async def close(self) -> None:
        for channel in self._take_channels():
            channel.close()


class AsyncTransport(Transport):
    _channel_api = grpc.aio

    async def unary(self, address: str, method: Method, request: Message, timeout_s: float | None) -> Any:
        return await self._start(address, method, request, timeout_s)

    async def stream(
        self, address: str, method: Method, request: Message, timeout_s: float | None
    ) -> AsyncGenerator[Any, None]:
        call = self._start(address, method, request, timeout_s)
        try:
            async for reply in call:
                yield reply
        finally:
            call.cancel()

    async def sleep(self, delay_s: float) -> None:
        await asyncio.sleep(delay_s)

    async def close(self) -> None:
        for channel in self._take_channels():
            await channel.close()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only a BlockingTransport."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call was suspended")
