"""Short stories, each aimed at one race that random faults seldom bring about.

Each begins with one board of sums, every player on it, and its ladder whole on one node.
"""

import asyncio
from dataclasses import replace
from functools import partial

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import coordinator_pb2 as coordinator
from rankband_core.calls import Copy, Deliver
from rankband_core.formats import BOARDS_SHELF, LADDERS_SHELF, PERIODS_SHELF
from rankband_core.keys import END, slot_of
from rankband_core.shardmap.entries import LEADER
from tests.simulation.cluster import LEASE_S, NODES, ROUTERS
from tests.simulation.model import Attempt
from tests.simulation.moves import finish_move, move_band, move_slots
from tests.simulation.workload import BOARD, PLAYERS
from tests.simulation.world import CLOSES_FROM_S, START_US

_TAKEOVER_S = LEASE_S + 1.5
_LAGGING, _CURRENT = ROUTERS


class Stage:
    """`holder` has the ladder, `home` has `player`, and `third` is the other node."""

    def __init__(self, run):
        self.run, self.world, self.callers, self.cluster = run, run.world, run.callers, run.cluster
        self.view = run.cluster.view
        self.ladder = next(iter(self.view.ladders))
        self.holder = self.view.ladders[self.ladder].bands[0].node
        self.home, self.third = (node for node in NODES if node != self.holder)
        self.player = self.players_of(self.home)[0]

    def players_of(self, node):
        return [player for player in PLAYERS if self.view.slots[slot_of(player.encode())].node == node]

    def gain(self, identity=None, points=20):
        return Attempt("submit", (points,) * len(self.callers.history.rules[BOARD].signs), None, identity)

    def try_write(self, player=None):
        return self.run.start(self.callers.submit(BOARD, player or self.player, self.gain()))

    async def write(self, player=None):
        write = self.gain(self.run.workload.new_id())
        await self.callers.insist(partial(self.callers.submit, BOARD, player or self.player, write))

    async def read(self):
        await self.callers.page(BOARD, len(PLAYERS))

    async def move(self, node, start=b"", end=END):
        await finish_move(self.cluster, self.ladder, start, end, node)

    async def take_slots_from(self, node):
        await move_slots(self.cluster, [n for n, it in enumerate(self.view.slots) if it.node == node], self.home)
        await asyncio.sleep(0.5)

    async def split(self, node):
        """Gives a node the better half."""
        await self.move(node, end=self.view.layout(self.ladder).cut_before_score(4))

    def delay(self, kind, seconds, sender=None, times=1):
        left = iter(range(times))
        self.cluster.network.extra_delay = lambda name, call: (
            seconds if isinstance(call, kind) and sender in (None, name) and next(left, None) is not None else 0
        )

    async def replace(self, node):
        """Crashes a node, and returns when it has a new life and the others have its slots."""
        self.cluster.crash(node)
        await self.view.until(lambda: not self.players_of(node))
        self.cluster.start(node)

    async def leave_behind(self, node):
        """The node and one router do not hear that it has been replaced. Calls go to the other router."""
        self.world.cut("registry", node, 3 * _TAKEOVER_S)
        self.world.cut("watch", _LAGGING, 3 * _TAKEOVER_S)
        self.callers.routers = [_CURRENT]
        await asyncio.sleep(_TAKEOVER_S)


def story(tell):
    async def staged(run):
        await tell(Stage(run))
        run.callers.routers = ROUTERS

    STORIES[tell.__name__] = staged
    return staged


STORIES = {}


@story
async def nothing_more(stage):
    pass


@story
async def write_to_the_replaced(stage):
    player = stage.players_of(stage.holder)[0]
    await stage.leave_behind(stage.holder)
    stage.callers.routers = [_LAGGING]
    await stage.try_write(player)


@story
async def read_the_replaced_home(stage):
    await stage.leave_behind(stage.home)
    await stage.write()
    stage.callers.routers = [_LAGGING]
    await stage.callers.ranks(BOARD, [stage.player])


