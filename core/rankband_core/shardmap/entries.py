"""The shard map's keys and values. Values are JSON, so that an operator can read them with etcdctl."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rankband_core.model.formats import VERSION, BoardVersion
from rankband_core.model.keys import END

CLUSTER = "cluster"  # Cluster
ERASURE = "erasure"  # means nothing: written when a player has been cut out of the store, so that caches let go
LEADER = "leader"  # Incarnation, under the leading coordinator's lease
SLOTS_KEY = "slots"  # an Assignment for each slot
TICK = "tick"  # means nothing: written to move the revision on
BOARDS = "boards/"  # + name: BoardEntry
INGESTS = "ingests/"  # + a topic and its Kafka cluster's id: Ingest, which outlasts its ingesters
LADDERS = "ladders/"  # + ladder: Ladder
INCARNATIONS = "lives/"  # + node: Incarnation, under its lease, so a node has one incarnation at a time
NODES = "nodes/"  # + node: NodeEntry, which outlasts its incarnations
PERIODS = "periods/"  # + period: PeriodEntry, from when it stops taking writes

_STORED_NAMES = {"incarnation": "life", "next_home": "heir"}


class Cluster(Struct, frozen=True):
    id: str
    era: int  # rises with each restore, and is the high part of every epoch
    founded: bool = False  # the map holds all that the store knows, so it may be used
    paused: bool = False  # no balancing
    format: int = VERSION
    uncompacted: bool = False  # etcd's history is growing towards its quota


class Incarnation(Struct, frozen=True):
    id: str
    node: str
    address: str
    leaving: bool = False  # the process was told to stop, and waits to be emptied


class NodeEntry(Struct, frozen=True):
    draining: bool = False
    unfit: str = ""  # what it cannot reach, or be reached by; it is given no work meanwhile
    dismissed: str = ""  # an incarnation that is asked to end


class Assignment(Struct, frozen=True, omit_defaults=True, rename=_STORED_NAMES):
    """Which incarnation holds a slot."""

    epoch: int
    incarnation: str = ""
    node: str = ""
    next_home: str = ""  # an incarnation that the home is asked to let go to
    handed_over: bool = False  # its last home let go, rather than failed

    @property
    def by_plan(self) -> bool:
        """Whether a move, and not a failure, would be why the slot is not served."""
        return bool(self.next_home or self.handed_over)


class BoardEntry(Struct, frozen=True, omit_defaults=True):
    current: BoardVersion | None = None
    pending: BoardVersion | None = None  # won here, and takes effect once the store has it


class StandingsVersion(Struct, frozen=True, omit_defaults=True):
    """One whole copy of a period's final standings in the store, and the revisions that amend it."""

    id: str
    shelves: int
    ladders: int  # in the copy
    amendments: int = 0  # revisions after the copy's own
    last: str = ""  # the name of the latest one's last item: see `amendments`
    new_ladders: int = 0  # that those began


class PeriodEntry(Struct, frozen=True, omit_defaults=True):
    """A period that takes no more writes. It is "copied" once an edition has won here, and "closed" once the store
    knows that. An "expired" one has editions until the store knows, and has dropped them.
    """

    state: Literal["closing", "copied", "closed", "expired"]
    editions: tuple[StandingsVersion, ...] = ()  # one, but format 1 made another for each revision
    closed_us: int = 0
    draft: StandingsVersion | None = None  # the edition as of a closed period's next revision, while that is written
    drafted: bool = False  # it is whole, and takes effect once the store knows
    cloned: bool = False  # its first revision is a copy of another board's standings

    @property
    def revision(self) -> int:
        return sum(1 + edition.amendments for edition in self.editions)


class Ingest(Struct, frozen=True, omit_defaults=True):
    """A topic that feeds this cluster, as an ingester last saw it."""

    topic: str
    group: str = ""
    through_us: int = 0  # every record that the topic held at this time has been decided
    lag: int = 0  # offsets that are not yet committed
    reported_us: int = 0
    trouble: str = ""


