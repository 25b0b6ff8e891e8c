import subprocess
import sys

PROGRAM = """
import asyncio, gc, weakref
from rankband_cli.running import heap, process

class Cycle:
    pass

async def main(signals):
    cycle, freed = Cycle(), asyncio.Event()
    cycle.itself = cycle
    gc.collect()  # It is old now, as a long watch's objects are.
    weakref.finalize(cycle, freed.set)
    del cycle
    await freed.wait()
    print("freed")

heap._EVERY_S = 0.01
process.run_process(main, "test", "warning", "text")
"""


def test_a_quiet_process_frees_its_cycles():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=60) == "freed\n"
