"""What game servers do: writes of every kind with their retries, and reads of every kind."""

import asyncio
from functools import partial
from itertools import count, islice

from rankband.v1 import types_pb2 as pb
from rankband_core.keys import slot_of
from rankband_core.limits import SCORE_MAX, SCORE_MIN
from tests.simulation.model import Attempt
from tests.simulation.sizes import SLOTS
from tests.simulation.world import GRACE_S, START_US

BOARD = "wins"
PLAYERS = list(islice((name for n in count() if slot_of((name := f"p{n}").encode()) < SLOTS), 12))
# A source leaves out those whose sums may overflow: once a later row has counted, a refused one reads as a duplicate.
_HUGE, _MODEST = PLAYERS[:3], PLAYERS[3:]
SCORES = range(-3, 12)
_OPERATORS = (pb.OPERATOR_ADD, pb.OPERATOR_BEST, pb.OPERATOR_SET)


class Workload:
    def __init__(self, callers):
        self.running = True
        self._callers = callers
        self._world = callers.world
        self._random = callers.world.random
        self._ids = count(1)

    async def create(self, name, operator=None, daily=False):
        random = self._random
        columns = [
            pb.Column(order=random.choice([pb.ORDER_DESC, pb.ORDER_ASC])) for _ in range(random.choice([1, 1, 2]))
        ]
        ties = random.choice([pb.TIES_FIRST, pb.TIES_SHARED, pb.TIES_RANDOM])
        board = pb.Board(name=name, operator=operator or random.choice(_OPERATORS), columns=columns, ties=ties)
        if daily:
            board.MergeFrom(pb.Board(windows=[pb.WINDOW_ALL, pb.WINDOW_DAILY], grace_s=GRACE_S))
        await self._callers.insist(partial(self._callers.create, board))

    def write(self, board, identity=None, action="submit", huge=False):
        random = self._random
        score = tuple(random.choice(SCORES) for _ in self._callers.history.rules[board].signs)
        if huge:
            score = (random.choice([SCORE_MAX - 3, SCORE_MIN + 1, 2**53 + 1]), *score[1:])
        time = None if self._world.chance(0.6) else START_US + random.randrange(7) * 10**6
        return Attempt(action, score, time, identity)

    def new_id(self):
        return f"event-{next(self._ids)}"

    async def fill(self, board):
        """Writes every player, and so every slot."""
        writes = [(board, player, self.write(board, self.new_id())) for player in PLAYERS]
        await self._callers.insist(partial(self._callers.submit_all, writes))

    async def writer(self, pause_s):
        callers, random = self._callers, self._random
        async for board in self._turns(pause_s):
            player, kind = random.choice(PLAYERS), random.random()
            if kind < 0.15:
                await callers.submit(board, player, self.write(board, huge=player in _HUGE))
                continue
            if kind < 0.3:
                send = partial(callers.delete, board, player, Attempt("delete", identity=self.new_id()))
            elif kind < 0.5:
                # A match: one id serves all of its players.
                event_id, action = self.new_id(), random.choice(["submit", "submit", "replace"])
                writes = [(board, one, self.write(board, event_id, action)) for one in random.sample(PLAYERS, 3)]
                send = partial(callers.submit_all, writes)
            else:
                send = partial(callers.submit, board, player, self.write(board, self.new_id()))
            await callers.insist(send)
            if self._world.chance(0.1):
                await send()  # as if the reply had been lost

    async def write_once(self):
        board = self._random.choice(list(self._callers.history.rules))
        writes = [(board, player, self.write(board, self.new_id())) for player in self._random.sample(PLAYERS, 2)]
        while not await self._callers.submit_all(writes):
            await asyncio.sleep(2)

    async def source(self, pause_s):
        """An ordered source, which now and then starts again from an earlier position."""
        sent = []
        async for board in self._turns(pause_s):
            rows = []
            for _ in range(3):
                rows.append((board, self._random.choice(_MODEST), self.write(board, ("file", next(self._ids)))))
            sent.append(rows)
            for batch in (rows, self._random.choice(sent))[: 1 + self._world.chance(0.3)]:
                await self._callers.insist(partial(self._callers.submit_all, batch, "file"))

    async def reader(self, pause_s):
        async for board in self._turns(pause_s):
            await self.read(board)

    async def read(self, board):
        callers, random = self._callers, self._random
        kind, how = random.random(), {"exact": self._world.chance(0.3)}
        how["period"] = random.choice(callers.history.rules[board].periods)
        if kind < 0.35:
            await callers.ranks(board, random.sample(PLAYERS, 3), **how)
        elif kind < 0.45:
            await callers.friends(board, random.sample(PLAYERS, 5), **how)
        elif kind < 0.6:
            await callers.around(board, random.choice(PLAYERS), random.randrange(4), random.randrange(4), **how)
        else:
            page = await callers.page(board, random.choice([3, 5, 20]), offset=random.choice([0, 0, 2, 7]), **how)
            if page and page.entries and page.next_page_token and self._world.chance(0.5):
                await callers.page(board, 4, after=page, **how)
            elif page and page.previous_page_token:
                await callers.page(board, 4, before=page, **how)

    async def _turns(self, pause_s):
        while self.running:
            yield self._random.choice(list(self._callers.history.rules))
            await asyncio.sleep(pause_s * 2 * self._random.random())
