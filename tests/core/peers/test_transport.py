"""The contract of `Transport`, on both kinds, and then what only a network can do to it."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
from msgspec import msgpack

from rankband_core.errors import Failure, Reason, Refused, Unreachable, as_failure
from rankband_core.model.writes import Action, Effects, Write, WriteBatch
from rankband_core.peers import messages, supervision
from rankband_core.peers.client import DirectTransport
from rankband_core.peers.wire import frames, transport
from rankband_core.peers.wire.receiving import peer_service
from rankband_core.peers.wire.transport import GrpcTransport
from rankband_core.server.serving import Listener
from tests.harness.proxy import Proxy


def envelope(call):
    return messages.Envelope("cluster", 7, "life", call)


def forward(method, request=b""):
    return envelope(messages.Forward(method, request))


class Peer:
    """Answers a `Forward` as its method says, and any other call with `reply`."""

    def __init__(self):
        self.received = []
        self.reply = None
        self.release = asyncio.Event()
        self.holding = 0

    async def receive(self, given):
        self.received.append(given)
        if not isinstance(given.call, messages.Forward):
            if isinstance(self.reply, Exception):
                raise self.reply
            return self.reply
        if given.call.method == "hold":
            self.holding += 1
            try:
                await self.release.wait()
            finally:
                self.holding -= 1
        return given.call.request

    @asynccontextmanager
    async def listening(self, port=0):
        listener = Listener("127.0.0.1", port, frames.MESSAGE_BYTES_MAX)
        async with listener.serving([peer_service(self.receive)], None, grace_s=0):
            yield listener


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def once_connected(wire, address):
    async with asyncio.timeout(60):
        while True:
            try:
                return await wire.send(address, forward("echo", b"hello"))
            except Refused:
                await asyncio.sleep(0.01)


@pytest.fixture
def peer():
    return Peer()


@pytest.fixture
async def wire():
    opened = GrpcTransport()
    yield opened
    await opened.close()


@pytest.fixture
async def link(peer, wire):
    """A proxy before the peer, with a stream open through it."""
    async with peer.listening() as listener:
        with Proxy(listener.address) as proxy:
            await once_connected(wire, proxy.address)
            peer.received.clear()
            yield proxy


@pytest.fixture(params=["direct", "grpc"])
async def send(request, peer, wire):
    if request.param == "direct":
        direct = DirectTransport()
        direct.receivers["peer"] = peer.receive
        yield lambda given: direct.send("peer", given)
    else:
        async with peer.listening() as listener:
            await once_connected(wire, listener.address)
            peer.received.clear()
            yield lambda given: wire.send(listener.address, given)


async def test_calls_and_replies_keep_their_types(send, peer):
    write = Write(Action.ADD, "星".encode(), "board", ("a", "b"), b"\0\xff", b"time", True, position=2**63)
    effects = [("ladder", b"", b"after")]
    part = messages.Part("ladder", b"", [b"in"], [b"out"])
    declined = messages.Declined(Reason.SCORE_OVERFLOW, "too much")
    for call, peer.reply in [
        (
            messages.Submit(WriteBatch.of([write] * 4)),
            messages.Outcomes(
                Effects.of([effects, [], [], []]), {1: messages.Duplicate(effects), 2: declined, 3: None}
            ),
        ),
        (messages.Lookup([("table", b"ann")]), messages.Found([b"record", b"", None], True)),
        (messages.Deliver("home", 3, 9, [part]), messages.Receipt([part], False)),
        (messages.Copy("ladder", 1, [b"key"]), None),
        (
            messages.QueryBands([messages.BandQuery("ladder", b"", b"\xff", scans=[(b"k", -3)])]),
            messages.BandResults([messages.BandResult(1, [0], [[b"k"]], []), None], False),
        ),
    ]:
        assert await send(envelope(call)) == peer.reply
        arrived = peer.received.pop()
        assert (arrived.cluster, arrived.revision, arrived.incarnation, arrived.call) == ("cluster", 7, "life", call)


def test_every_call_has_a_reply_type_that_can_be_decoded():
    declared = {kind for kind in vars(messages).values() if isinstance(kind, type) and issubclass(kind, messages.Call)}
    assert declared - {messages.Call} <= set(frames.call_kinds())
    for kind in frames.call_kinds():
        with pytest.raises(Unreachable, match="Expected"):
            frames.decode_reply(frames.encode_reply(msgpack.Ext(1, b"no reply is this")), kind)


@pytest.mark.parametrize("error", [Failure(Reason.OVERLOADED, "busy"), Refused("moved"), Unreachable("store")])
async def test_errors_are_carried_across(send, peer, error):
    peer.reply = error
    with pytest.raises(type(error), match=f"^{error}$") as raised:
        await send(envelope(supervision.AskReport()))
    assert as_failure(raised.value).reason == as_failure(error).reason


async def test_calls_start_in_order_and_a_slow_one_holds_up_no_other(send, peer):
    slow = asyncio.create_task(send(forward("hold", b"slow")))
    requests = [b"%d" % number for number in range(2000)]
    assert await asyncio.gather(*(send(forward("echo", request)) for request in requests)) == requests
    assert [given.call.request for given in peer.received] == [b"slow", *requests]
    peer.release.set()
    assert await slow == b"slow"


async def test_a_call_ends_when_its_caller_gives_up(send, peer):
    call = asyncio.create_task(send(forward("hold")))
    await until(lambda: peer.holding)
    call.cancel()
    await until(lambda: not peer.holding)
    assert await send(forward("echo", b"next")) == b"next"


async def test_a_call_may_be_larger_than_any_request(send):
    large = bytes(30 << 20)
    assert await send(forward("echo", large)) == large


async def test_a_fault_of_the_receiver_stays_in_its_log(wire, link, peer, caplog):
    peer.reply = KeyError("secret")
    with pytest.raises(Failure) as raised:
        await wire.send(link.address, envelope(supervision.AskReport()))
    assert raised.value.reason == Reason.INTERNAL
    assert "secret" not in str(raised.value)
    assert "secret" in caplog.text


def test_a_call_of_another_release_is_refused():
    with pytest.raises(Refused, match="another release"):
        frames.decode_envelope(msgpack.encode({"cluster": "c", "revision": 1, "life": "l", "call": ["Unheard"]}))


async def test_calls_that_are_ready_together_share_a_message(wire, link, monkeypatch):
    sizes, pack = [], frames.pack
    monkeypatch.setattr(frames, "pack", lambda batch: sizes.append(len(batch)) or pack(batch))
    await asyncio.gather(*(wire.send(link.address, forward("echo")) for _ in range(500)))
    assert sizes == [500, 500]


async def test_a_dead_peer_is_refused_and_found_again_when_it_is_back(wire, peer):
    async with peer.listening() as listener:
        await once_connected(wire, listener.address)
        cut_off = asyncio.create_task(wire.send(listener.address, forward("hold")))
        await until(lambda: peer.holding)
    with pytest.raises(Unreachable):
        await cut_off
    for _ in range(10):
        with pytest.raises(Refused):
            await wire.send(listener.address, forward("never"))
        await asyncio.sleep(0.02)
    async with peer.listening(listener.port):
        await once_connected(wire, listener.address)
    assert [given.call.method for given in peer.received] == ["echo", "hold", "echo"]


async def test_a_peer_that_never_greets_is_refused(wire, monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as frozen, pytest.raises(Refused):
        await wire.send(f"127.0.0.1:{frozen.getsockname()[1]}", forward("never"))


async def test_a_call_whose_reply_is_lost_is_unreachable_and_not_repeated(wire, link, peer):
    link.hold(requests=False)
    call = asyncio.create_task(wire.send(link.address, forward("once")))
    await until(lambda: peer.received)
    link.cut()
    link.restore()
    with pytest.raises(Unreachable):
        await call
    await once_connected(wire, link.address)
    assert [given.call.method for given in peer.received] == ["once", "echo"]


async def test_no_refused_call_ever_arrives(wire, link, peer):
    outcomes = {}

    async def keep_calling(caller):
        for number in range(150):
            request = b"%d.%d" % (caller, number)
            try:
                outcomes[request] = await wire.send(link.address, forward("echo", request)) == request
            except (Refused, Unreachable) as error:
                outcomes[request] = type(error)
                await asyncio.sleep(0.005)
            if caller == 0 and number % 25 == 5:
                link.cut()

    await asyncio.gather(*map(keep_calling, range(8)))
    arrived = [given.call.request for given in peer.received]
    assert len(arrived) == len(set(arrived))
    assert {outcomes[request] for request in arrived} <= {True, Unreachable}
    assert set(outcomes.values()) == {True, Refused, Unreachable}


async def test_the_calls_that_wait_are_bounded(wire, link, peer, monkeypatch):
    monkeypatch.setattr(transport, "CALLS_MAX", 5)
    held = asyncio.gather(*(wire.send(link.address, forward("hold")) for _ in range(5)))
    await until(lambda: peer.holding == 5)
    with pytest.raises(Refused, match="too many"):
        await wire.send(link.address, forward("never"))
    peer.release.set()
    assert await held == [b""] * 5


async def test_the_stream_to_a_departed_peer_is_closed(wire, link, peer):
    call = asyncio.create_task(wire.send(link.address, forward("hold")))
    await until(lambda: peer.holding)
    wire.keep_only({"another"})
    with pytest.raises(Unreachable):
        await call
    await until(lambda: not peer.holding)
