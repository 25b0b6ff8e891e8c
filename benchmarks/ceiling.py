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
_PRECISION, _STEP_DOWN = 1.1, 1.25
_BATCHES = "batches of 200 and 1,000 reads a second"
# Updates in a call, and the reads a second that go with a rate of updates.
_MIXES = {
    "matches of 20 and a read for 5 updates": (20, lambda rate: rate // 5),
    _BATCHES: (200, lambda _: 1000),
}


def ceilings(options: Options, work: Work, system: System) -> Iterator[Figure]:
    for mix in _MIXES:
        if options.wants(name := f"Highest rate within the latencies, {mix}"):
            rate, run = highest(partial(_attempt, work, system, mix))
            yield Figure(name, rate, "/s", "the goal", _GOAL, note=latencies(run))


def sustained(search: Work, hold: Work, system: System, during: Callable[[], object]) -> tuple[int, Run | None]:
    """The rate of batches that the search finds, lowered until it holds for a longer time."""
    rate, (size, reads) = int(highest(partial(_attempt, search, system, _BATCHES))[0] / _PRECISION), _MIXES[_BATCHES]
    while rate >= _RATE_MIN:
        if _excess(run := hold.paced(system, rate, reads(rate), size, during=during)) < 1:
            return rate, run
        rate = int(rate / _STEP_DOWN)
    return 0, None


def latencies(run: Run | None) -> str:
    return listed({f"{label} p99 ms": run.p99_ms[label] for label in _P99_MAX_MS}) if run else "no rate held"


def _excess(run: Run) -> float:
    return max(run.p99_ms[label] / most for label, most in _P99_MAX_MS.items())


def _attempt(work: Work, system: System, mix: str, rate: int) -> Run | None:
    """Two tries, or one stall of the machine would send the search the wrong way for good."""
    size, reads = _MIXES[mix]
    for _ in range(2):
        if (excess := _excess(run := work.paced(system, rate, reads(rate), size))) < 1:
            return run
        if excess > 5:
            break
    return None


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
