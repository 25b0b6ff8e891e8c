import asyncio
import os
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from rankband import AsyncClient, RankbandError
from rankband.v1 import admin_pb2, backup_pb2, leaderboard_pb2
from rankband.v1.admin_pb2_grpc import AdminServiceStub
from rankband.v1.backup_pb2 import ReadBackupRequest, ReadBackupResponse
from rankband.v1.backup_pb2_grpc import BackupServiceStub
from rankband_core import limits
from rankband_core.errors import Failure, Misconfigured, Reason
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.settings import Security
from rankband_core.server.services import Service
from rankband_core.server.serving import Listener
from tests.harness.http2 import Http2Caller, framed
from tests.harness.proxy import Proxy
from tests.harness.tokens import SECRET, token

ADMIN = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
BACKUP = backup_pb2.DESCRIPTOR.services_by_name["BackupService"]
GET_BOARD, READ_BACKUP = f"/{ADMIN.full_name}/GetBoard", f"/{BACKUP.full_name}/ReadBackup"


async def always():
    return True


def services(unary=None, stream=None):
    return [Service(ADMIN, dict.fromkeys(ADMIN.methods_by_name, unary)), Service(BACKUP, {"ReadBackup": stream})]


@pytest.fixture
async def listener():
    return Listener("127.0.0.1", 0)


@pytest.fixture
async def caller(listener):
    async with AsyncClient(listener.address) as client:
        yield client


@pytest.fixture
async def channel(listener):
    async with grpc.aio.insecure_channel(listener.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


@pytest.mark.parametrize(
    ("error", "code", "reason", "start"),
    [
        (Failure(Reason.BOARD_NOT_FOUND, "no 星"), "NOT_FOUND", "BOARD_NOT_FOUND", "no 星"),
        (Failure(Reason.INVALID_FIELD, "星" * 50_000), "INVALID_ARGUMENT", "INVALID_FIELD", "星星"),
        (KeyError("secret"), "INTERNAL", "INTERNAL", "the server failed"),
    ],
)
async def test_a_failure_is_a_status_with_its_reason(listener, caller, error, code, reason, start):
    async def unary(_):
        raise error

    async def stream(_):
        yield ReadBackupResponse(chunk=b"first")
        raise error

    async with listener.serving(services(unary, stream), always):
        replies = caller.stream(ReadBackupRequest(), ReadBackupResponse)
        assert (await anext(replies)).chunk == b"first"
        for call in (caller.get_board("laps"), anext(replies)):
            with pytest.raises(RankbandError) as raised:
                await call
            assert (raised.value.code.name, raised.value.reason) == (code, reason)
            assert raised.value.message.startswith(start)


@pytest.mark.parametrize(
    ("data", "code"),
    [(b"\x0a\x01\xff", "INVALID_ARGUMENT"), (bytes(limits.REQUEST_BYTES_MAX + 1), "RESOURCE_EXHAUSTED")],
    ids=["not UTF-8", "too large"],
)
async def test_a_bad_request_reaches_no_handler(listener, channel, data, code):
    async with listener.serving(services(), always):
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            await channel.unary_unary(f"/{ADMIN.full_name}/GetBoard")(data)
    assert raised.value.code().name == code


@pytest.mark.parametrize("how", ["cancel", "deadline"])
async def test_a_call_that_is_given_up_ends_its_handler(listener, channel, how):
    events = asyncio.Queue()

    async def unary(_):
        try:
            events.put_nowait("began")
            await asyncio.Event().wait()
        finally:
            events.put_nowait("ended")

    async with listener.serving(services(unary), always, grace_s=0), asyncio.timeout(30):
        while events.empty():  # On a slow machine, a deadline can pass before its call begins.
            call = channel.unary_unary(f"/{ADMIN.full_name}/GetBoard")(b"", timeout=0.3 if how == "deadline" else None)
            await (call.code() if how == "deadline" else asyncio.sleep(0.3))
            call.cancel()
        assert [await events.get(), await events.get()] == ["began", "ended"]


async def test_a_reply_that_cannot_be_sent_fails_alone(listener, channel):
    async def unary(request):
        return "not a message" if request.name == "bad" else admin_pb2.GetBoardResponse()

    send = channel.unary_unary(f"/{ADMIN.full_name}/GetBoard", admin_pb2.GetBoardRequest.SerializeToString)
    # With this grace, a call that kept its room would hang the test.
    async with listener.serving(services(unary), always, grace_s=3600), asyncio.timeout(30):
        calls = [send(admin_pb2.GetBoardRequest(name=name)) for name in ("bad", "good")]
        assert [(await call.code()).name for call in calls] == ["INTERNAL", "OK"]


async def test_a_stream_whose_caller_leaves_is_closed_quietly(listener, caller, caplog):
    closed = asyncio.Event()

    async def stream(_):
        try:
            while True:
                yield ReadBackupResponse(chunk=bytes(1 << 16))
        finally:
            closed.set()

    async with listener.serving(services(stream=stream), always):
        replies = caller.stream(ReadBackupRequest(), ReadBackupResponse)
        await anext(replies)
        await replies.aclose()
        await closed.wait()
    assert not caplog.records


async def test_callers_may_leave_while_their_first_replies_are_stuck(listener, caplog):
    callers, events = 20, asyncio.Queue()

    async def stream(_):
        try:
            events.put_nowait("began")
            while True:
                yield ReadBackupResponse(chunk=bytes(1 << 20))
        finally:
            events.put_nowait("ended")

    options = [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)]
    async with listener.serving(services(stream=stream), always):
        async with grpc.aio.insecure_channel(listener.address, options) as channel:
            calls = [channel.unary_stream(f"/{BACKUP.full_name}/ReadBackup")(b"") for _ in range(callers)]
            assert [await events.get() for _ in calls] == ["began"] * callers
        assert [await events.get() for _ in calls] == ["ended"] * callers
    assert not caplog.records


