"""Fills a board, and then sends it updates and asks it for ranks at set rates."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count
from math import inf

from rankband import AsyncClient, BatchError, RankbandError, submission
from rankband_cli.bench.results import Results, Tally

_FILL_BATCH, _FILL_IN_FLIGHT = 1_000, 4
# Bounds memory when batches are large.
_UPDATES_IN_FLIGHT_MAX = 100_000
_TICK_S = 0.02


@dataclass(frozen=True)
class Plan:
    players: int
    seconds: float
    batch: int
    in_flight: int
    # 0 sends none, and infinity sends as fast as replies come.
    updates_per_s: float
    reads_per_s: float


def _player(number: int) -> str:
    # The same in every run, since the service keeps a pointer into the journal for each id that it has ever seen.
    return f"rankband-bench-{number}"


class Load:
    def __init__(self, client: AsyncClient, board: str, plan: Plan) -> None:
        self._client = client
        self._board = board
        self._plan = plan
        self.results = Results()

    async def fill(self, advance: Callable[[int], None]) -> None:
        """With log-normal scores: most players are close together, and a few are far ahead."""
        starts = iter(range(0, self._plan.players, _FILL_BATCH))

        async def send() -> None:
            for start in starts:
                numbers = range(start, min(start + _FILL_BATCH, self._plan.players))
                await self._client.submit_many(
                    submission(self._board, _player(number), int(random.lognormvariate(9, 1.2))) for number in numbers
                )
                advance(len(numbers))

        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_FILL_IN_FLIGHT):
                    tasks.create_task(send())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def measure(self) -> None:
        """If it is cancelled, the results cover the time until then."""
        plan, results = self._plan, self.results
        began, cpu_s = time.monotonic(), time.process_time()
        writers = min(plan.in_flight, _UPDATES_IN_FLIGHT_MAX // plan.batch)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch_lag(began + plan.seconds))
                tasks.create_task(self._pace(self._write, results.writes, plan.batch, plan.updates_per_s, writers))
                tasks.create_task(self._pace(self._read, results.reads, 1, plan.reads_per_s, plan.in_flight))
        finally:
            results.seconds = time.monotonic() - began
            results.cpu_share = (time.process_time() - cpu_s) / results.seconds

    async def _pace(
        self, call: Callable[[], Awaitable[object]], tally: Tally, size: int, items_per_s: float, in_flight: int
    ) -> None:
        """A call is timed from when it was due, or a stall would hide the calls that it kept from being sent."""
        began, turns = time.monotonic(), count()
        end = began + self._plan.seconds

        async def send() -> None:
            while (now := time.monotonic()) < end:
                due = now if items_per_s == inf else began + next(turns) * size / items_per_s
                if due >= end:
                    return
                if due > now:
                    await asyncio.sleep(due - now)
                    due = min(due, time.monotonic())  # A timer may be a little early.
                try:
                    await call()
                except RankbandError as error:
                    reasons = [one.reason for one in error.errors.values()] if isinstance(error, BatchError) else []
                    tally.failures.update(reasons or {error.reason: size})
                    tally.items += size - (len(reasons) or size)
                else:
                    tally.record(size, time.monotonic() - due)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(in_flight if items_per_s else 0):
                tasks.create_task(send())

    async def _watch_lag(self, end: float) -> None:
        late_s, ticks = 0.0, 0
        while (now := time.monotonic()) < end:
            await asyncio.sleep(_TICK_S)
            late_s, ticks = late_s + max(time.monotonic() - now - _TICK_S, 0), ticks + 1
            self.results.lag_s = late_s / ticks

    def _anyone(self) -> str:
        return _player(int(random.random() * self._plan.players))

    def _write(self) -> Awaitable[object]:
        board, gains = self._board, random.choices(range(1, 2001), k=self._plan.batch)
        if len(gains) == 1:
            return self._client.submit(board, self._anyone(), gains[0])
        return self._client.submit_many(submission(board, self._anyone(), gain) for gain in gains)

    def _read(self) -> Awaitable[object]:
        return self._client.rank(self._board, self._anyone(), precision="exact")
