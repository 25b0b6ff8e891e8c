"""Calls at a steady pace, and what each kind of fault did to them.

The threads of `Traffic` wait for their answers, so they make few calls during an outage and would understate it.
"""

import contextlib
import itertools
import statistics
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import NamedTuple

from tests.harness.history import SUCCEEDED, UNKNOWN

SLOW_S = 1.0
NO_FAULT, SEVERAL = "no fault", "several at once"
_PAUSE_S = 0.05
_THREADS = 64  # twice the calls that can be waiting for their timeout


class Sample(NamedTuple):
    kind: str  # "write" or "read"
    began: float
    bad: bool  # it failed, or took over `SLOW_S`


class Round(NamedTuple):
    kind: str
    began: float
    mended: float
    ended: float  # when the cluster was whole again, and calls and moves had gone on


@contextlib.contextmanager
def probing(traffic):
    """Yields a list that fills with samples. The calls are part of the traffic's history, and are checked with it."""
    stop, samples, unsure = threading.Event(), [], []

    def call(kind, began):
        if kind == "write":
            writes = traffic.new_writes(1)
            outcome = traffic.write(writes, first=True).outcome
            unsure.extend(write for write in writes if write.outcome == UNKNOWN)
        else:
            outcome = traffic.read().outcome
        samples.append(Sample(kind, began, outcome != SUCCEEDED or monotonic() - began > SLOW_S))

    def pace():
        kinds = itertools.cycle(["write", "read"])
        return [pool.submit(call, next(kinds), monotonic()) for _ in iter(lambda: stop.wait(_PAUSE_S), True)]

    def send_again():
        # A write of unknown outcome widens the bound on every later rank.
        while not stop.wait(_PAUSE_S):
            if writes := [unsure.pop() for _ in range(len(unsure))]:
                traffic.write(writes)
                unsure.extend(write for write in writes if write.outcome == UNKNOWN)

    with ThreadPoolExecutor(_THREADS) as pool:
        pacing, sending = pool.submit(pace), pool.submit(send_again)
        try:
            yield samples
        finally:
            stop.set()
            calls = pacing.result()
    for job in [sending, *calls]:
        job.result()


def report(rounds, samples):
    """A Markdown table. Shares are of the calls that began while the fault lasted.

    Recovery is the time from a fault's start to the start of the last call that failed or was slow. One that is longer
    than the fault means that calls recovered only once it was mended.
    """
    by_kind = defaultdict(list)
    for one in rounds:
        by_kind[one.kind].append(one)
    lines = [
        "| Fault | Times | Lasted | Writes failed or over 1 s | Reads | Recovery, median | Longest |",
        "| --- |" + " ---: |" * 6,
    ]
    for kind, some in sorted(by_kind.items(), key=lambda item: (item[0] != NO_FAULT, item[0] == SEVERAL, item[0])):
        during = [sample for one in some for sample in samples if one.began <= sample.began < one.mended]
        recoveries = [_recovery_s(one, samples) for one in some]
        cells = [kind, len(some), f"{statistics.median(one.mended - one.began for one in some):.0f} s"]
        cells += [_share([sample.bad for sample in during if sample.kind == call]) for call in ("write", "read")]
        cells += [f"{statistics.median(recoveries):.1f} s", f"{max(recoveries):.1f} s"]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def _recovery_s(one, samples):
    return max((it.began - one.began for it in samples if it.bad and one.began <= it.began < one.ended), default=0)


def _share(bad):
    return f"{sum(bad) / len(bad):.0%}" if bad else "no calls"
