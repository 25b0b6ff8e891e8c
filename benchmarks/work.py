"""Each kind of work, timed on any system. Every function gives items a second unless its name says otherwise."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from benchmarks.crowd import Crowd, Update, player
from benchmarks.replay import Request, Run, replay
from benchmarks.systems import System
from rankband import Client
from rankband_core.limits import ITEMS_IN_FLIGHT_MAX

# Enough requests are made for these rates. A faster system only finishes early.
_CALLS_A_SECOND = 30_000
_ITEMS_A_SECOND = 110_000
_READS_FOR_EACH_WRITE = 19

# A request, and the updates that it makes.
Step = tuple[Request, list[Update]]


class Work:
    def __init__(self, crowd: Crowd, seconds: float) -> None:
        self.sent = 0  # calls, so far
        self._crowd = crowd
        self._seconds = seconds

    def updates(
        self, system: System, size: int, with_rank: bool, in_flight: int, hot: bool = False, **options: Any
    ) -> float:
        steps = (self.update(system, size, with_rank, hot) for _ in range(self.calls(size)))
        return size * self.run(system, steps, in_flight, **options).rate

    def idle_update_ms(self, system: System) -> float:
        return self.run(system, [self.update(system, 1, True) for _ in range(2000)], 1).p50_ms["write"]

    def reads(
        self, system: System, ask: Callable[[list[int]], Request], size: int, in_flight: int, times: int = 1
    ) -> float:
        """`times` makes that many more requests, for work that is so much faster."""
        steps = [(ask(self._crowd.anyone(size)), []) for _ in range(times * self.calls(size))]
        return size * self.run(system, steps, in_flight).rate

    def tops(self, system: System, size: int, in_flight: int) -> float:
        """One call in twenty is an update, which is not counted."""
        reads: list[Step] = [(system.top(size), [])] * _READS_FOR_EACH_WRITE
        turns = ([*reads, self.update(system, 1, False)] for _ in range(self.calls(1) // len(reads)))
        return self.run(system, list(chain.from_iterable(turns)), in_flight).rate * len(reads) / (len(reads) + 1)

    def paced(self, system: System, updates_a_second: int, reads_a_second: int, size: int = 20, **options: Any) -> Run:
        """Matches and single ranks at fixed rates. Each call is timed from when it was due."""
        writes_a_second = updates_a_second / size
        rate = writes_a_second + reads_a_second

        def steps() -> Iterator[Step]:
            owed = 0.0
            for number in self._crowd.anyone(int(rate * self._seconds)):
                owed += writes_a_second / rate
                yield self.update(system, size, False) if owed >= 1 else (system.ranks([number]), [])
                owed %= 1

        # Any more would be refused. A call that waits for its turn is timed all the same.
        return self.run(system, steps(), min(1024, ITEMS_IN_FLIGHT_MAX // size), rate, **options)

    def update(self, system: System, size: int, with_rank: bool, hot: bool = False) -> Step:
        updates = [(0 if hot else number, gain) for number, gain in self._crowd.updates(size)]
        return system.submit(updates, with_rank), updates

    def run(self, system: System, steps: Iterable[Step], in_flight: int, rate: float = 0, **options: Any) -> Run:
        made = []  # as arrays, since five minutes of updates would take gigabytes as tuples

        def requests() -> Iterator[Request]:
            for request, updates in steps:
                made.append(np.array(updates))
                yield request

        run = replay(system.port, requests(), in_flight, self._seconds, rate, system.access.authority, **options)
        self.sent += run.sent
        for updates in made[: run.sent]:
            system.count(updates.tolist())
        return run

    def calls(self, size: int) -> int:
        return int(self._seconds * min(_CALLS_A_SECOND, _ITEMS_A_SECOND / size))


def check_board(client: Client, board: str, scores: list[int]) -> None:
    """Raises unless the board holds exactly these scores, in order."""
    listed = [(entry.rank, entry.score, entry.player) for entry in client.entries(board)]
    right = [(rank, score) for rank, score, _ in listed] == list(enumerate(sorted(scores, reverse=True), 1))
    if not right or {name: score for _, score, name in listed} != {player(n): s for n, s in enumerate(scores)}:
        raise AssertionError(f"the board {board} differs from the updates that were sent")
