"""Calls between roles, as bytes that are delayed, lost, reordered and repeated."""

from functools import cache, reduce
from operator import or_
from typing import get_args

from msgspec import defstruct, msgpack

from rankband_core.calls import Call, Envelope, Submit
from rankband_core.errors import Failure, Refused, Unreachable

_ENVELOPE = msgpack.Decoder(defstruct("Sent", [("call", reduce(or_, Call.__subclasses__()))], bases=(Envelope,)))


@cache
def _replies_to(kind):
    return msgpack.Decoder(get_args(kind.__orig_bases__[0])[0])


class Network:
    def __init__(self, world, on_submit):
        self.world = world
        self.listeners = {}  # a process and its receiver, by address
        self.extra_delay = lambda sender, address, call: 0
        self._on_submit = on_submit

    def send(self, sender, address, envelope):
        world, call = self.world, envelope.call
        reply = world.loop.create_future()
        if sender.dead:
            return reply
        if address not in self.listeners or self.listeners[address][0].dead:
            raise Refused(f"nothing listens at {address}")
        data, listener = msgpack.encode(envelope), self.listeners[address]
        repeated = not isinstance(call, Submit) and world.chance(world.noise_of("network").repeated)
        for _ in range(1 + repeated):
            if not world.loses("network", sender.name, address):
                delay_s = world.delay("network") + self.extra_delay(sender.name, address, call)
                world.loop.outside(delay_s, self._arrive, sender, listener, data, reply)
        return reply

    def _arrive(self, sender, listener, data, reply):
        envelope, (process, receive) = _ENVELOPE.decode(data), listener
        self.world.note(type(envelope.call).__name__, sender.name, process.name, envelope.call)
        if isinstance(envelope.call, Submit):
            self._on_submit(envelope.call.writes)

        def answered(task):
            if task.cancelled() or process.dead:
                outcome = Unreachable("the connection broke")
            elif isinstance(task.exception(), Failure | Refused | Unreachable):
                outcome = task.exception()
            else:
                outcome = msgpack.encode(task.result())
            if not self.world.loses("network", sender.name, process.name):
                self.world.loop.outside(self.world.delay("network"), self._return, envelope.call, outcome, reply)

        process.spawn(receive(envelope)).add_done_callback(answered)

    def _return(self, call, outcome, reply):
        if reply.done():
            return
        if isinstance(outcome, Exception):
            self.world.note("no reply", type(call).__name__, outcome)
            reply.set_exception(outcome)
        else:
            reply.set_result(_replies_to(type(call)).decode(outcome))


class SimulatedTransport:
    def __init__(self, network, process):
        self._network = network
        self._process = process

    async def send(self, address, envelope):
        return await self._network.send(self._process, address, envelope)
