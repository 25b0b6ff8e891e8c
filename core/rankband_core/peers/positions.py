"""What is asked of a ladder's keys, and what is answered, by its bands or its final standings."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from rankband_core.model.keys import END
from rankband_core.peers.band_queries import Gap

# A key, and how many keys to read from it on, or if negative before it.
Scan = tuple[bytes, int]
# The keys read, which stop at the edge of their band; and that edge, to read on from.
Run = tuple[Sequence[bytes], bytes]
# The best and the worst that a rank can be, and the age of what says so.
Estimate = tuple[int, int, float]


class PositionQuery(NamedTuple):
    ladder: str
    keys: Sequence[bytes]
    scans: Sequence[Scan] = ()


class Positions(Struct, gc=False):
    """The answer to an ask, with None for each part that has none."""

    before: Sequence[int | None]  # how many keys are before each
    runs: Sequence[Run | None]
    total: int = 0
    whole: bool = False  # every band was counted; if not, `total` lacks some that are below the keys
    gap: Gap | None = None  # why a part has no answer
    # For each key and each scan, if any of them is in a tail: the bounds of its rank, and the age of what it read.
    estimates: Sequence[Estimate | None] = ()
    ages_s: Sequence[float | None] = ()


def unanswered(ask: PositionQuery, gap: Gap) -> Positions:
    return Positions([None] * len(ask.keys), [None] * len(ask.scans), gap=gap)


def in_empty_ladder(ask: PositionQuery, whole: bool = True) -> Positions:
    return Positions([0] * len(ask.keys), [((), END if count > 0 else b"") for _, count in ask.scans], 0, whole)
