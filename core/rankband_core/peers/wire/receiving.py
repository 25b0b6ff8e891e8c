"""The receiving side: a `Service` that hands each envelope to a role. Its listener must take `MESSAGE_BYTES_MAX`."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from msgspec import Raw

from rankband_core.errors import Refused
from rankband_core.peers.client import Receiver
from rankband_core.peers.wire import frames
from rankband_core.peers.wire.outbox import Outbox
from rankband_core.peers.wire.transport import CALLS_MAX
from rankband_core.peers.wire.v1 import peer_pb2
from rankband_core.server.services import Service

_CANCEL = Raw(frames.CANCEL)


def peer_service(receive: Receiver) -> Service:
    return Service(peer_pb2.DESCRIPTOR.services_by_name["PeerService"], {"Exchange": partial(_exchange, receive)})


async def _exchange(
    receive: Receiver, requests: AsyncIterator[peer_pb2.ExchangeRequest]
) -> AsyncIterator[peer_pb2.ExchangeResponse]:
    stream = _Stream(receive)
    reading = asyncio.create_task(stream.read(requests))
    reading.add_done_callback(lambda _: stream.outbox.put(-1, frames.CANCEL))  # only to wake the loop below
    try:
        message = frames.pack([])
        while not reading.done():
            yield peer_pb2.ExchangeResponse(replies=message)
            message = await stream.outbox.take()
        reading.result()
    finally:
        for task in (reading, *stream.answering.values()):
            task.cancel()


class _Stream:
    """Calls start in the order of sending and run side by side. As in one process, one ends if its caller gives up."""

    def __init__(self, receive: Receiver) -> None:
        self.outbox = Outbox()
        self.answering: dict[int, asyncio.Task[None]] = {}
        self._receive = receive

    async def read(self, requests: AsyncIterator[peer_pb2.ExchangeRequest]) -> None:
        async for request in requests:
            for number, frame in frames.unpack(request.calls):
                if frame == _CANCEL:
                    self.outbox.withdraw(number)
                    if task := self.answering.pop(number, None):
                        task.cancel()
                # A sender keeps to half of this, and the rest is for cancellations that are still on their way.
                elif len(self.answering) + len(self.outbox) < 2 * CALLS_MAX:
                    self.answering[number] = asyncio.create_task(self._answer(number, frame))
                else:
                    raise Refused("too many calls are open on this stream")

    async def _answer(self, number: int, frame: Raw) -> None:
        try:
            outcome = frames.encode_reply(await self._receive(frames.decode_envelope(frame)))
        except Exception as error:
            outcome = frames.encode_error(error)
        if self.answering.pop(number, None):
            self.outbox.put(number, outcome)
