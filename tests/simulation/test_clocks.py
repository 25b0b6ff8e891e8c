"""A wall clock that steps closes no period, drops no history, misdates no score and forgets no event id."""

import asyncio

import pytest

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import audit_pb2 as audit
from rankband.v1 import coordinator_pb2 as coordinator
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster import timekeeping
from tests.simulation.cluster import COORDINATORS, EVERYONE
from tests.simulation.run import simulate
from tests.simulation.stage import TAKEOVER_S, story
from tests.simulation.world import DAYS, START_US

YEAR_US = 365 * 86_400 * 10**6


async def call(stage, method, request):
    return await stage.cluster.call("router-1", method, request)


async def submit(stage, event_id):
    item = api.Submission(board="days", player=stage.player, score=1, event_id=event_id)
    return (await call(stage, "SubmitScore", api.SubmitScoreRequest(submission=item))).result


async def begin_a_day(stage):
    await asyncio.sleep(6 - stage.world.loop.now)
    board = pb.Board(name="days", operator=pb.OPERATOR_ADD, windows=[pb.WINDOW_DAILY])
    await call(stage, "CreateBoard", admin.CreateBoardRequest(board=board))
    await submit(stage, "first")


async def warnings(stage):
    return " ".join((await call(stage, "GetStatus", coordinator.GetStatusRequest())).warnings)


async def check_the_day(stage):
    assert (await submit(stage, "first")).duplicate
    assert (await submit(stage, "second")).score == 2
    [period] = (await call(stage, "ListPeriods", api.ListPeriodsRequest(board="days"))).periods
    assert (period.name, period.state) == (DAYS[1], pb.PERIOD_STATE_OPEN)
    history = await call(stage, "ListHistory", audit.ListHistoryRequest(player=stage.player, board="days"))
    times = [time_us for change in history.changes for time_us in (change.time_us, change.sent.time_us)]
    assert len(times) == 4 and all(0 < time_us - START_US < (stage.world.loop.now + 5) * 10**6 for time_us in times)


@pytest.mark.parametrize("step_us", [YEAR_US, -YEAR_US])
@pytest.mark.parametrize("names", [["router-1"], ["node-1", "node-2"], COORDINATORS, EVERYONE])
def test_a_step_is_not_followed_and_shows_in_status(names, step_us):
    @story
    async def tell(stage):
        await begin_a_day(stage)
        stage.world.clock_steps.update(dict.fromkeys(names, step_us))
        await asyncio.sleep(12)
        await check_the_day(stage)
        assert f"the clock of {names[0]} is 36" in await warnings(stage)
        stage.world.clock_steps.clear()
        await asyncio.sleep(1)
        assert f"the clock of {names[0]} went" in await warnings(stage)

    assert simulate(0, tell).findings == {}


@pytest.mark.parametrize("step_us", [YEAR_US, -YEAR_US])
@pytest.mark.parametrize("who", ["router", "home", "coordinator"])
def test_a_process_that_starts_with_a_wrong_clock_takes_the_others_time(who, step_us):
    @story
    async def tell(stage):
        await begin_a_day(stage)
        name = {"router": "router-1", "home": stage.home, "coordinator": COORDINATORS[0]}[who]
        stage.cluster.crash(*(COORDINATORS if who == "coordinator" else [name]))
        stage.world.clock_steps[name] = step_us
        stage.cluster.start(name, wrong_clock=True)
        await asyncio.sleep(TAKEOVER_S + 10)
        await check_the_day(stage)
        assert f"the clock of {name} is" in await warnings(stage)

    assert simulate(0, tell).findings == {}


@pytest.mark.parametrize(("names", "followed"), [(EVERYONE, True), (["router-1", "node-1"], False)])
def test_a_step_that_lasts_is_believed_only_if_most_clocks_made_it(monkeypatch, names, followed):
    monkeypatch.setattr(timekeeping, "BELIEVED_AFTER_S", 12)

    @story
    async def tell(stage):
        await begin_a_day(stage)
        stage.world.clock_steps.update(dict.fromkeys(names, 7_200 * 10**6))
        await asyncio.sleep(35)
        ahead_s = [(context.clock.now_us() - START_US) // 10**6 > 7_000 for context in stage.cluster.contexts.values()]
        assert ahead_s == [followed] * len(EVERYONE)
        assert (await submit(stage, "first")).duplicate

    assert simulate(0, tell).findings == {}
