"""Stories in which one part of the cluster is out, and the rest goes on."""

import asyncio

from rankband_core.model.keys import END
from rankband_core.peers.messages import Deliver
from tests.simulation.cluster import LEASE_S
from tests.simulation.moves import finish_move
from tests.simulation.stage import story

FAILED_OVER_S = 6 * LEASE_S


async def beside_the_holder(stage):
    """Returns a write by `home`'s player to a second board, whose ladder is on `third`."""
    await stage.run.workload.create("laps")
    await stage.run.workload.fill("laps")
    ladder = next(name for name in stage.view.ladders if name != stage.ladder)
    if stage.view.ladders[ladder].bands[0].node != stage.third:
        await finish_move(stage.cluster, ladder, b"", END, stage.third)
    await asyncio.sleep(0.1)
    return lambda: stage.callers.submit("laps", stage.player, stage.run.workload.write("laps"))


@story
async def late_key_changes_again(stage):
    """A key is on its way to a node that gives its range away. Its removal could reach the next node first."""
    stage.delay(Deliver, 2.5)
    stage.try_write()
    await asyncio.sleep(0.3)
    await stage.move(stage.third)
    await stage.write()


@story
async def home_dies_with_a_backlog(stage):
    """Later entries are confirmed, and journaled as such, while an earlier one's keys are not."""
    write_elsewhere = await beside_the_holder(stage)
    stage.world.cut("network", stage.holder, 1.5)
    stage.try_write()
    for _ in range(3):
        await asyncio.sleep(0.3)
        await write_elsewhere()
    await stage.replace(stage.home)


@story
async def outage_of_the_store(stage):
    """One node is a little slower to come back. No score is at stake, so the story is the judge."""
    before = stage.view.incarnations
    stage.world.cut("store", None, FAILED_OVER_S)
    stage.world.cut("store", stage.third, FAILED_OVER_S + 1)
    await stage.write()
    await asyncio.sleep(3 * LEASE_S)
    if stage.view.incarnations != before:
        stage.run.findings["moved in an outage"] = f"{before} became {stage.view.incarnations}"


def node_cut_off(seam):
    @story
    async def tell(stage):
        stage.world.cut(seam, stage.home, FAILED_OVER_S + 2)
        writing = stage.run.start(stage.write())
        await asyncio.sleep(FAILED_OVER_S)
        if not writing.done():
            stage.run.findings["not failed over"] = f"{stage.home} still has its slots"
        await asyncio.sleep(2)

    return tell
