"""Rate limits, and the cap on calls in flight."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

import grpc
import pytest

from rankband import AsyncClient, RankbandError
from rankband.v1 import admin_pb2
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1.types_pb2 import Board
from rankband_core import limits
from rankband_core.errors import Failure
from rankband_core.server.auth import rates, rules
from rankband_core.server.auth.caller import current_caller
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.settings import Security
from rankband_core.server.services import Service
from rankband_core.server.serving import Listener
from tests.harness.tokens import SECRET, token

LEADERBOARD = api.DESCRIPTOR.services_by_name["LeaderboardService"]


@pytest.fixture
async def listener():
    return Listener("127.0.0.1", 0)


@asynccontextmanager
async def served(listener, handler, **settings):
    """Gives a function that asks for some ranks with a token, once, and returns "OK" or the reason why not."""
    gate = Gate(Security(auth_secret=SECRET, **settings))
    service = Service(LEADERBOARD, dict.fromkeys(LEADERBOARD.methods_by_name, handler))

    async def ask(scope, subject, count=1):
        async with AsyncClient(listener.address, token=token(scope, subject)) as client:
            client._back_off = lambda _: asyncio.sleep(0, False)
            try:
                await client.call(api.GetRanksRequest(queries=[{"player": subject}] * count), api.GetRanksResponse)
            except RankbandError as error:
                assert error.code is grpc.StatusCode.UNAVAILABLE and not error.maybe_applied
                return error.reason
        return "OK"

    async with listener.serving([service], None, 0, gate):
        yield ask


async def test_a_subject_is_limited_alone_and_a_new_token_does_not_help(listener):
    async def answer(_):
        return api.GetRanksResponse()

    async with served(listener, answer, player_rate_limit=1) as ask:
        assert [await ask("player", "ann", 1000), await ask("player", "ann")] == ["OK", "RATE_LIMITED"]
        assert [await ask("player", "bob"), await ask("server", "ann")] == ["OK", "OK"]


@pytest.mark.parametrize(("limit", "value"), [("CALLS_IN_FLIGHT_MAX", 2), ("BYTES_IN_FLIGHT_MAX", 22)])
async def test_overload_is_refused_at_once_and_players_first(listener, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    entered, release = asyncio.Queue(), asyncio.Event()

    async def hold(_):
        entered.put_nowait(current_caller().subject)
        await release.wait()
        return api.GetRanksResponse()

    async with served(listener, hold) as ask:
        held = []
        for subject, refused in (("s1", "player"), ("s2", "server")):
            held.append(asyncio.create_task(ask("server", subject)))
            assert await entered.get() == subject
            assert await ask(refused, "xx") == "OVERLOADED"
        release.set()
        assert [*await asyncio.gather(*held), await ask("player", "xx")] == ["OK"] * 3


async def test_a_stream_whose_reader_has_stalled_is_closed_at_expiry_too(listener, caplog):
    closed = asyncio.Event()

    async def flood(_):
        try:
            while True:
                yield api.WatchEntriesResponse(page={"next_page_token": "x" * 100_000})
        finally:
            closed.set()

    service = Service(LEADERBOARD, dict.fromkeys(LEADERBOARD.methods_by_name, flood))
    async with (
        listener.serving([service], None, 0, Gate(Security(auth_secret=SECRET))),
        AsyncClient(listener.address, token=lambda: token("service", lifetime_s=3)) as client,
    ):
        replies = client.stream(api.WatchEntriesRequest(), api.WatchEntriesResponse)
        await anext(replies)
        await closed.wait()
        with pytest.raises(RankbandError, match="expired"):
            async for _ in replies:
                pass
    assert not caplog.records


@pytest.mark.parametrize("kind", ["text/plain", "application/grpc"])
async def test_with_auth_off_what_a_web_page_can_send_reaches_no_handler(listener, kind):
    reached = []
    service = Service(LEADERBOARD, dict.fromkeys(LEADERBOARD.methods_by_name, reached.append))
    async with listener.serving([service], None, 0), asyncio.timeout(60):
        reader, writer = await asyncio.open_connection("127.0.0.1", listener.port)
        head = f"POST /{LEADERBOARD.full_name}/SubmitScore HTTP/1.1\r\nHost: {listener.address}\r\n"
        writer.write(f"{head}Content-Type: {kind}\r\nContent-Length: 5\r\n\r\n".encode() + bytes(5))
        with closing(writer), suppress(ConnectionResetError):
            assert not (await reader.readline()).startswith(b"HTTP/1.1 2")
    assert not reached


async def test_a_guarded_handler_that_nobody_identified_the_caller_for_is_shut():
    guarded = Gate(Security(auth_secret=SECRET)).guard(LEADERBOARD.methods_by_name["SubmitScore"], None)
    with pytest.raises(Failure, match="no token"):
        await guarded(api.SubmitScoreRequest())


def test_a_rate_allows_a_burst_and_then_its_pace():
    rate = rates.Rate(8)
    assert sum(rate.take("ann", 1, 0) for _ in range(100)) == 8 * rates.BURST_S
    assert sum(rate.take("ann", 1, 2) for _ in range(100)) == 16
    assert sum(rate.take("ann", 1, 3600) for _ in range(100)) == 8 * rates.BURST_S


def test_the_default_rate_takes_three_times_a_hundred_thousand_scores_a_second():
    rate = rates.Rate(limits.RATE)
    assert all(rate.take("game", 1 + 1000 // limits.ITEMS_A_CALL, call / 300) for call in range(300 * 60))


def test_a_crowd_neither_fills_memory_nor_frees_a_debtor(monkeypatch):
    monkeypatch.setattr(rates, "CALLERS_MAX", 100)
    rate = rates.Rate(1)
    assert rate.take("greedy", 100, 0)
    assert all(rate.take(f"p{number}", 1, 0) and len(rate) <= 100 for number in range(1000))
    assert not rate.take("greedy", 1, 0)


def test_players_see_of_a_board_what_they_need_to_show_it():
    board = Board(name="laps", columns=[{"decimals": 3}], timezone="Asia/Tokyo", grace_s=0, public=True)
    whole = admin_pb2.GetBoardResponse(board=board)
    whole.board.MergeFromString(b"\xf8\x7f\x01")  # a field that the rules do not know
    assert rules.shown_board(whole).board == board
