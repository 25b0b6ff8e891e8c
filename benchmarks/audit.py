"""History on a short journal and on one ten times as long; and void and erasure for a player with a long past."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.figures import Figure, Options, interleaved
from rankband import Client, submission
from tests.harness.up import Up, wait_for

_HISTORY = "A player's last 50 changes, journal × 10"
_BATCH = 100
_READS = 20
_CHANGES = 2_000
_PERIODS = 1_000
_DAY_US = 86_400 * 10**6


def run(options: Options) -> Iterator[Figure]:
    if options.wants(_HISTORY):
        yield _history(options)
    if options.wants("void, erase"):
        yield from _long_past()


@contextmanager
def _service() -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as folder, Up(Path(folder)) as up, Client(up.address, token="") as client:
        client.create_board("bench", operator="add")
        yield client


def _timed_ms(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def _history(options: Options) -> Figure:
    def fill(client: Client, batches: int) -> None:
        """The player's changes are spread evenly over the whole journal."""
        for batch in range(batches):
            others = [f"p{batch * _BATCH + number}" for number in range(_BATCH)]
            players = [*others, "ann"] if batch % (batches // 50) == 0 else others
            client.submit_many(submission("bench", player, 1) for player in players)

    def read_ms(client: Client) -> float:
        def read() -> None:
            assert len(list(islice(client.history("ann"), 50))) == 50

        return sum(_timed_ms(read) for _ in range(_READS)) / _READS

    batches = max(options.players // (10 * _BATCH), 50)
    with _service() as short, _service() as long:
        fill(short, batches)
        fill(long, 10 * batches)
        times = interleaved(options.rounds, {"short": partial(read_ms, short), "long": partial(read_ms, long)})
    return Figure(_HISTORY, times["long"], "ms", f"{batches * _BATCH:,} changes", times["short"], at_most=1.25)


def _long_past() -> Iterator[Figure]:
    with _service() as client:
        for number in range(_CHANGES):
            client.submit("bench", "ann", 1, event_id=str(number))
        yield Figure(
            f"Void the first of {_CHANGES:,} events", _timed_ms(lambda: client.void("bench", "ann", "0")), "ms"
        )
        yield Figure(f"Erase a player with {_CHANGES:,} changes", _timed_ms(lambda: client.erase("ann")), "ms")

        client.create_board("days", windows="daily", grace=timedelta(days=2 * _PERIODS))
        days = range(_DAY_US * (time.time_ns() // 1000 // _DAY_US - _PERIODS - 2), time.time_ns() // 1000, _DAY_US)
        client.submit_many(submission("days", player, 1, at=at) for at in days[:_PERIODS] for player in ("bob", "cy"))
        client.update_board("days", grace=timedelta(0))
        wait_for(lambda: sum(bool(period.revision) for period in client.periods("days")) == _PERIODS, 600)
        yield Figure(f"Erase a player in {_PERIODS:,} closed periods", _timed_ms(lambda: client.erase("bob")), "ms")
