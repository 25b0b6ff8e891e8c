"""What game servers do: writes of every kind with their retries, and reads of every kind."""

import asyncio
from dataclasses import replace
from functools import partial
from itertools import count, islice

from rankband.v1 import types_pb2 as pb
from rankband_core.limits import SCORE_MAX, SCORE_MIN
from rankband_core.model.keys import slot_of
from tests.simulation.model import SEGMENTS, Attempt
from tests.simulation.sizes import SLOTS
from tests.simulation.world import GRACE_S, SKEW_MAX_US, START_US

BOARD = "wins"


def _players(pattern, how_many):
    return list(islice((name for n in count() if slot_of((name := pattern.format(n)).encode()) < SLOTS), how_many))


PLAYERS = _players("p{}", 12)
[LEAVER] = _players("leaver-{}", 1)  # who is erased
EVERYBODY = [*PLAYERS, LEAVER]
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

    async def create(self, name, operator=None, daily=False, segmented=False, exclusive=False):
        random = self._random
        columns = [
            pb.Column(order=random.choice([pb.ORDER_DESC, pb.ORDER_ASC])) for _ in range(random.choice([1, 1, 2]))
        ]
        ties = random.choice([pb.TIES_FIRST, pb.TIES_SHARED, pb.TIES_RANDOM])
        board = pb.Board(name=name, operator=operator or random.choice(_OPERATORS), columns=columns, ties=ties)
        if daily:
            board.MergeFrom(pb.Board(windows=[pb.WINDOW_ALL, pb.WINDOW_DAILY], grace_s=GRACE_S))
        if segmented:
            board.MergeFrom(pb.Board(segments=SEGMENTS, exclusive_dimensions=["region"] * exclusive))
        await self._callers.insist(partial(self._callers.create, board))

    def write(self, board, identity=None, action="submit", huge=False):
        random, rules = self._random, self._callers.history.rules[board]
        score = tuple(random.choice(SCORES) for _ in rules.signs)
        if huge:
            score = (random.choice([SCORE_MAX - 3, SCORE_MIN + 1, 2**53 + 1]), *score[1:])
        time = None if self._world.chance(0.6) else START_US + random.randrange(7) * 10**6
        return Attempt(action, score, time, identity, random.choice(["", *rules.segments, *rules.segments]))

    def _run(self, board, players):
        writes = [(board, one, replace(self.write(board, self.new_id()), time=None, segment="")) for one in players]
        return partial(self._callers.submit_all, writes)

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
            elif kind < 0.65:
                # Scores that travel as runs, with one player twice: in one run, in two at once, or in a hasty retry.
                # Any more, and the orders that the checker must try become too many.
                twice, one, other = random.sample(PLAYERS, 3)
                send, rival = self._run(board, [twice, one]), self._run(board, [other, twice])
                sends = random.choice([[self._run(board, [twice, one, twice])], [send, rival], [send, send]])
                await asyncio.gather(*map(callers.insist, sends))
                continue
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

    async def leaver(self, stay_s):
        """A player who is erased, while events of theirs from before that still arrive."""
        callers, random, loop = self._callers, self._random, self._world.loop

        def writes(dated):
            """One for each board, and none dated ahead of any clock."""
            latest_us = START_US + int(min(loop.now, leaves_at) * 10**6) - SKEW_MAX_US
            for board in callers.history.rules:
                write = self.write(board, self.new_id())
                time = min(write.time or START_US, latest_us) if write.time or dated else None
                yield board, LEAVER, replace(write, time=time)

        async def send(dated, after_s=0):
            await asyncio.sleep(after_s)
            await callers.insist(partial(callers.submit_all, [*writes(dated)]))

        leaves_at = loop.now + stay_s
        await send(dated=True)
        await callers.insist(self._run(BOARD, [LEAVER, *random.sample(PLAYERS, 2)]))
        while loop.now < leaves_at:
            await send(dated=False, after_s=min(random.uniform(0, 4), leaves_at - loop.now))
        await asyncio.gather(callers.erase(LEAVER), send(dated=True, after_s=random.expovariate(20)))
        await asyncio.gather(callers.hear_of(LEAVER), send(dated=True))

    async def reader(self, pause_s):
        async for board in self._turns(pause_s):
            await self.read(board)

    async def read(self, board):
        callers, random = self._callers, self._random
        kind, how = random.random(), {"exact": self._world.chance(0.3)}
        how["ladder"] = random.choice(callers.history.rules[board].ladders)
        if kind < 0.35:
            await callers.ranks(board, random.sample(EVERYBODY, 3), **how)
        elif kind < 0.45:
            await callers.friends(board, random.sample(EVERYBODY, 5), **how)
        elif kind < 0.6:
            await callers.around(board, random.choice(EVERYBODY), random.randrange(4), random.randrange(4), **how)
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
