import platform
import subprocess
import sys

import pytest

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


TRIMMED = """
import asyncio, psutil
from rankband_cli.running import heap, process

async def main(signals):
    blocks = [b"x" * (50_000 + n) for n in range(2_000)]
    used = psutil.Process().memory_info().rss
    kept = blocks[::100] + blocks[-1:]
    del blocks
    while psutil.Process().memory_info().rss > used - 50_000_000:
        await asyncio.sleep(0.01)
    print(len(kept))

heap._EVERY_S = 0.01
process.run_process(main, "test", "warning", "text")
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is asked to")
def test_a_process_gives_back_the_memory_between_blocks_that_it_still_uses():
    assert subprocess.check_output([sys.executable, "-c", TRIMMED], text=True, timeout=60) == "21\n"
