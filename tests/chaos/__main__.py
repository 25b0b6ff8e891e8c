"""`make chaos`: faults on real processes. Two thirds of the time is on Cassandra, and the rest on SQLite."""

import argparse
import contextlib
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from tests.chaos.linked import LinkedCluster
from tests.chaos.run import run
from tests.harness.cassandra import Cassandra

parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
parser.add_argument("--seconds", type=int, default=260, help="of faults; starting and checking come on top")
parser.add_argument("--faults", type=int, default=0, help="goes on past its seconds until it has done so many")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the faults, not their timing")
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="rankband-chaos-"))
print(f"Seed {options.seed}. After a failure, logs and data stay in {folder}.", flush=True)
faults, calls = Counter(), 0
with contextlib.ExitStack() as held:
    cassandra = Cassandra(folder)
    held.callback(cassandra.kill)
    cassandra.start()
    for number, (name, store, share) in enumerate([("Cassandra", cassandra, 2 / 3), ("SQLite", None, 1 / 3)]):
        print(f"On {name}:", flush=True)
        with LinkedCluster(folder / name, store) as cluster:
            done, history = run(
                cluster, round(options.seconds * share), 2 * options.seed + number, options.faults * share
            )
        cassandra.kill()
        print(history, flush=True)
        faults.update(fault.kind for fault in done)
        calls += len(history.calls)
shutil.rmtree(folder)
print(f"Clean: {faults.total():,} faults of {len(faults)} kinds, and {calls:,} calls, with seed {options.seed}.")