async def test_a_port_is_never_shared(listener):
    async with listener.serving([], always):
        with pytest.raises(Misconfigured, match=rf"{listener.address} \(Address already in use\)"):
            Listener("127.0.0.1", listener.port)


async def test_a_stop_finishes_the_calls_that_it_has_and_tells_watchers(listener, caller, channel):
    entered = asyncio.Event()

    async def unary(request):
        entered.set()
        assert (await watch.read()).status == HealthCheckResponse.NOT_SERVING
        return admin_pb2.GetBoardResponse(board={"name": request.name})

    # With this grace, a watch that held up the stop would hang the test.
    async with listener.serving(services(unary), always, grace_s=3600):
        watch = HealthStub(channel).Watch(HealthCheckRequest())
        assert (await watch.read()).status == HealthCheckResponse.SERVING
        call = asyncio.create_task(caller.get_board("laps"))
        await entered.wait()
    assert (await call).name == "laps"


async def test_a_second_signal_cuts_a_stop_short(listener, caller, channel):
    entered = asyncio.Event()

    async def unary(_):
        entered.set()
        await asyncio.Event().wait()

    async def serve():
        async with listener.serving(services(unary), always, grace_s=3600):
            await asyncio.Event().wait()

    server = asyncio.create_task(serve())
    call = asyncio.create_task(caller.get_board("laps", timeout_s=3600))
    await entered.wait()
    watch = HealthStub(channel).Watch(HealthCheckRequest())
    await watch.read()
    server.cancel()
    assert (await watch.read()).status == HealthCheckResponse.NOT_SERVING
    server.cancel()
    await asyncio.wait([server], timeout=60)
    call.cancel()
    assert server.cancelled()


async def test_many_streams_on_one_connection_hold_up_no_call(listener, channel):
    async def unary(_):
        return admin_pb2.GetBoardResponse()

    async def stream(_):
        yield ReadBackupResponse(chunk=b"first")
        await asyncio.Event().wait()

    async with listener.serving(services(unary, stream), always, grace_s=0), asyncio.timeout(60):
        streams = [channel.unary_stream(f"/{BACKUP.full_name}/ReadBackup")(b"") for _ in range(1100)]
        assert all(await asyncio.gather(*(each.read() for each in streams)))
        assert await channel.unary_unary(f"/{ADMIN.full_name}/GetBoard")(b"") == b""


async def echo(request):
    return admin_pb2.GetBoardResponse(board={"name": request.name})


