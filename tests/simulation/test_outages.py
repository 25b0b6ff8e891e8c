"""A fault costs its own share, and mends itself. Times are the simulation's, so they are the same in every run."""

import asyncio

import pytest

from tests.simulation.cluster import LEASE_S
from tests.simulation.outage_stories import beside_the_holder
from tests.simulation.run import simulate
from tests.simulation.stage import story


def play(tell):
    findings = simulate(0, story(tell)).findings
    assert not findings, "\n".join(findings.values())


@pytest.mark.parametrize("fault", ["crash", "pause"])
def test_writes_that_need_nothing_of_a_silent_node_go_on(fault):
    async def tell(stage):
        write_elsewhere, loop, took_s = await beside_the_holder(stage), stage.world.loop, []
        stage.cluster.crash(stage.holder) if fault == "crash" else stage.cluster.pause(stage.holder, 2 * LEASE_S)
        for _ in range(10):
            waiting = stage.try_write()
            await asyncio.sleep(0.05)
            began_s = loop.now
            assert await write_elsewhere()
            took_s.append(loop.now - began_s)
            assert not waiting.done()
        assert stage.holder in stage.view.incarnation_of
        assert max(took_s) < 0.2
        stage.cluster.start(stage.holder)

    play(tell)
