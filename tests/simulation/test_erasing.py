"""Erasures that meet a crash, or a write whose outcome nobody knows."""

import asyncio
from itertools import count

import pytest

from tests.simulation.cluster import EVERYONE
from tests.simulation.erasure_stories import (
    append_on_one_replica,
    erase,
    play_a_day,
)
from tests.simulation.run import simulate
from tests.simulation.stage import story
from tests.simulation.workload import LEAVER


@pytest.mark.parametrize("seen_first", [False, True])
@pytest.mark.parametrize("seen_later", [False, True])
def test_an_append_that_one_replica_has_is_erased(seen_first, seen_later):
    assert simulate(0, append_on_one_replica(seen_first, seen_later)).findings == {}


async def lose_the_home(stage, home):
    await stage.replace(home)


async def lose_all_but_the_store(stage, home):
    await stage.cluster.restore()


@pytest.mark.parametrize("crash", [lose_the_home, lose_all_but_the_store])
def test_an_erasure_survives_a_crash_at_any_step(crash):
    async def tell(stage):
        await play_a_day(stage)
        await asyncio.sleep(1)
        reached, erasing = stage.request_of(home := stage.home_of(LEAVER), step), stage.run.start(erase(stage))
        await asyncio.wait([reached, erasing], return_when=asyncio.FIRST_COMPLETED)
        if reached.done():
            await crash(stage, home)

    for step in count(1):
        result = simulate(0, story(tell))
        assert result.findings == {}, step
        if result.counts["crash"] == len(EVERYONE):  # only those of the last restore
            break
    assert step > 20
