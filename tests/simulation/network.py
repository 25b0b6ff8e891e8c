"""Calls between roles, as bytes that are delayed, lost, reordered and repeated."""

from msgspec import Raw

from rankband_core.errors import Failure, Refused, Unreachable
from rankband_core.peers.messages import Submit
from rankband_core.peers.wire import frames
from tests.simulation.world import LATE_MAX_S, settle


class Network:
    def __init__(self, world, on_submit):
        self.world = world
        self.listeners = {}  # a process and its receiver, by address
        self.extra_delay = lambda sender, address, call: 0
        self._on_submit = on_submit
        self._misdirected = {}

    def misdirect(self, address, to, seconds):
        """As when a name still resolves to an address that another process has now."""
        self._misdirected[address] = to
        self.world.loop.outside(self.world.late(seconds), self._misdirected.pop, address, None)

    def send(self, sender, address, envelope):
        world, call = self.world, envelope.call
        reply = world.loop.create_future()
        if sender.dead:
            return reply
        address = self._misdirected.get(address, address)
        if address not in self.listeners or self.listeners[address][0].dead:
            raise Refused(f"nothing listens at {address}")
        data, listener = frames.encode_envelope(envelope), self.listeners[address]
        repeated = not isinstance(call, Submit) and world.chance(world.noise_of("network").repeated)
        for copy in range(1 + repeated):
            if not world.loses("network", sender.name, address):
                held_s = (
                    world.random.uniform(0, LATE_MAX_S / 2) if copy else self.extra_delay(sender.name, address, call)
                )
                delay_s = world.delay("network") + world.late(held_s)
                world.loop.outside(delay_s, self._arrive, sender, listener, data, reply)
        return reply

    def _arrive(self, sender, listener, data, reply):
        envelope, (process, receive) = frames.decode_envelope(Raw(data)), listener
        self.world.note(type(envelope.call).__name__, sender.name, process.name, envelope.call)
        if isinstance(envelope.call, Submit):
            self._on_submit(envelope.call.writes)

        def answered(task):
            if task.cancelled() or process.dead:
                outcome = frames.encode_error(Unreachable("the connection broke"))
            elif isinstance(task.exception(), Failure | Refused | Unreachable):
                outcome = frames.encode_error(task.exception())
            else:
                outcome = frames.encode_reply(task.result())
            if not self.world.loses("network", sender.name, process.name):
                self.world.loop.outside(self.world.delay("network"), settle, reply, outcome)

        process.spawn(receive(envelope)).add_done_callback(answered)


class SimulatedTransport:
    is_direct = False

    def __init__(self, network, process):
        self._network = network
        self._process = process

    async def send(self, address, envelope):
        reply = await self._network.send(self._process, address, envelope)
        return frames.decode_reply(Raw(reply), type(envelope.call))
