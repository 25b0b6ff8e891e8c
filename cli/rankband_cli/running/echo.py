"""Whether the address that a role advertises leads back to it.

A node that holds a lease and cannot be called stalls the writes that need it until it is found unfit. So a role joins
only once it has heard itself.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from rankband_core.cluster.context import Context, retry_forever
from rankband_core.cutoff import Cutoff
from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.client import CALL_TIMEOUT_S, Receiver
from rankband_core.peers.messages import Envelope
from rankband_core.peers.supervision import AskReport


class Echo:
    def __init__(self, context: Context, receive: Receiver, address: str | None) -> None:
        """No address means that the role advertises where it listens, which needs no test."""
        self._address = address
        self._transport = context.peers.transport
        self._receive = receive
        # No cluster has this id, so whoever else gets the call refuses it.
        self._call = Envelope(context.new_id(), 0, "", AskReport())
        self._heard = False

    async def receive(self, envelope: Envelope) -> object:
        if envelope.cluster == self._call.cluster:
            self._heard = True
        return await self._receive(envelope)

    async def then(self, run: Callable[[], Awaitable[None]]) -> None:
        """Waits rather than exits, as a new machine's name may take a while to resolve."""
        if address := self._address:
            await retry_forever(lambda: self._try(address), "join the cluster")
        await run()

    async def _try(self, address: str) -> None:
        with suppress(Refused, Unreachable):
            await Cutoff().wait(self._transport.send(address, self._call), CALL_TIMEOUT_S, "")
        if not self._heard:
            raise Unreachable(f"a call to {address} does not reach this process; check --advertise")
