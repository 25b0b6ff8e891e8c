"""Short stories, each aimed at the race that one fence is for, which random faults seldom bring about."""

import asyncio
from dataclasses import replace
from functools import partial

from rankband_core.model.keys import END, slot_of
from rankband_core.peers.messages import Copy, Deliver
from tests.simulation.model import SEGMENTS, Attempt
from tests.simulation.moves import move_band, move_slots
from tests.simulation.stage import CURRENT, LAGGING, TAKEOVER_S, story
from tests.simulation.workload import BOARD, PLAYERS
from tests.simulation.world import CLOSES_FROM_S, START_US


@story
async def every_slot_moves(stage):
    for node in (stage.holder, stage.home):
        await move_slots(stage.cluster, range(len(stage.view.slots)), node)
        await asyncio.sleep(0.5)


@story
async def write_to_the_replaced(stage):
    player = stage.players_of(stage.holder)[0]
    await stage.leave_behind(stage.holder)
    stage.callers.routers = [LAGGING]
    await stage.try_write(player)


@story
async def read_the_replaced_home(stage):
    await stage.leave_behind(stage.home)
    await stage.write()
    stage.callers.routers = [LAGGING]
    await stage.callers.ranks(BOARD, [stage.player])


@story
async def read_the_replaced_band(stage):
    await stage.leave_behind(stage.holder)
    await stage.write()
    stage.callers.routers = [LAGGING]
    await stage.read()


@story
async def next_homes_disagree(stage):
    """An append reached one replica. The first next home sees it, but loses its lease; the second does not see it."""
    replicas = stage.cluster.replicas
    await stage.leave_one_slot()
    replicas.unsure_share, replicas.fate = 1, lambda name, table: "partial" if name == stage.home else None
    _, rewrite = stage.hold_up(stage.third, "append")
    stage.try_write()
    await asyncio.sleep(0.3)
    stage.cluster.crash(stage.home)
    await asyncio.sleep(TAKEOVER_S)
    # The second's snapshot is late, or the first would find it and give up.
    replicas.fate = lambda name, table: "lost" if (name, table[0]) == (stage.home, "blocks") else None
    replicas.unsure_share = 0
    stage.world.cut("registry", stage.third, 4 * TAKEOVER_S)
    stage.world.cut("watch", stage.holder, 2 * TAKEOVER_S)
    await asyncio.sleep(0.1)
    stage.cluster.start(stage.home)
    await asyncio.sleep(1.5 * TAKEOVER_S)
    rewrite.set()
    await asyncio.sleep(0.3)
    replicas.fate = lambda name, table: None


@story
async def delivery_from_the_dead(stage):
    stage.delay(Deliver, 2 * TAKEOVER_S)
    stage.try_write()
    await asyncio.sleep(0.3)
    await stage.replace(stage.home)
    await stage.write()


@story
async def delivery_overtaken(stage):
    stage.delay(Deliver, 5)
    await stage.write()
    await stage.read()
    await stage.write()


@story
async def delivery_after_a_move(stage):
    stage.delay(Deliver, 2)
    stage.try_write()
    await asyncio.sleep(0.3)
    await stage.move(stage.third)


@story
async def refill_of_a_laggard(stage):
    await stage.split(stage.third)
    await stage.take_slots_from(stage.holder)
    stage.cluster.crash(stage.third)
    await stage.view.until(lambda: stage.third not in stage.view.incarnation_of)
    stage.world.cut("network", stage.home, 0.1)  # so that the holder is the one to answer, and gets the band
    await stage.view.until(lambda: any(assignment.node != stage.third for assignment in stage.view.slots))
    stage.world.cut("watch", stage.holder, 2 * TAKEOVER_S)
    stage.cluster.start(stage.third)


@story
async def flush(stage):
    stage.cluster.redis[stage.holder].flushall()
    await stage.read()


@story
async def undelivered(stage):
    stage.world.cut("network", stage.holder, 1)
    stage.try_write()
    await asyncio.sleep(0.3)
    await stage.replace(stage.home)


@story
async def undelivered_twice(stage):
    """The next home settles the slot, and crashes too before it has delivered."""
    stage.world.cut("network", stage.holder, 3 * TAKEOVER_S)
    stage.try_write()
    await asyncio.sleep(0.3)
    await stage.replace(stage.home)
    await asyncio.sleep(0.5)
    await stage.replace(stage.third)


@story
async def undelivered_and_let_go(stage):
    stage.world.cut("network", stage.holder, 2)
    stage.try_write()
    await asyncio.sleep(0.3)
    await move_slots(stage.cluster, [slot_of(stage.player.encode())], stage.third)
    await asyncio.sleep(0.5)
    await stage.replace(stage.home)


@story
async def writes_during_a_copy(stage):
    stage.delay(Copy, 1)
    moving = stage.run.start(stage.move(stage.third))
    await asyncio.sleep(0.3)
    await asyncio.gather(moving, *map(stage.write, PLAYERS))


@story
async def read_what_was_given_away(stage):
    """A node's swap wins, and neither it nor one router hears so."""
    await stage.take_slots_from(stage.holder)
    [best] = (await stage.callers.page(BOARD, 1)).entries
    stage.delay(Copy, 0.5)
    await move_band(stage.cluster, stage.ladder, b"", END, stage.third)
    await asyncio.sleep(0.2)
    for name in (stage.holder, LAGGING):
        stage.world.cut("watch", name, 4)
    await asyncio.sleep(0.5)
    stage.callers.routers = [CURRENT]
    await stage.callers.delete(BOARD, best.player, Attempt("delete"))
    stage.callers.routers = [LAGGING]
    await stage.read()