@story
async def read_the_replaced_band(stage):
    await stage.leave_behind(stage.holder)
    await stage.write()
    stage.callers.routers = [_LAGGING]
    await stage.read()


@story
async def heirs_disagree(stage):
    """An append reached one replica. The first heir sees it, but loses its lease; the second does not see it."""
    replicas, players = stage.cluster.replicas, stage.players_of(stage.home)
    await move_slots(stage.cluster, [slot_of(player.encode()) for player in players[1:]], stage.holder)
    await asyncio.sleep(0.5)
    replicas.unsure_share, replicas.fate = 1, lambda name, table: {stage.home: "partial", stage.third: "lost"}.get(name)
    stage.try_write()
    await asyncio.sleep(0.3)
    stage.cluster.crash(stage.home)
    await asyncio.sleep(_TAKEOVER_S)
    replicas.unsure_share, replicas.fate = 0, lambda name, table: {stage.third: "lost"}.get(name)
    stage.world.cut("registry", stage.third, 4 * _TAKEOVER_S)
    stage.world.cut("watch", stage.holder, 3 * _TAKEOVER_S)
    await asyncio.sleep(0.1)
    stage.cluster.start(stage.home)
    await asyncio.sleep(2 * _TAKEOVER_S)
    replicas.fate = lambda name, table: None


@story
async def delivery_from_the_dead(stage):
    stage.delay(Deliver, 2 * _TAKEOVER_S)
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
    await stage.view.until(lambda: stage.third not in stage.view.life_of)
    stage.world.cut("network", stage.home, 0.1)  # so that the holder is the one to answer, and gets the band
    await stage.view.until(lambda: any(tenure.node != stage.third for tenure in stage.view.slots))
    stage.world.cut("watch", stage.holder, 2 * _TAKEOVER_S)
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
    """The heir settles the slot, and crashes too before it has delivered."""
    stage.world.cut("network", stage.holder, 3 * _TAKEOVER_S)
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
    for name in (stage.holder, _LAGGING):
        stage.world.cut("watch", name, 4)
    await asyncio.sleep(0.5)
    stage.callers.routers = [_CURRENT]
    await stage.callers.delete(BOARD, best.player, Attempt("delete"))
    stage.callers.routers = [_LAGGING]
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
async def retry_after_a_crash(stage):
    with_id = partial(stage.callers.submit, BOARD, stage.player, stage.gain("match"))
    in_order = partial(stage.callers.submit_all, [(BOARD, stage.player, stage.gain(("file", 1)))], "file")
    for send in (with_id, in_order):
        await stage.callers.insist(send)
    await stage.replace(stage.home)
    for send in (with_id, in_order):
        await stage.callers.insist(send)


@story
async def one_player_at_once(stage):
    await stage.callers.submit_all([(BOARD, stage.player, stage.gain()) for _ in range(3)])


@story
async def between_two_bands(stage):
    """A player's new key is in one band before the old one has left the other."""
    await stage.split(stage.third)
    entries = (await stage.callers.page(BOARD, len(PLAYERS))).entries
    stage.cluster.network.extra_delay = lambda _, call: int(isinstance(call, Deliver) and bool(call.parts[0].absent))
    for entry in (entries[0], entries[-1]):
        stage.run.start(stage.callers.submit(BOARD, entry.player, stage.gain(points=100 * (4 - entry.score))))
    await asyncio.sleep(0.3)
    await stage.callers.page(BOARD, 2 * len(PLAYERS))


async def _restore_what_one_replica_has(stage, shelf, begin, seen_first=True, wait_s=1):
    """A write failed. Of this restore and the last, one sees it and one does not."""
    replicas = stage.cluster.replicas
    replicas.unsure_share = int(seen_first)
    replicas.fate = lambda name, table: "partial" if str(table[1]).startswith(shelf) else None
    stage.run.start(begin)
    await asyncio.sleep(wait_s)
    replicas.fate = lambda name, table: None
    await stage.cluster.restore()
    await stage.run.workload.fill(BOARD)
    await asyncio.sleep(1)
    replicas.unsure_share = int(not seen_first)