async def endless(_):
    while True:
        yield ReadBackupResponse(chunk=bytes(1 << 20))


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate], ids=["gzip", "deflate"])
@pytest.mark.parametrize("size", [1_000, 1 << 20])
async def test_a_request_may_be_compressed(listener, channel, compression, size):
    async with listener.serving(services(echo), always):
        request = admin_pb2.GetBoardRequest(name="x" * size)
        reply = await AdminServiceStub(channel).GetBoard(request, compression=compression)
    assert reply.board.name == request.name


@pytest.mark.parametrize(
    ("path", "body", "headers", "answer"),
    [
        (GET_BOARD, framed(b"")[:3], {}, {"grpc-status": "13"}),
        (GET_BOARD, b"", {}, {"grpc-status": "3"}),
        (GET_BOARD, framed(b"not gzip", True), {"grpc_encoding": "gzip"}, {"grpc-status": "13"}),
        (GET_BOARD, framed(b"", True), {"grpc_encoding": "snappy"}, {"grpc-status": "12"}),
        (GET_BOARD, framed(b""), {"grpc_timeout": "soon"}, {"grpc-status": "0"}),
        (GET_BOARD, framed(b""), {"content_type": "application/grpc+proto"}, {"grpc-status": "0"}),
        (GET_BOARD, framed(b""), {"content_type": "application/grpc-web"}, {":status": "415"}),
        (GET_BOARD, framed(b""), {"te": None}, {"grpc-status": "13"}),
        (READ_BACKUP, 2 * framed(b""), {}, {"grpc-status": "12"}),
        ("/no.Such/Method", framed(b""), {}, {"grpc-status": "12"}),
    ],
)
async def test_an_odd_request_gets_a_plain_answer(listener, path, body, headers, answer, capfd):
    def ask():
        with Http2Caller(listener.port) as caller:
            return caller.wait(caller.send(path, body, **headers))

    async with listener.serving(services(echo, endless), always):
        assert (await asyncio.to_thread(ask)).items() >= answer.items()
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("start", "scope", "code"), [(b"\0\x7f\0\0\0", "admin", "8"), (b"\0\0\0\1\0", "unheard-of", "16")]
)
async def test_a_size_and_a_token_are_checked_before_the_request_has_come(listener, start, scope, code):
    def ask():
        with Http2Caller(listener.port) as caller:
            return caller.wait(caller.send(GET_BOARD, start, end=False, authorization=f"Bearer {token(scope)}"))

    async with listener.serving(services(echo), always, gate=Gate(Security(auth_secret=SECRET))):
        assert (await asyncio.to_thread(ask))["grpc-status"] == code


async def test_the_server_keeps_deadlines_itself(listener):
    """So that clients need not cancel, which h2corn allows a connection only 200 times in ten seconds."""

    async def never(_):
        await asyncio.Event().wait()

    def ask():
        with Http2Caller(listener.port) as caller:
            streams = [caller.send(GET_BOARD, framed(b""), grpc_timeout="50m") for _ in range(300)]
            return {caller.wait(stream)["grpc-status"] for stream in streams}

    async with listener.serving(services(never), always, grace_s=3600):
        assert await asyncio.to_thread(ask) == {"4"}


async def test_streams_that_are_not_being_read_hold_up_no_call_and_lose_nothing(listener, channel):
    chunks, made = [os.urandom(300_000) for _ in range(50)], []

    async def stream(_):
        for chunk in chunks:
            made.append(chunk)
            yield ReadBackupResponse(chunk=chunk)

    async with listener.serving(services(echo, stream), always), asyncio.timeout(60):
        streams, seen = [BackupServiceStub(channel).ReadBackup(ReadBackupRequest()) for _ in range(4)], 0
        while not seen or seen < len(made):  # until their windows are full
            seen = len(made)
            await asyncio.sleep(0.2)
        assert seen < len(streams) * len(chunks)
        assert (await AdminServiceStub(channel).GetBoard(admin_pb2.GetBoardRequest(name="x" * 100_000))).board.name
        for each in streams:
            assert [reply.chunk async for reply in each] == chunks


