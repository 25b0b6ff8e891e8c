"""Stories in which one part of the cluster is out, and the rest goes on."""

import asyncio
from dataclasses import replace
from functools import partial
from itertools import chain

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband_core.model.keys import END, slot_of
from rankband_core.peers.messages import Deliver
from tests.simulation.cluster import LEASE_S
from tests.simulation.moves import finish_move
from tests.simulation.stage import CURRENT, LAGGING, TAKEOVER_S, story
from tests.simulation.workload import PLAYERS
from tests.simulation.world import CLOSES_FROM_S, START_US

SCRUB_S = 12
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


def damage(stage, kind):
    """Truncates the snapshot of `player`'s slot, or the last entry of their home. Returns a function that mends it."""
    replicas = stage.cluster.replicas
    table = kind, slot_of(stage.player.encode()) if kind == "blocks" else stage.view.incarnation_of[stage.home].id
    key, value = replicas.rows(table)[-1]
    replicas.put(table, {key: [b"".join(value)[:-1]] if kind == "blocks" else value[:-1]}, next(replicas.stamps))
    return partial(replicas.put, table, {key: value}, next(replicas.stamps))


async def restart_with_damage(stage):
    mend = damage(stage, "blocks")
    for node in (stage.home, stage.third, stage.holder):
        stage.cluster.redis[node].hang_up()
    await asyncio.sleep(1)
    await stage.view.until(lambda: not stage.view.loading)
    return mend


@story
async def damaged_slot(stage):
    mend = await restart_with_damage(stage)
    for player in PLAYERS:
        if slot_of(player.encode()) != slot_of(stage.player.encode()):
            await stage.write(player)
    await stage.read()
    mend()


@story
async def slot_mended_after_the_grace(stage):
    """The slot is ready for the close before the coordinator has had the ladder loaded again."""
    await stage.run.workload.create("laps", daily=True)
    write = replace(stage.gain(), score=(1,) * len(stage.callers.history.rules["laps"].signs), time=START_US)
    for player in PLAYERS:
        await stage.callers.submit("laps", player, write)
    mend = await restart_with_damage(stage)
    await asyncio.sleep(CLOSES_FROM_S + 1 - stage.world.loop.now)
    view = stage.cluster.contexts[stage.view.leader.node].view
    swap_each = view.swap_each

    async def slow_to_reload(change, also=()):
        if any(getattr(entry, "loading", False) for entry in change.values()):
            await asyncio.sleep(TAKEOVER_S)
        return await swap_each(change, also)

    view.swap_each = slow_to_reload
    mend()


def scrubbed(kind):
    @story
    async def tell(stage):
        await stage.write()
        damage(stage, kind)
        await asyncio.sleep(SCRUB_S + 1)
        await stage.replace(stage.home)

    return tell


@story
async def segments_from_two_routers(stage):
    """Each router, and each home, sees room for its own. No score is at stake, so the story is the judge."""
    await stage.callers.call("CreateBoard", admin.CreateBoardRequest(board={"name": "clans", "segments_max": 2}))
    await asyncio.sleep(0.2)
    for node in (stage.home, stage.third):
        stage.world.cut("watch", node, 0.5)

    async def submit(router, node, source):
        player = stage.players_of(node)[0]
        items = [
            {"board": "clans", "player": player, "segments": [f"clan:{node}-{n}"], "position": n * bool(source)}
            for n in (1, 2)
        ]
        reply = await stage.cluster.call(
            router, "SubmitScores", api.SubmitScoresRequest(submissions=items, source=source)
        )
        return [result.error.message for result in reply.results]

    errors = await asyncio.gather(submit(LAGGING, stage.home, ""), submit(CURRENT, stage.third, "file"))
    refused = [error for error in chain(*errors) if "would pass the cap of 2 on clans" in error]
    if (len(refused), len(segments := stage.view.segments[stage.view.boards["clans"].id])) != (2, 2):
        stage.run.findings["over the cap"] = f"{list(segments)}: {errors}"
