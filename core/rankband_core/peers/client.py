"""Calling another role, and being called, under the shard map's rules."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar, cast

from rankband_core.cutoff import Cutoff
from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.messages import Call, Envelope
from rankband_core.shardmap import entries
from rankband_core.shardmap.entries import Incarnation
from rankband_core.shardmap.view import ShardMap

R = TypeVar("R")
Receiver = Callable[[Envelope], Awaitable[Any]]
CALL_TIMEOUT_S = 3.0


class Transport(Protocol):
    is_direct: bool  # a call waits only if its receiver does

    async def send(self, address: str, envelope: Envelope) -> Any:
        """Returns the receiver's reply, or raises its `Failure`, `Refused` or `Unreachable`.

        Raises `Refused` too if the envelope surely never left, and `Unreachable` if it may have arrived.
        """


class DirectTransport:
    """Between the roles of one process. Nothing is copied, so neither side may change what it has passed."""

    is_direct = True

    def __init__(self) -> None:
        self.receivers: dict[str, Receiver] = {}

    async def send(self, address: str, envelope: Envelope) -> Any:
        if address not in self.receivers:
            raise Refused(f"nothing listens at {address}")
        return await self.receivers[address](envelope)


class Peers:
    def __init__(self, view: ShardMap, transport: Transport) -> None:
        self._view = view
        self.transport = transport
        self._cutoffs: defaultdict[str, Cutoff] = defaultdict(Cutoff)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Within this, a call to an incarnation that ends fails then, rather than at its timeout."""
        with self._view.listening(self._abandon_ended):
            yield

    async def call(self, incarnation_id: str, call: Call[R], timeout_s: float = CALL_TIMEOUT_S) -> R:
        """Calls a node or the leading coordinator. Raises as `Transport.send` does."""
        incarnation = self._find(incarnation_id)
        if incarnation is None:
            raise Refused("its node is down")
        envelope = Envelope(self._view.cluster_id, self._view.revision, incarnation_id, call)
        sending = self.transport.send(incarnation.address, envelope)
        return cast(
            R, await self._cutoffs[incarnation_id].wait(sending, timeout_s, f"{incarnation.node} did not answer")
        )

    async def attempt(self, incarnation_id: str, call: Call[R], timeout_s: float = CALL_TIMEOUT_S) -> R | None:
        """For a call that is safe to repeat: None if it got no answer."""
        try:
            return await self.call(incarnation_id, call, timeout_s)
        except (Refused, Unreachable):
            return None

    def _find(self, incarnation_id: str) -> Incarnation | None:
        leader = self._view.leader
        return self._view.incarnations.get(incarnation_id) or (
            leader if leader and leader.id == incarnation_id else None
        )

    def _abandon_ended(self, keys: list[str]) -> None:
        if any(key.startswith((entries.INCARNATIONS, entries.LEADER)) for key in keys):
            for incarnation_id in [
                incarnation_id for incarnation_id in self._cutoffs if self._find(incarnation_id) is None
            ]:
                self._cutoffs.pop(incarnation_id).cut()


async def admit(view: ShardMap, envelope: Envelope) -> None:
    """What every receiver does first. Afterwards it must still check that it is the incarnation that was meant."""
    if envelope.cluster != view.cluster_id:
        raise Refused("the sender belongs to another cluster")
    try:
        await view.catch_up(envelope.revision)
    except Unreachable as error:
        raise Refused(str(error)) from None