async def test_a_connection_that_does_not_read_is_refused_and_no_other(listener, caller, monkeypatch):
    monkeypatch.setattr(limits, "CONNECTION_UNREAD_BYTES_MAX", 4 << 20)
    request = framed(admin_pb2.GetBoardRequest(name="x" * (1 << 20)).SerializeToString())

    def ask(lazy):
        while not lazy.ended:
            lazy.send(GET_BOARD, request)
            lazy.listen(0.01)
        return {reply["grpc-message"] for reply in lazy.ended.values()}

    async with listener.serving(services(echo), always, grace_s=0):
        with await asyncio.to_thread(Http2Caller, listener.port) as lazy:
            assert all("has not read" in message for message in await asyncio.to_thread(ask, lazy))
            assert (await caller.get_board("laps")).name == "laps"


async def test_a_stop_does_not_wait_for_a_watcher_who_does_not_read(listener, capfd):
    watching, descriptor = asyncio.Event(), leaderboard_pb2.DESCRIPTOR.services_by_name["LeaderboardService"]

    def watch(request):
        watching.set()
        return endless(request)

    with ExitStack() as held:
        async with asyncio.timeout(60), listener.serving([Service(descriptor, {"WatchEntries": watch})], always, 3600):
            lazy = held.enter_context(await asyncio.to_thread(Http2Caller, listener.port))
            lazy.send(f"/{descriptor.full_name}/WatchEntries", framed(b""))
            await watching.wait()
    assert not capfd.readouterr().err


async def test_an_old_connection_is_replaced_and_its_stream_goes_on():
    listener, numbers = Listener("127.0.0.1", 0, age_s=0.1), asyncio.Queue()

    async def stream(_):
        while True:
            yield ReadBackupResponse(chunk=await numbers.get())

    async with listener.serving(services(echo, stream), always, grace_s=0), asyncio.timeout(60):
        with Proxy(listener.address) as proxy:
            async with AsyncClient(proxy.address) as client:
                numbers.put_nowait(b"first")
                replies, connections = client.stream(ReadBackupRequest(), ReadBackupResponse), set()
                assert (await anext(replies)).chunk == b"first"
                while len(connections) < 10:
                    await asyncio.gather(*(client.get_board("laps") for _ in range(20)))
                    connections |= set(proxy._sockets)
                numbers.put_nowait(b"last")
                assert (await anext(replies)).chunk == b"last"


async def test_reflection_lists_the_services_and_describes_them(listener, channel):
    asks = [ServerReflectionRequest(list_services=""), ServerReflectionRequest(file_containing_symbol=ADMIN.full_name)]
    async with listener.serving(services(), always):
        listing, file = [reply async for reply in ServerReflectionStub(channel).ServerReflectionInfo(iter(asks))]
    assert {ADMIN.full_name, "grpc.health.v1.Health"} < {each.name for each in listing.list_services_response.service}
    assert ADMIN.file.serialized_pb in file.file_descriptor_response.file_descriptor_proto


async def test_a_caller_who_is_known_to_be_gone_is_sent_nothing(listener):
    """h2corn would take it, and then log that it could not write it."""
    headers, sent = [(b"content-type", b"application/grpc"), (b"te", b"trailers")], asyncio.Queue()
    scope = {"method": "POST", "path": READ_BACKUP, "headers": headers, "client": ("", 1), "server": ("", 2)}

    async def receive():
        asyncio.get_running_loop().call_soon(call.cancel)
        return {"type": "http.disconnect"}

    async with listener.serving(services(stream=endless), always):
        call = asyncio.ensure_future(listener._route(scope, receive, sent.put))
        await asyncio.wait([call])
    assert call.cancelled() and sent.empty()


@pytest.mark.parametrize("told_by", ["receive", "send"])
async def test_a_caller_may_be_found_gone_before_its_task_is_cancelled(listener, told_by, caplog):
    """h2corn logs any exception but its own as a fault, even a cancellation that it did not ask for."""
    headers = [(b"content-type", b"application/grpc"), (b"te", b"trailers")]
    scope = {"method": "POST", "path": READ_BACKUP, "headers": headers, "client": ("", 1), "server": ("", 2)}

    async def receive():
        return {"type": "http.disconnect"} if told_by == "receive" else {"type": "http.request", "body": framed(b"")}

    async def send(_):
        raise BrokenPipeError

    async with listener.serving(services(stream=endless), always):
        with pytest.raises(BrokenPipeError):
            await listener._route(scope, receive, send)
    assert not caplog.records
