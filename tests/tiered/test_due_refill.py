"""While the bands hold less than the live top. In the simulation, where that lasts for as long as a story likes."""

import asyncio

from rankband import tier
from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband_core.model.keys import END
from tests.simulation.cluster import COORDINATORS
from tests.simulation.run import simulate
from tests.simulation.stage import story
from tests.simulation.tails import set_top
from tests.simulation.workload import BOARD, PLAYERS


def while_due(look):
    async def tell(stage):
        await set_top(stage.run, BOARD, 2)
        await stage.view.until(lambda: stage.view.ladders[stage.ladder].end < END)
        stage.cluster.crash(*COORDINATORS)
        await set_top(stage.run, BOARD, len(PLAYERS))
        await stage.cluster.routers_caught_up()
        await look(stage)
        await set_top(stage.run, BOARD, 0)
        stage.cluster.start(*COORDINATORS)
        await stage.view.until(lambda: not stage.view.tiered)
        await asyncio.sleep(1)

    findings = simulate(0, story(tell)).findings
    assert not findings, "\n".join(findings.values())


def test_a_cut_off_is_exact_only_if_the_bands_gave_it():
    async def look(stage):
        for reach, exact in ("10%", True), ("75%", False):
            board = {"name": BOARD, "tiers": [tier("gold", reach)]}
            await stage.callers.call(
                "UpdateBoard", admin.UpdateBoardRequest(board=board, update_mask={"paths": ["tiers"]})
            )
            await stage.cluster.routers_caught_up()
            reply = await stage.callers.call("ListTiers", api.ListTiersRequest(ladder={"board": BOARD}))
            assert reply.tiers[0].last_rank and reply.exact == exact

    while_due(look)


def test_no_write_waits_for_the_refill():
    async def look(stage):
        for player in PLAYERS * 2:
            began_s = stage.world.loop.now
            assert await stage.callers.submit(BOARD, player, stage.gain(points=-1))
            assert stage.world.loop.now - began_s < 0.5

    while_due(look)
