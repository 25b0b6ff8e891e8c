"""Where a story begins: one board of sums, every player on it, and its ladder whole on one node."""

import asyncio
from functools import partial, wraps
from itertools import count

from rankband_core.model.keys import END, slot_of
from tests.simulation.cluster import LEASE_S, NODES, ROUTERS
from tests.simulation.model import Attempt
from tests.simulation.moves import finish_move, move_slots
from tests.simulation.workload import BOARD, PLAYERS

TAKEOVER_S = LEASE_S + 1.5
LAGGING, CURRENT = ROUTERS


class Stage:
    """`holder` has the ladder, `home` has `player`, and `third` is the other node."""

    def __init__(self, run):
        self.run, self.world, self.callers, self.cluster = run, run.world, run.callers, run.cluster
        self.ladder = next(iter(self.view.ladders))
        self.holder = self.view.ladders[self.ladder].bands[0].node
        self.home, self.third = (node for node in NODES if node != self.holder)
        self.player = self.players_of(self.home)[0]

    @property
    def view(self):
        return self.cluster.view

    def home_of(self, player):
        return self.view.slots[slot_of(player.encode())].node

    def players_of(self, node):
        return [player for player in PLAYERS if self.home_of(player) == node]

    def request_of(self, name, number):
        """A future, done when a process has sent this many more requests to the store or the registry."""
        ask, sent, reached = self.world.ask, count(1), self.world.loop.create_future()

        def counting(seam, process, *rest):
            if process.name == name and next(sent) == number:
                reached.set_result(None)
            return ask(seam, process, *rest)

        self.world.ask = counting
        return reached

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

    def delay(self, kind, seconds, sender=None, times=1, to=None):
        left = iter(range(times))

        def extra_delay(name, address, call):
            meant = isinstance(call, kind) and sender in (None, name) and to in (None, address)
            return seconds if meant and next(left, None) is not None else 0

        self.cluster.network.extra_delay = extra_delay

    def hold_up(self, name, verb):
        """A process's calls of one verb of the store wait. Returns an event for the first, and one to let them go."""
        store, reached, let_go = self.cluster.contexts[name].store, asyncio.Event(), asyncio.Event()
        usual = getattr(store, verb)

        async def call(*arguments):
            reached.set()
            await let_go.wait()
            return await usual(*arguments)

        setattr(store, verb, call)
        return reached, let_go

    async def leave_one_slot(self):
        """`home` keeps only that of `player`."""
        kept = slot_of(self.player.encode())
        others = [n for n, it in enumerate(self.view.slots) if it.node == self.home and n != kept]
        await move_slots(self.cluster, others, self.holder)
        await asyncio.sleep(0.5)

    async def replace(self, node):
        """Crashes a node, and returns when it has a new incarnation and the others have its slots."""
        self.cluster.crash(node)
        await self.view.until(lambda: not self.players_of(node))
        self.cluster.start(node)

    async def leave_behind(self, node):
        """The node and one router do not hear that it has been replaced. Calls go to the other router."""
        self.world.cut("registry", node, 3 * TAKEOVER_S)
        self.world.cut("watch", LAGGING, 3 * TAKEOVER_S)
        self.callers.routers = [CURRENT]
        await asyncio.sleep(TAKEOVER_S)


def story(tell):
    @wraps(tell)
    async def staged(run):
        await tell(Stage(run))
        run.callers.routers = ROUTERS

    return staged
