"""The sending side: a `Transport` with one stream to each address."""

import asyncio
import itertools
import logging
from collections.abc import Container
from typing import Any

import grpc
from msgspec import Raw

from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.messages import Envelope
from rankband_core.peers.wire import frames
from rankband_core.peers.wire.outbox import Outbox
from rankband_core.peers.wire.v1 import peer_pb2, peer_pb2_grpc
from rankband_core.server.auth.peers import PeerTrust, distrust
from rankband_core.server.auth.settings import NO_SECURITY, Security

log = logging.getLogger(__name__)
CALLS_MAX = 10_000
QUEUED_BYTES_MAX = 2 * frames.FRAME_BYTES_MAX
# Shorter than a call's timeout, so that a peer that cannot be connected to gives a sure refusal.
CONNECT_TIMEOUT_S = 2.0
_BACKOFF_FIRST_S = 0.02
_BACKOFF_MAX_S = 0.5
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # A shared subchannel would carry gRPC's own backoff, which grows to minutes, over to the next channel.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", frames.MESSAGE_BYTES_MAX),
)


class GrpcTransport:
    is_direct = False

    def __init__(self, security: Security = NO_SECURITY) -> None:
        self._trust = PeerTrust(security)
        self._links: dict[str, _Link] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    async def send(self, address: str, envelope: Envelope) -> Any:
        link = self._links.get(address) or self._open(address)
        return frames.decode_reply(await link.call(frames.encode_envelope(envelope)), type(envelope.call))

    def keep_only(self, addresses: Container[str]) -> None:
        """Closes the streams to all other peers."""
        for address in [address for address in self._links if address not in addresses]:
            self._links.pop(address).close()

    async def close(self) -> None:
        self._closed = True
        self.keep_only(())
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _open(self, address: str) -> "_Link":
        if self._closed:
            raise Refused("this process is stopping")
        self._trust.check_address(address)
        link = self._links[address] = _Link(address, self._trust)
        self._tasks.add(link.task)
        link.task.add_done_callback(self._tasks.discard)
        return link


class _Link:
    """Connects when there is something to send. A new channel each time also looks the peer's name up afresh."""

    def __init__(self, address: str, trust: PeerTrust) -> None:
        self._address = address
        self._trust = trust
        self._reported = False
        self._outbox = Outbox()
        self._waiting: dict[int, asyncio.Future[Raw]] = {}
        self._numbers = itertools.count()
        self._refusal = ""  # set while it backs off
        self._backoff_s = _BACKOFF_FIRST_S
        self._closed = False
        self.task = asyncio.create_task(self._run())

    async def call(self, frame: bytes) -> Raw:
        if self._refusal:
            raise Refused(self._refusal)
        if len(self._waiting) >= CALLS_MAX or self._outbox.size + len(frame) > QUEUED_BYTES_MAX:
            raise Refused(f"too many calls are waiting for {self._address}")
        number = next(self._numbers)
        future: asyncio.Future[Raw] = asyncio.get_running_loop().create_future()
        self._waiting[number] = future
        self._outbox.put(number, frame)
        try:
            return await future
        finally:
            if self._waiting.pop(number, None) and not self._outbox.withdraw(number):
                self._outbox.put(number, frames.CANCEL)

    def close(self) -> None:
        self._closed = True
        self._fail_all(f"the stream to {self._address} was closed")
        self.task.cancel()

    async def _run(self) -> None:
        while not self._closed:
            await self._outbox.wait()
            async with self._trust.channel(self._address, _OPTIONS) as channel:
                trouble = f"cannot connect to {self._address}"
                try:
                    stream = peer_pb2_grpc.PeerServiceStub(channel).Exchange(metadata=self._trust.metadata)
                    async with asyncio.timeout(CONNECT_TIMEOUT_S):
                        await _read(stream)
                    trouble, self._backoff_s = f"the connection to {self._address} broke", _BACKOFF_FIRST_S
                    async with asyncio.TaskGroup() as tasks:
                        tasks.create_task(self._write_calls(stream))
                        await self._read_replies(stream)
                except Exception as error:  # Whatever ends a stream, its callers learn the same from it.
                    log.debug("%s: %r", trouble, error)
                    if advice := distrust(error):
                        trouble = f"{trouble}: {advice}"
                        log.log(logging.DEBUG if self._reported else logging.WARNING, "%s", trouble)
                        self._reported = True
                self._refusal = trouble
                self._fail_all(trouble)
            if not self._closed:
                await asyncio.sleep(self._backoff_s)
            self._refusal, self._backoff_s = "", min(2 * self._backoff_s, _BACKOFF_MAX_S)

    async def _write_calls(self, stream: Any) -> None:
        while True:
            await stream.write(peer_pb2.ExchangeRequest(calls=await self._outbox.take()))

    async def _read_replies(self, stream: Any) -> None:
        while True:
            for number, frame in await _read(stream):
                future = self._waiting.pop(number, None)
                if future and not future.done():
                    future.set_result(frame)

    def _fail_all(self, trouble: str) -> None:
        waiting, outbox = self._waiting, self._outbox
        self._waiting, self._outbox = {}, Outbox()
        for number, future in waiting.items():
            if not future.done():
                future.set_exception((Refused if outbox.withdraw(number) else Unreachable)(trouble))


async def _read(stream: Any) -> list[tuple[int, Raw]]:
    message = await stream.read()
    if message is grpc.aio.EOF:
        raise ConnectionError("the peer ended the stream")
    return frames.unpack(message.replies)
