"""A tail's copies after slots have moved. In the simulation, where the rest after a copy can be made endless."""

import asyncio

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.model.keys import END
from rankband_node.tails import copies
from tests.simulation.run import simulate
from tests.simulation.stage import story
from tests.simulation.tails import set_top
from tests.simulation.workload import BOARD, PLAYERS


def test_bounds_are_tight_again_with_no_rest_once_a_slot_has_moved(monkeypatch):
    monkeypatch.setattr(copies, "_REST_FOR_WORK", 10**9)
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
