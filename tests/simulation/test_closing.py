"""A crash after each request that the coordinator sends to the store or the registry while it closes a period."""

import asyncio
from dataclasses import replace

import pytest

from tests.simulation.run import simulate
from tests.simulation.stage import TAKEOVER_S, story
from tests.simulation.workload import PLAYERS
from tests.simulation.world import DAYS, START_US


async def lose_the_coordinator(stage, leader):
    stage.cluster.crash(leader)
    await asyncio.sleep(TAKEOVER_S)
    stage.cluster.start(leader)


async def lose_the_bands(stage, leader):
    [ladder] = [it for name, it in stage.view.ladders.items() if DAYS[0] in name] or [None]
    await stage.replace(ladder.bands[0].node if ladder else stage.holder)


async def lose_all_but_the_store(stage, leader):
    await stage.cluster.restore()


def crash_at(step, crash, states):
    @story
    async def tell(stage):
        await stage.run.workload.create("laps", daily=True)
        for points, player in enumerate(PLAYERS):
            score = (points,) * len(stage.callers.history.rules["laps"].signs)
            await stage.callers.submit("laps", player, replace(stage.gain(), score=score, time=START_US))
        await stage.view.until(lambda: stage.view.closing)
        await stage.request_of(leader := stage.view.leader.node, step)
        states.extend(entry.state for entry in stage.view.periods.values())
        await crash(stage, leader)

    return tell


@pytest.mark.parametrize("crash", [lose_the_coordinator, lose_the_bands, lose_all_but_the_store])
def test_closing_survives_a_crash_at_any_step(crash):
    states = []
    while "closed" not in states:
        step = len(states) + 1
        assert simulate(0, crash_at(step, crash, states)).findings == {}, step
    assert set(states) == {"closing", "copied", "closed"}
