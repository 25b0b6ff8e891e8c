import asyncio
import tempfile

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from rankband import AsyncClient, RankbandError
from rankband.v1 import admin_pb2, backup_pb2
from rankband.v1.backup_pb2 import ReadBackupRequest, ReadBackupResponse
from rankband_core import limits, native_server
from rankband_core.auth.settings import OPEN_DOOR, Door
from rankband_core.errors import Failure, Misconfigured, Reason
from rankband_core.services import Joinable, Service
from rankband_core.serving import Listener

ADMIN = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
BACKUP = backup_pb2.DESCRIPTOR.services_by_name["BackupService"]


async def always():
    return True


def services(unary=None, stream=None):
    return [Service(ADMIN, dict.fromkeys(ADMIN.methods_by_name, unary)), Service(BACKUP, {"ReadBackup": stream})]


@pytest.fixture(params=["grpcio", "native"])
async def listener(request):
    return Listener("127.0.0.1", 0, busy=request.param == "native")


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
    class Pairs(Joinable):
        def __init__(self):
            self.settles = {}

        def join(self, request, settle):
            self.settles[request.name] = settle
            if len(self.settles) == 2:
                asyncio.get_running_loop().call_soon(self.answer)

        def answer(self):
            self.settles["bad"]("not a message")
            self.settles["good"](admin_pb2.GetBoardResponse())

    send = channel.unary_unary(f"/{ADMIN.full_name}/GetBoard", admin_pb2.GetBoardRequest.SerializeToString)
    # With this grace, a call that kept its room would hang the test.
    async with listener.serving(services(Pairs()), always, grace_s=3600), asyncio.timeout(30):
        calls = [send(admin_pb2.GetBoardRequest(name=name)) for name in ("bad", "good")]
        assert [(await call.code()).name for call in calls] == ["INTERNAL", "OK"]


async def test_requests_that_wait_to_start_count_as_in_flight(monkeypatch):
    monkeypatch.setattr(limits, "BYTES_IN_FLIGHT_MAX", 2_500)
    monkeypatch.setattr(native_server, "_STARTS_A_TURN", 0)
    listener, request = Listener("127.0.0.1", 0, busy=True), admin_pb2.GetBoardRequest(name="x" * 1_000)

    async def unary(_):
        return admin_pb2.GetBoardResponse()

    async with (
        listener.serving(services(unary), always),
        grpc.aio.insecure_channel(listener.address, [("grpc.enable_http_proxy", 0)]) as channel,
        asyncio.timeout(30),
    ):
        send = channel.unary_unary(f"/{ADMIN.full_name}/GetBoard", type(request).SerializeToString)
        codes = asyncio.as_completed([send(request).code() for _ in range(3)])
        assert (await next(codes)).name == "UNAVAILABLE"
        monkeypatch.setattr(native_server, "_STARTS_A_TURN", 1)
        assert [(await code).name for code in codes] == ["OK", "OK"]
        assert [(await send(request).code()).name for _ in range(3)] == ["OK"] * 3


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


async def test_it_serves_from_a_deep_temporary_folder(listener, channel, tmp_path, monkeypatch):
    deep = tmp_path / ("deep" * 30)
    deep.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    async with listener.serving(services(), always):
        assert (await HealthStub(channel).Check(HealthCheckRequest())).status == HealthCheckResponse.SERVING
        assert tempfile.gettempdir() == str(deep)


@pytest.mark.parametrize(
    ("door", "choice", "native"),
    [
        (OPEN_DOOR, "", True),
        (OPEN_DOOR, "grpcio", False),
        (Door(""), "", False),
        (Door("", proxied=True), "", False),
        (Door("", proxied=True), "native", True),
        (Door("", "cert.pem", "key.pem"), "native", False),
    ],
)
def test_a_port_with_auth_keeps_to_the_server_that_bounds_requests(door, choice, native, monkeypatch):
    monkeypatch.setenv("RANKBAND_GRPC_SERVER", choice)
    assert native_server.suits(door) == native
