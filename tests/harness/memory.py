"""The memory of a service's processes."""

import contextlib

import psutil


def resident_mb(up):
    """Of `rankband up` and all that it started."""
    total = psutil.Process(up.pid).memory_info().rss
    for child in up.descendants():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += child.memory_info().rss
    return total / 1e6