@story
async def copy_of_an_earlier_move(stage):
    stage.delay(Copy, 6)
    for _ in range(2):
        await stage.move(stage.third)
    await asyncio.gather(*map(stage.write, PLAYERS))


@story
async def there_and_back(stage):
    await stage.move(stage.third)
    await asyncio.gather(*map(stage.write, PLAYERS))
    await stage.move(stage.holder)


async def _lose_a_band_slowly(stage):
    """Returns while a band loads, with the keys of `home` on their way."""
    await stage.take_slots_from(stage.holder)
    stage.delay(Deliver, 2, stage.home)
    stage.cluster.redis[stage.holder].hang_up()
    await stage.view.until(lambda: stage.view.loading)
    await asyncio.sleep(0.8)


@story
async def slow_refill(stage):
    await _lose_a_band_slowly(stage)
    await stage.read()


@story
async def loss_during_a_refill(stage):
    await _lose_a_band_slowly(stage)
    for band in stage.view.ladders[stage.ladder].bands:
        stage.cluster.redis[band.node].hang_up()


@story
async def slots_leave_during_a_refill(stage):
    await stage.take_slots_from(stage.holder)
    stage.delay(Deliver, 0.5, stage.home, times=20)
    stage.cluster.redis[stage.holder].hang_up()
    await stage.view.until(lambda: stage.view.loading)
    await asyncio.sleep(0.1)
    players = stage.players_of(stage.home)
    await move_slots(stage.cluster, [slot_of(player.encode()) for player in players], stage.third)
    await asyncio.sleep(0.1)
    await asyncio.gather(*map(stage.write, players))


@story
async def retry_after_a_crash(stage):
    with_id = partial(stage.callers.submit, BOARD, stage.player, stage.gain("match"))
    in_order = partial(stage.callers.submit_all, [(BOARD, stage.player, stage.gain(("file", 1)))], "file")
    for send in (with_id, in_order):
        await stage.callers.insist(send)
    await stage.replace(stage.home)
    for send in (with_id, in_order, with_id, in_order):
        await stage.callers.insist(send)


@story
async def one_player_at_once(stage):
    """All of one kind, and then with a time for one."""
    for times in ((None, None, None), (START_US, None, None)):
        await stage.callers.submit_all([(BOARD, stage.player, replace(stage.gain(), time=time)) for time in times])


def calls_in_one_batch(*identities):
    @story
    async def tell(stage):
        reached, let_go = stage.hold_up(stage.home, "append")
        calls = [stage.try_write()]
        await reached.wait()
        for identity in identities:
            calls.append(stage.run.start(stage.callers.submit(BOARD, stage.player, stage.gain(identity))))
            await asyncio.sleep(0.1)
        let_go.set()
        await asyncio.gather(*calls)

    return tell


@story
async def count_a_band_that_is_growing(stage):
    """Keys that are on their way to a band are in its set already."""
    await stage.split(stage.third)
    last = (await stage.callers.page(BOARD, len(PLAYERS))).entries[-1].player
    start = stage.view.ladders[stage.ladder].bands[1].start
    for node in [stage.third, stage.holder] * 4:  # The race is short.
        moving = stage.run.start(stage.move(node, start=start))
        while not moving.done():
            await stage.callers.ranks(BOARD, [last])


@story
async def change_region(stage):
    await stage.run.workload.create("level", segmented=True, exclusive=True)
    for segment in SEGMENTS:
        write = replace(stage.run.workload.write("level"), time=None, segment=segment)
        await stage.callers.submit("level", stage.player, write)


@story
async def between_two_bands(stage):
    """A player's new key is in one band before the old one has left the other."""
    await stage.split(stage.third)
    entries = (await stage.callers.page(BOARD, len(PLAYERS))).entries
    stage.cluster.network.extra_delay = lambda _, __, call: isinstance(call, Deliver) and bool(call.parts[0].absent)
    for entry in (entries[0], entries[-1]):
        stage.run.start(stage.callers.submit(BOARD, entry.player, stage.gain(points=100 * (4 - entry.score))))
    await asyncio.sleep(0.3)
    await stage.callers.page(BOARD, 2 * len(PLAYERS))


@story
async def next_home_slow_to_recover(stage):
    stage.cluster.crash(stage.holder)
    stage.world.cut("store", stage.third, TAKEOVER_S)
    await stage.view.until(lambda: stage.view.loading)
    await asyncio.sleep(0.5)
    await stage.read()
    stage.cluster.start(stage.holder)


async def _write_as_the_grace_ends(stage, hold_up):
    await stage.run.workload.create("laps", daily=True)
    write = replace(stage.gain(), score=(1,) * len(stage.callers.history.rules["laps"].signs), time=START_US)
    await stage.callers.submit("laps", stage.players_of(stage.third)[0], write)
    await asyncio.sleep(CLOSES_FROM_S - 0.2 - stage.world.loop.now)
    hold_up()
    await stage.callers.submit("laps", stage.player, write)


@story
async def undelivered_at_the_close(stage):
    await _write_as_the_grace_ends(stage, lambda: stage.delay(Deliver, 2.5, times=3))


@story
async def unjournaled_at_the_close(stage):
    await _write_as_the_grace_ends(stage, lambda: stage.world.cut("store", stage.home, 1.5))
