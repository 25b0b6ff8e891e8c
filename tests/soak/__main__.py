"""`make soak`: under a steady load, memory must be flat and the store must stop growing."""

import argparse
import statistics
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from rankband import Client
from tests.harness.memory import resident_mb
from tests.harness.up import Up
from tests.soak.load import Load

_SAMPLES, _PRINTED_EVERY = 120, 6
# From the middle third of the run to its last. The first third fills the windows and the allocators.
_MEMORY_GROWTH_MAX, _STORE_GROWTH_MAX = 0.02, 0.05

parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
parser.add_argument("--seconds", type=int, default=1200, help="the retry window and the retention are a 20th of this")
parser.add_argument("--cluster", action="store_true", help="each role as a process of its own")
options = parser.parse_args()
kept = f"{max(options.seconds // 20, 1)}s"
flags = ["--retry-window", kept, "--journal-retention", kept, *["--cluster"] * options.cluster]

memory_mb, store_mb, stop = [], [], threading.Event()
with (
    tempfile.TemporaryDirectory(prefix="rankband-soak-") as folder,
    Up(Path(folder), *flags) as up,
    Client(up.address, token="") as client,
    ThreadPoolExecutor(1) as pool,
):
    load = Load(up, client)
    running = pool.submit(load.run, stop)
    print(f"Event ids and history are kept for {kept}.\nseconds     writes  memory, MB  store, MB", flush=True)
    try:
        for number in range(1, _SAMPLES + 1):
            if wait([running], options.seconds / _SAMPLES).done:
                break
            memory_mb.append(resident_mb(up))
            store_mb.append(sum(file.stat().st_size for file in up.data.glob("store.db*")) / 1e6)
            if not number % _PRINTED_EVERY:
                seconds = number * options.seconds // _SAMPLES
                print(f"{seconds:7} {load.writes:10,} {memory_mb[-1]:11.1f} {store_mb[-1]:10.1f}", flush=True)
    finally:
        stop.set()
    running.result()
    failed = [] if load.is_counted() else ["the scores differ from what was acknowledged"]
    if not load.splits:
        failed.append("no band was moved")
    if any(word in up.output() for word in ("WARNING", "Traceback")):
        failed.append(f"it logged trouble:\n{up.output()}")

for name, samples, growth_max in (("memory", memory_mb, _MEMORY_GROWTH_MAX), ("store", store_mb, _STORE_GROWTH_MAX)):
    middle, last = (statistics.median(samples[_SAMPLES * n // 3 : _SAMPLES * (n + 1) // 3]) for n in (1, 2))
    print(f"The {name} went from {middle:.1f} MB in the middle third to {last:.1f} MB in the last.")
    if last > middle * (1 + growth_max):
        failed.append(f"the {name} grew by more than {growth_max:.0%}")
sys.exit("\n".join(f"Failed: {failure}" for failure in failed) or print("Clean."))
