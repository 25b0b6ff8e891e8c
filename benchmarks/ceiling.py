"""The highest rate at which p99 stays under 100 ms for writes and 50 ms for reads."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.figures import Figure, Options, listed
from benchmarks.replay import Run
from benchmarks.systems import System
from benchmarks.work import Work

_P99_MAX_MS = {"write": 100, "read": 50}
_FIRST_RATE, _GOAL = 5_000, 100_000
_RATE_MIN = 500
_PRECISION = 1.1
# Updates in a call, and the reads a second that go with a rate of updates.
_MIXES = {
    "matches of 20 and a read for 5 updates": (20, lambda rate: rate // 5),
    "batches of 200 and 1,000 reads a second": (200, lambda _: 1000),
}


def ceilings(options: Options, work: Work, system: System) -> Iterator[Figure]:
    def attempt(size: int, reads: Callable[[int], int], rate: int) -> Run | None:
        """Two tries, or one stall of the machine would send the search the wrong way for good."""
        for _ in range(2):
            run = work.paced(system, rate, reads(rate), size)
            worst = max(run.p99_ms[label] / most for label, most in _P99_MAX_MS.items())
            if worst < 1:
                return run
            if worst > 5:
                break
        return None

    for mix, (size, reads) in _MIXES.items():
        if options.wants(name := f"Highest rate within the latencies, {mix}"):
            rate, run = highest(partial(attempt, size, reads))
            note = listed({f"{label} p99 ms": run.p99_ms[label] for label in _P99_MAX_MS}) if run else "no rate held"
            yield Figure(name, rate, "/s", "the goal", _GOAL, note=note)


def highest(attempt: Callable[[int], Run | None]) -> tuple[int, Run | None]:
    """Doubles the rate until it fails, and then halves the gap."""
    held, best, failed, rate = 0, None, 0, _FIRST_RATE
    while rate >= _RATE_MIN and not 0 < failed <= held * _PRECISION:
        if run := attempt(rate):
            held, best = rate, run
        else:
            failed = rate
        rate = (held + failed) // 2 if failed else 2 * held
    return held, best
