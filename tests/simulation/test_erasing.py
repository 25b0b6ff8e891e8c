"""Erasures that meet a crash, or a write whose outcome nobody knows."""

import asyncio
from itertools import count

import pytest

from rankband_core.model.keys import slot_of
from rankband_node.home.home import Home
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


def test_a_snapshot_that_another_call_is_writing_is_waited_for(monkeypatch):
    """An erasure cuts the journal and scrubs the store as soon as its call returns."""
    homes, run, ended = {}, Home.run, []
    monkeypatch.setattr(Home, "run", lambda home: run(homes.setdefault(home.incarnation.node, home)))

    async def tell(stage):
        monkeypatch.undo()
        home = homes[stage.home]
        home.snapshots.owed_bytes = -(10**9)
        await stage.write()
        reached, let_go = stage.hold_up(stage.home, "write_snapshot")
        slots, process = [home.slots[slot_of(stage.player.encode())]], stage.cluster.processes[stage.home]
        calls = [process.spawn(home.snapshots.write(slots)) for _ in range(2)]
        await reached.wait()
        await asyncio.sleep(0.5)
        ended.append([call.done() for call in calls])
        let_go.set()
        await asyncio.sleep(0.5)
        ended.append([call.done() for call in calls])

    assert simulate(0, story(tell)).findings == {}
    assert ended == [[False, False], [True, True]]
