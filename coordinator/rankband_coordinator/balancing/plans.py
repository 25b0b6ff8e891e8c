"""What the balancer plans from, and what it plans. A plan is data: `--dry-run` prints it, and the runner does it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from rankband_core.model.names import board_of, ladder_parts
from rankband_core.shardmap.entries import Band, Ladder, Pin
from rankband_core.shardmap.view import ShardMap


class Piece(NamedTuple):
    """A range of a ladder on one node."""

    start: bytes
    end: bytes
    node: str
    keys: float
    ops_per_s: float


class LadderLayout(NamedTuple):
    """A ladder that is cut, or is large enough to be."""

    name: str
    bands: Sequence[Piece]
    pins: Sequence[Pin]
    # Where a range can be cut near given shares of its keys: each cut, with the share that is before it.
    cuts: Callable[[bytes, bytes, Sequence[float]], Sequence[tuple[bytes, float]]]


class Weight(NamedTuple):
    size: int
    ops_per_s: float


@dataclass
class ClusterSnapshot:
    """The cluster at one moment. What is loading, or on a node that does not answer, is left out."""

    takers: list[str]  # nodes that may be given work
    leavers: list[str]  # nodes to empty
    wholes: dict[str, dict[str, Weight]]  # by node: its small ladders that have one band and no pin
    shapes: list[LadderLayout]  # the other ladders
    slots: dict[str, dict[int, Weight]]  # by node
    room_keys: dict[str, float] = field(default_factory=dict)  # for nodes whose Redis has a limit
    unsettled: str = ""  # what was left out, if anything was


class Why(StrEnum):
    PIN = "as a split pinned them there"
    DRAIN = "to empty the node"
    TOP = "to keep the top ranks in one band"
    MERGE = "to merge bands"
    LEVEL = "to even out the nodes"


class MoveKeys(NamedTuple):
    ladder: str
    start: bytes
    end: bytes
    source: str
    node: str
    keys: int
    why: Why

    def describe(self, view: ShardMap) -> str:
        what = f"about {self.keys:,} keys of {title(view, self.ladder)}"
        return f"move {what} from {self.source} to {self.node}, {self.why}"

    def left(self, ladder: Ladder) -> Iterator[tuple[Band, bytes, bytes]]:
        """The parts of the range that are still elsewhere."""
        return elsewhere(ladder, self.start, self.end, self.node)


class MoveSlots(NamedTuple):
    slots: tuple[int, ...]
    source: str
    node: str
    why: Why

    def describe(self, view: ShardMap) -> str:
        return f"move {len(self.slots)} of the slots of {self.source} to {self.node}, {self.why}"


class Skip(NamedTuple):
    reason: str  # docs/operators/balancing.md lists them
    message: str
    ladder: str = ""

    def describe(self, view: ShardMap) -> str:
        return f"{title(view, self.ladder)}: {self.message}" if self.ladder else self.message


@dataclass
class Plan:
    keys: list[MoveKeys] = field(default_factory=list)
    slots: list[MoveSlots] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    partial: bool = False  # it was cut short, so plan again when it is done

    @property
    def steps(self) -> list[MoveKeys | MoveSlots]:
        return [*self.keys, *self.slots]


def elsewhere(ladder: Ladder, start: bytes, end: bytes, node: str) -> Iterator[tuple[Band, bytes, bytes]]:
    """Each band that has part of a range and is not on a node, with that part."""
    for band, stop in ladder.spans():
        if band.node != node and band.start < end and start < stop:
            yield band, max(band.start, start), min(stop, end)


def pin_over(pins: Sequence[Pin], key: bytes) -> Pin | None:
    """The pin that says where a key belongs, if any does."""
    return next((pin for pin in pins if key < pin.cut), None)


def title(view: ShardMap, ladder: str) -> str:
    board = view.boards_by_id.get(board_of(ladder))
    parts = ", ".join(filter(None, ladder_parts(ladder)[1:]))
    return (board.name if board else "a deleted board") + (f" ({parts})" if parts else "")
