"""When a tail's copies are renewed. In the simulation, where a renewal or the rest after it can be made endless."""

import asyncio

import pytest

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.model.keys import END
from rankband_node.aside import LowPriority
from rankband_node.tails import copies
from tests.simulation.run import simulate
from tests.simulation.stage import story
from tests.simulation.tails import set_top
from tests.simulation.workload import BOARD, PLAYERS


def test_bounds_are_tight_again_with_no_rest_once_a_slot_has_moved(monkeypatch):
    monkeypatch.setattr(copies, "REST_FOR_WORK", 10**9)
    bounds = []

    async def tell(stage):
        await set_top(stage.run, BOARD, 2)
        await stage.view.until(lambda: stage.view.ladders[stage.ladder].end < END)
        await stage.leave_one_slot()
        await asyncio.sleep(1)
        request = api.GetRanksRequest(ladder={"board": BOARD}, queries=[{"player": one} for one in PLAYERS])
        ranks = (await stage.callers.call("GetRanks", request)).ranks
        bounds.extend((rank.estimate.rank_min, rank.estimate.rank_max) for rank in ranks if not rank.exact)
        await set_top(stage.run, BOARD, 0)
        await stage.view.until(lambda: not stage.view.tiered)
        await asyncio.sleep(1)

    assert simulate(0, story(tell)).findings == {}
    assert bounds and all(0 < best == worst for best, worst in bounds)


def test_a_copy_does_not_age_while_nothing_changes(monkeypatch):
    monkeypatch.setattr(copies, "REST_FOR_WORK", 10**9)
    ages_s = []

    async def tell(stage):
        await set_top(stage.run, BOARD, 2)
        await asyncio.sleep(8)
        await asyncio.gather(*map(stage.write, PLAYERS))
        await asyncio.sleep(1)
        ages_s.append((await stage.callers.page(BOARD, len(PLAYERS))).age_s)
        await set_top(stage.run, BOARD, 0)
        await stage.view.until(lambda: not stage.view.tiered)
        await asyncio.sleep(1)

    assert simulate(0, story(tell)).findings == {}
    assert 1 <= ages_s[0] < 5


def test_many_ladders_are_renewed_in_one_turn():
    ages_s, segments = [], [f"s{n}" for n in range(12)]

    async def tell(stage):
        async def call(method, request):
            return await stage.cluster.call("router-1", method, request)

        async def submit(score):
            for n, one in enumerate(PLAYERS):
                item = api.Submission(board="cup", player=one, score=score + n, segments=segments)
                await call("SubmitScores", api.SubmitScoresRequest(submissions=[item]))

        await call("CreateBoard", admin.CreateBoardRequest(board={"name": "cup", "live_top": 2}))
        await submit(0)
        await stage.view.until(lambda: sum(ladder.end < END for ladder in stage.view.ladders.values()) > len(segments))
        await asyncio.sleep(3)
        await submit(1)
        await asyncio.sleep(5 * copies._TURN_S)
        asks = [api.GetRankRequest(ladder={"board": "cup", "segment": one}, player=PLAYERS[0]) for one in segments]
        replies = await asyncio.gather(*[call("GetRank", ask) for ask in asks])
        ages_s.extend(reply.rank.estimate.age_s for reply in replies if reply.rank.HasField("estimate"))
        await call("DeleteBoard", admin.DeleteBoardRequest(name="cup"))
        await asyncio.sleep(3)

    assert simulate(0, story(tell)).findings == {}
    assert ages_s == [0] * len(segments)


@pytest.mark.parametrize("endless", ["cup", BOARD])
def test_a_close_waits_for_no_renewal_in_the_background(monkeypatch, endless):
    begun, states = [], []

    async def never_end(*_):
        begun.append(endless)
        await asyncio.Future()

    async def tell(stage):
        async def call(method, request):
            return await stage.cluster.call("router-1", method, request)

        async def submit(score):
            items = [api.Submission(board="cup", player=one, score=score + n) for n, one in enumerate(PLAYERS)]
            await call("SubmitScores", api.SubmitScoresRequest(submissions=items))

        await call("CreateBoard", admin.CreateBoardRequest(board={"name": "cup", "windows": [pb.WINDOW_SEASON]}))
        await submit(0)
        for board in "cup", BOARD:
            await set_top(stage.run, board, 2)
        await stage.view.until(lambda: sum(ladder.end < END for ladder in stage.view.ladders.values()) == 2)
        with monkeypatch.context() as patch:
            patch.setattr(LowPriority, "aside", never_end)
            if endless == BOARD:
                await asyncio.gather(*map(stage.write, PLAYERS))
                await asyncio.sleep(1)
            await submit(1)
            await asyncio.sleep(1)
            await call("CloseSeason", admin.CloseSeasonRequest(board="cup", season="S1", skip_grace=True))
            await asyncio.sleep(5)
        states.extend(entry.state for entry in stage.view.periods.values())
        await set_top(stage.run, BOARD, 0)
        await stage.view.until(lambda: not stage.view.tiered)
        await asyncio.sleep(1)

    assert simulate(0, story(tell)).findings == {}
    assert begun and states == ["closed"]
