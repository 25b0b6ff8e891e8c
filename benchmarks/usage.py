"""What processes use: CPU time and memory."""

import resource
import time
from collections import Counter

import psutil

from benchmarks.figures import listed
from tests.harness.up import Up


def cpu_s(*process_ids: int) -> float:
    return sum(sum(psutil.Process(process_id).cpu_times()[:2]) for process_id in process_ids)


def own_cpu_s() -> float:
    """Of this process, and of the commands that it has run."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cpu_by_part_s(up: Up) -> Counter[str]:
    """So far. The generator's counts once it has ended."""
    python, *redis = process_ids(up)
    loop_s = sum(sum(thread[1:]) for thread in psutil.Process(python).threads() if thread.id == python)
    parts = {"loop": loop_s, "other threads": cpu_s(python) - loop_s, "Redis": cpu_s(*redis)}
    return Counter(parts | {"generator": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])})


def process_ids(up: Up) -> list[int]:
    return [up.pid, *(child.pid for child in up.descendants())]


def bytes_a_player(up: Up, players: int) -> tuple[float, str]:
    """Resident, in every process together, and a note of who holds it."""
    python, *redis = (psutil.Process(process_id).memory_info().rss / players for process_id in process_ids(up))
    return python + sum(redis), listed({"Python": python, "Redis": sum(redis)})