@story
async def board_on_one_replica(stage):
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, stage.run.workload.create("laps"))


@story
async def deletion_on_one_replica(stage):
    await stage.callers.call("CreateBoard", admin.CreateBoardRequest(board={"name": "spare"}))
    deleting = stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name="spare"))
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, deleting)


@story
async def board_seen_only_later(stage):
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, stage.run.workload.create("laps"), seen_first=False)


@story
async def deletion_seen_only_later(stage):
    deleting = stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name=BOARD))
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, deleting, seen_first=False)


@story
async def close_on_one_replica(stage):
    await stage.run.workload.create("laps", daily=True)
    await _restore_what_one_replica_has(stage, PERIODS_SHELF, stage.run.workload.fill("laps"), wait_s=CLOSES_FROM_S + 2)
    await asyncio.sleep(3)


@story
async def deletion_that_is_swept_too_soon(stage):
    """The coordinator sees a deletion that no quorum has. The restore does not, and needs the board's standings."""
    await stage.run.workload.create("laps", daily=True)
    await stage.run.workload.fill("laps")
    await asyncio.sleep(CLOSES_FROM_S + 3)
    replicas = stage.cluster.replicas
    replicas.unsure_share, replicas.fate = 1, lambda name, table: "partial" if table[1] == BOARDS_SHELF else None
    stage.world.cut("watch", stage.view.leader.node, 8)
    await stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name="laps"))
    await asyncio.sleep(8)
    replicas.unsure_share, replicas.fate = 0, lambda name, table: None
    await stage.cluster.restore()


@story
async def ladder_on_one_replica(stage):
    await stage.run.workload.create("laps")
    await _restore_what_one_replica_has(stage, LADDERS_SHELF, stage.run.workload.fill("laps"))


@story
async def page_by_rank_of_a_new_ladder(stage):
    """A router has not heard of a ladder, and its first question to the registry gets no answer."""
    await stage.run.workload.create("laps")
    await asyncio.sleep(0.1)
    stage.world.cut("watch", _LAGGING, 1)
    stage.callers.routers = [_CURRENT]
    await stage.run.workload.fill("laps")
    stage.callers.routers = [_LAGGING]
    stage.world.cut("registry", _LAGGING, 0.01)
    await stage.callers.page("laps", 5, offset=2)


@story
async def reads_during_a_restore(stage):
    await stage.run.workload.create("laps")
    await stage.run.workload.fill("laps")
    await stage.cluster.restore()
    await stage.cluster.view.until(lambda: stage.cluster.view.boards)
    stage.cluster.pause(stage.cluster.view.leader.node, 1)
    await asyncio.sleep(0.3)
    for board in (BOARD, "laps"):
        await stage.callers.page(board, 5)


@story
async def heir_slow_to_recover(stage):
    stage.cluster.crash(stage.holder)
    stage.world.cut("store", stage.third, _TAKEOVER_S)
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


@story
async def stopped_as_a_life_ends(stage):
    """The loop fails a run in which any task outlives its process."""
    for steps in range(1, 12):
        await asyncio.sleep(_TAKEOVER_S)
        stage.cluster.redis[stage.home].hang_up()
        stage.cluster.processes[stage.home].after_steps(steps, partial(stage.cluster.crash, stage.home))
        await asyncio.sleep(1)
        stage.cluster.start(stage.home)


@story
async def verify_cut_short(stage):
    stage.world.cut("network", stage.home, 2)
    checking = stage.run.start(stage.callers.call("Verify", coordinator.VerifyRequest(request_id="1")))
    await asyncio.sleep(0.3)
    for router in ROUTERS:
        stage.world.cut("watch", router, 1)
    await stage.cluster.registry.swap({}, {LEADER: None})
    await checking
