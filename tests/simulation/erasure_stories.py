"""Stories in which a player is erased who has a place in a day that closes."""

import asyncio
from dataclasses import replace
from functools import partial

from tests.simulation.model import Ladder
from tests.simulation.stage import TAKEOVER_S, story
from tests.simulation.workload import EVERYBODY, LEAVER
from tests.simulation.world import DAYS, START_US


async def play_a_day(stage):
    """Returns when the day begins to close."""
    await stage.run.workload.create("laps", daily=True)
    await _send(stage, EVERYBODY)
    await stage.view.until(lambda: stage.view.closing)


async def erase(stage):
    await stage.callers.erase(LEAVER)
    await stage.callers.hear_of(LEAVER)
    await _send(stage, [LEAVER])
    await _read_the_day(stage)


async def _send(stage, players):
    workload = stage.run.workload
    writes = [("laps", one, replace(workload.write("laps", workload.new_id()), time=START_US)) for one in players]
    await stage.callers.insist(partial(stage.callers.submit_all, writes))


async def _read_the_day(stage):
    await stage.callers.insist(partial(stage.callers.page, "laps", len(EVERYBODY), Ladder(DAYS[0])))


@story
async def erase_after_a_close(stage):
    await play_a_day(stage)
    await asyncio.sleep(1)
    await _read_the_day(stage)
    await erase(stage)


@story
async def erase_during_a_close(stage):
    await play_a_day(stage)
    _, store_standings = stage.hold_up(stage.view.leader.node, "shelve")
    stage.world.loop.outside(2, store_standings.set)
    await erase(stage)


@story
async def keys_arrive_after_their_incarnation(stage):
    redis = stage.cluster.redis[stage.holder]
    redis.stalled_until = stage.world.loop.now + stage.world.late(4)
    stage.try_write(LEAVER)
    await stage.view.until(lambda: stage.holder not in stage.view.incarnation_of)
    redis.stalled_until = 0  # for the next incarnation's connection
    await asyncio.sleep(4)
    await stage.callers.erase(LEAVER)


def append_on_one_replica(seen_by_the_next_home, seen_by_the_eraser):
    @story
    async def tell(stage):
        replicas, home = stage.cluster.replicas, stage.home_of(LEAVER)
        await stage.write(LEAVER)
        replicas.fate = lambda name, table: "partial" if (name, table[0]) == (home, "journal") else None
        stage.try_write(LEAVER)
        await asyncio.sleep(0.3)
        replicas.unsure_share = int(seen_by_the_next_home)
        await stage.replace(home)
        replicas.fate = lambda name, table: None
        await asyncio.sleep(0.5)
        replicas.unsure_share = int(seen_by_the_eraser)
        await stage.callers.erase(LEAVER)

    return tell


def append_arrives_after_the_erasure(first_of_its_incarnation):
    @story
    async def tell(stage):
        home = stage.home_of(LEAVER)
        if first_of_its_incarnation:
            await stage.cluster.restore()
            await asyncio.sleep(2 * TAKEOVER_S)
            home = stage.home_of(LEAVER)
        store = stage.cluster.contexts[home].store
        late = asyncio.get_running_loop().create_future()

        async def on_its_way(*arguments):
            late.set_result(arguments)
            await asyncio.Future()

        store.append = on_its_way
        stage.try_write(LEAVER)
        arguments = await late
        await stage.replace(home)
        await stage.callers.erase(LEAVER)
        await stage.cluster.contexts[home].store.append(*arguments)

    return tell
