"""`make chaos`: faults on real processes. Two thirds of the time is on Cassandra, and the rest on SQLite.

With three replicas, all of it is on three Cassandra nodes, with erasures and one-way partitions.
"""

import argparse
import contextlib
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from tests.chaos.linked import LinkedCluster, RingCluster
from tests.chaos.run import run
from tests.harness.cassandra import Cassandra
from tests.harness.cassandra_ring import Ring

# Idle threads of these pools spin.
_FEW_THREADS = {"concurrent_reads": 2, "concurrent_writes": 2, "native_transport_max_threads": 16}

parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
parser.add_argument("--seconds", type=int, help="of faults: 260, or 800 at most with --alone; the rest comes on top")
parser.add_argument("--faults", type=int, default=0, help="goes on past its seconds until it has done so many")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the faults, not their timing")
parser.add_argument("--replicas", type=int, choices=(1, 3), default=1, help="and so many Cassandra nodes")
parser.add_argument("--lease", type=int, default=2, help="in seconds; that of a deployment is 5")
parser.add_argument("--only", default="", metavar="PATTERN", help="the kinds of fault that match this expression")
parser.add_argument("--alone", action="store_true", help="each kind once, alone, and a table of what it did to calls")
options = parser.parse_args()
options.seconds = options.seconds or (800 if options.alone else 260)


def clusters():
    """Each with its name and its share of the run."""
    if options.replicas == 3:
        with Ring(folder, **_FEW_THREADS) as ring:
            yield "three Cassandra nodes", RingCluster(folder / "cluster", ring, options.lease), 1
        return
    cassandra = Cassandra(folder)
    try:
        cassandra.start()
        yield "Cassandra", LinkedCluster(folder / "Cassandra", cassandra, options.lease), 2 / 3
    finally:
        cassandra.kill()
    yield "SQLite", LinkedCluster(folder / "SQLite", None, options.lease), 1 / 3


folder = Path(tempfile.mkdtemp(prefix="rankband-chaos-"))
print(f"Seed {options.seed}. After a failure, logs and data stay in {folder}.", flush=True)
faults, calls = Counter(), 0
with contextlib.closing(clusters()) as each:
    for number, (name, cluster, share) in enumerate(each):
        print(f"On {name}:", flush=True)
        seconds, seed = round(options.seconds * share), 2 * options.seed + number
        with cluster:
            done, history = run(cluster, seconds, seed, options.faults * share, options.only, options.alone)
        print(history, flush=True)
        faults.update(fault.kind for fault in done)
        calls += len(history.calls)
shutil.rmtree(folder)
print(f"Clean: {faults.total():,} faults of {len(faults)} kinds, and {calls:,} calls, with seed {options.seed}.")
