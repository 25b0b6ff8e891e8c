"""Calls at a steady pace, and what each kind of fault did to them.

The threads of `Traffic` wait for their answers, so they make few calls during an outage and would understate it.
"""

import contextlib
import itertools
import math
import re
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from time import monotonic
from typing import NamedTuple

from tests.harness.history import SUCCEEDED, UNKNOWN

SLOW_S = 1.0
# Shorter than most outages, so that calls do fail and do end unknown.
CALL_TIMEOUT_S = 1.5
NO_FAULT = "no fault"
# The table's rows, each with a pattern for its kinds of fault. A kind belongs to the first that matches.
ROWS = {
    "None": NO_FAULT,
    "A node is killed": "kill -9 a node",
    "A node freezes, or its host is lost": "SIGSTOP a node|host",
    "A Redis is full": "fill a Redis",
    "A Redis is killed, frozen or flushed": "Redis",
    "A router is killed or frozen": "a router$",
    "The leading coordinator is killed, frozen or cut off one way": "coordinator",
    "An etcd member is killed or frozen": "etcd member",
    "A Cassandra node is killed or frozen": "(-9|SIGSTOP) a Cassandra node",
    "A Cassandra node is cut off, wholly or partly": "Cassandra node",
    "A node's link is slow": "slow",
    "A node cannot reach etcd": "with etcd",
    "A node cannot reach Cassandra": "with Cassandra",
    "Nobody can reach a node": "with callers",
    "No router can reach a node": "every router",
    "One router cannot reach a node": "a router's",
    "One node cannot reach another": "a node's calls",
    "The whole store is frozen or full": "Cassandra|disk",
}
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


def report(rounds, samples, lease_s):
    """A Markdown table, with the worst of each row's faults.

    Shares are of the calls that began in a fault's first lease. Recovery is the time from its start to the start of the
    last call that failed or was slow, if calls were then well for a lease while the fault lasted.
    """
    by_row = defaultdict(list)
    for one in rounds:
        # Later calls had not all ended when it was decided to mend the fault.
        during = [sample for sample in samples if one.began <= sample.began < one.mended - CALL_TIMEOUT_S]
        first = [sample for sample in during if sample.began < one.began + lease_s]
        shares = [fmean(sample.bad for sample in first if sample.kind == call) for call in ("write", "read")]
        last = max((sample.began for sample in during if sample.bad), default=one.began)
        row = next(row for row, pattern in ROWS.items() if re.search(pattern, one.kind))
        by_row[row].append((*shares, last - one.began if last + lease_s <= one.mended else math.inf))
    lines = ["| Fault | Writes that failed or took over 1 s | Reads | Recovery |", "| --- | ---: | ---: | ---: |"]
    for row in filter(by_row.__contains__, ROWS):
        writes, reads, recovery_s = map(max, zip(*by_row[row], strict=True))
        recovery = f"{recovery_s:.1f} s" if recovery_s < math.inf else "when mended"
        lines.append(f"| {row} | {writes:.0%} | {reads:.0%} | {recovery} |")
    return "\n".join(lines)
