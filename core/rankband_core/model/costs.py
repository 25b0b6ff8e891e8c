"""What writes cost, so that work can be cut into steps that hold up nobody else.

The unit is a ladder entry. One score feeds up to 85 ladders, and each keeps a copy of its metadata, so a count of
scores says little.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from rankband_core import limits
from rankband_core.model.writes import WriteBatch

# Some tens of milliseconds of work, and about one journal entry.
STEP_COST = 4_000
_PAUSE_S = 0.001


def costs_of(writes: WriteBatch) -> list[int]:
    costs = list(map([len(kind.ladders) or 1 for kind in writes.kinds].__getitem__, writes.which))
    if any(writes.metadata):
        entry_bytes = limits.METADATA_BYTES_AN_ENTRY
        costs = [cost * (1 + len(text) // entry_bytes) for cost, text in zip(costs, writes.metadata, strict=True)]
    return costs


def steps(costs: Iterable[int]) -> Iterator[slice]:
    """Cuts items with these costs into steps, in order. An item that costs more than a step is one by itself."""
    totals, start = list(accumulate(costs, initial=0)), 0
    while start < len(totals) - 1:
        stop = max(bisect_right(totals, totals[start] + STEP_COST) - 1, start + 1)
        yield slice(start, stop)
        start = stop


async def give_way() -> None:
    """Call between steps. A read takes a dozen turns of the loop, and with `sleep(0)` each would wait for a step."""
    await asyncio.sleep(_PAUSE_S)