class Band(Struct, frozen=True, omit_defaults=True, rename=_STORED_NAMES):
    """Ends where the next begins."""

    start: bytes
    incarnation: str
    node: str
    loading: bool = False


class Move(Struct, frozen=True, rename=_STORED_NAMES):
    """What is left to move of a range that lies within one band. That band's node carries it out, step by step."""

    start: bytes
    end: bytes
    incarnation: str
    node: str


class Pin(Struct, frozen=True):
    """An operator's cut. The keys from the pin before it up to this one belong on `node`."""

    cut: bytes
    node: str


class Ladder(Struct, frozen=True, omit_defaults=True, dict=True):
    """A ladder's bands, best first; the first starts at b"".

    The revision at which this entry last changed fences deliveries and copies, and is the generation of its loading
    bands: after any change they are cleared and filled again. A ladder with a loading band has no move.
    """

    bands: tuple[Band, ...]
    move: Move | None = None
    pins: tuple[Pin, ...] = ()
    lacking: tuple[int, ...] = ()  # damaged slots, without whose keys its bands went live
    # Where the last band ends, if the ladder is tiered. Every home keeps a sorted copy of such a ladder.
    tail: bytes | None = None

    @cached_property
    def starts(self) -> list[bytes]:
        return [band.start for band in self.bands]

    @cached_property
    def ends(self) -> list[bytes]:
        return [*self.starts[1:], self.end]

    @property
    def end(self) -> bytes:
        return END if self.tail is None else self.tail

    @cached_property
    def live(self) -> "Ladder":
        """As readers see it. A tiered ladder's last bands are part of its tail for as long as they are loading."""
        kept = len(self.bands)
        while self.tail is not None and kept > 1 and self.bands[kept - 1].loading:
            kept -= 1
        return replace(self, bands=self.bands[:kept], tail=self.starts[kept] if kept < len(self.bands) else self.tail)

    @property
    def loading(self) -> bool:
        return any(band.loading for band in self.bands)

    def spans(self) -> Iterator[tuple[Band, bytes]]:
        """Each band with its end."""
        return zip(self.bands, self.ends, strict=True)

    def index(self, key: bytes) -> int:
        """Which band a key falls in."""
        return bisect_right(self.starts, key) - 1

    def serves(self, incarnation: str, start: bytes, end: bytes) -> bool:
        """Whether an incarnation holds all of a range, loaded."""
        return end <= self.end and all(
            band.incarnation == incarnation and not band.loading
            for band, stop in self.spans()
            if band.start < end and start < stop
        )

    def outlives(self, alive: Container[str]) -> bool:
        """Whether it names an incarnation that has ended."""
        return any(band.incarnation not in alive for band in self.bands) or bool(
            self.move and self.move.incarnation not in alive
        )

    def rebanded(self, bands: Iterable[Band]) -> "Ladder":
        """With these bands, cut at each pin and joined wherever else neighbours are alike."""
        given = Ladder(tuple(bands))
        pinned = {pin.cut for pin in self.pins if pin.cut < self.end}
        joined: list[Band] = []
        for start in sorted({*given.starts, *pinned}):
            band = replace(given.bands[given.index(start)], start=start)
            if not joined or start in pinned or replace(joined[-1], start=start) != band:
                joined.append(band)
        return replace(self, bands=tuple(joined))

    def ending_at(self, end: bytes) -> "Ladder":
        """With its tail from here on. What that takes from the tail is to be loaded."""
        added = replace(self.bands[-1], start=self.end, loading=True)
        return replace(self, tail=end, move=None).rebanded(band for band in (*self.bands, added) if band.start < end)

    def given(self, start: bytes, end: bytes, incarnation: str, node: str) -> "Ladder":
        """With a range given to an incarnation."""
        before = [band for band in self.bands if band.start < start]
        after = [replace(band, start=max(band.start, end)) for band, stop in self.spans() if stop > end]
        return self.rebanded([*before, Band(start, incarnation, node), *after])
