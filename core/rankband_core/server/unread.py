"""Keeps account of the replies that their callers have not read.

h2corn takes up to 2 MiB of replies for each connection, and does not say when it has written one. But it holds the very
bytes object that it was given until then, so the end of that object is the sign.
"""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress

from h2corn import _lib
from msgspec import Struct

from rankband_core import limits
from rankband_core.server.sockets import Peer, Port

log = logging.getLogger(__name__)
_UNREAD_AFTER_S = 1.0
# What a reply that waits holds besides its bytes: a stream and a task. It counts later, because under overload
# thousands of small replies can wait a few seconds through no fault of their callers.
_OVERHEAD_BYTES = 8 << 10
_OVERHEAD_AFTER_S = 10.0
_CHECK_S = 0.25
_POLL_FIRST_S = 0.001
_POLL_MAX_S = 1.0


class _Reply(Struct, gc=False):
    size: int
    port: int
    peer: Peer
    since_s: float


# By the id of their bytes. Any thread may remove one.
_unwritten: dict[int, _Reply] = {}


class _Body(bytes):
    __slots__ = ()

    def __del__(self) -> None:
        _unwritten.pop(id(self), None)


def tracked(data: bytes | memoryview, port: int, peer: Peer) -> bytes:
    """A copy to give to h2corn, and not to keep."""
    body = _Body(data)
    _unwritten[id(body)] = _Reply(len(body), port, peer, time.monotonic())
    return body


class Receipt:
    """Tells when one tracked body has been written."""

    def __init__(self, body: bytes) -> None:
        self._key = id(body)
        self._reply = _unwritten[self._key]

    async def written(self) -> None:
        pause_s = _POLL_FIRST_S
        while self._is_waiting():
            await asyncio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, _POLL_MAX_S)

    def _is_waiting(self) -> bool:
        _release_written()
        return _unwritten.get(self._key) is self._reply


async def bound(port: Port) -> None:
    """Until cancelled. Past the limit, it ends the connections that have left the most unread."""
    while True:
        await asyncio.sleep(_CHECK_S)
        _release_written()
        now_s, unread = time.monotonic(), Counter[Peer]()
        for reply in _unwritten.copy().values():
            if reply.port == port.number and (age_s := now_s - reply.since_s) > _UNREAD_AFTER_S:
                unread[reply.peer] += reply.size + _OVERHEAD_BYTES * (age_s > _OVERHEAD_AFTER_S)
        excess, worst = unread.total() - limits.UNREAD_BYTES_MAX, set[Peer]()
        for peer, size in unread.most_common():
            if excess > 0:
                worst.add(peer)
                excess -= size
        if worst:
            log.info("closing connections whose callers do not read their replies: %d", len(worst))
            await asyncio.to_thread(port.disconnect, worst)


def _release_written() -> None:
    """h2corn's threads do not take the GIL. What they let go of is freed at any call into h2corn, even this."""
    with suppress(TypeError):
        _lib.prepare_tls()  # type: ignore[call-arg]
