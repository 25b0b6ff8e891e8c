"""Stories in which one part of the cluster is out, and the rest goes on."""

import asyncio

from rankband_core.model.keys import END
from rankband_core.peers.messages import Deliver
from tests.simulation.moves import finish_move
from tests.simulation.stage import story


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
