"""The calls between roles. Each names the type of its reply, and may be delayed, lost or repeated on its way.

Those of `supervision` and `joining` follow the same rules.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, Generic, TypeVar

from msgspec import Struct

from rankband_core.clock import Reading
from rankband_core.errors import Reason
from rankband_core.model.formats import Held
from rankband_core.model.writes import Effect, Effects, Write, WriteBatch

R = TypeVar("R")


class Call(Struct, Generic[R], tag=True, array_like=True):
    pass


class Envelope(Struct):
    cluster: str
    revision: int  # of the sender's map: the receiver catches up to it before it acts
    incarnation: str  # the receiver that is meant
    call: Call[Any]


# Router to home.


class Ruling(Struct, tag=True):
    """A score was held, approved or rejected, or its player is hidden."""

    effects: list[Effect] = []  # on the ladders that it fed, seen or unseen
    hidden: bool = False
    held: Held | None = None
    duplicate: bool = False
    missed: list[str] = []  # periods that an approval could not reach
    entrant: bytes = b""  # on a board that limits entry: the player's part in the period, afterwards


class Duplicate(Struct, tag=True):
    effects: list[Effect]  # the records as they are, unchanged
    ruling: Ruling | None = None
    entrant: bytes = b""


class Declined(Struct, tag=True):
    reason: Reason
    message: str
    final: bool = False  # the home has journaled this refusal of a source's item


# None: the slot is not served here, and nothing was done.
Outcome = list[Effect] | Duplicate | Ruling | Declined | None
NO_BOARD = Declined(Reason.BOARD_NOT_FOUND, "board: it has just been deleted")
ID_REUSED = Declined(
    Reason.EVENT_ID_REUSED, "event_id: the player has had it on this board with another score, segment or text"
)


class Outcomes(Struct, array_like=True):
    """Those of a batch. A write's is its effects, unless `others` has its index."""

    effects: Effects
    others: dict[int, Outcome]

    @classmethod
    def of(cls, each: Sequence[Outcome]) -> "Outcomes":
        return cls(Effects([0] * len(each)), dict(enumerate(each)))

    @classmethod
    def merged(cls, parts: Sequence[tuple[Sequence[int], "Outcomes"]]) -> "Outcomes":
        """From parts of a batch, each with the rising indexes of its writes."""
        if len(parts) == 1:
            return parts[0][1]
        indexes = list(chain.from_iterable([own for own, _ in parts]))
        effects = Effects.joined([part.effects for _, part in parts])
        others = {own[n]: outcome for own, part in parts for n, outcome in part.others.items()}
        return cls(effects.some(sorted(range(len(indexes)), key=indexes.__getitem__)), others)

    def __len__(self) -> int:
        return len(self.effects.counts)

    def __iter__(self) -> Iterator[Outcome]:
        return map(self.others.get, count(), self.effects)

    def split(self, sizes: Sequence[int]) -> Iterator["Outcomes"]:
        """Into parts of these sizes, for as far as it goes."""
        whole, start, at = self.effects, 0, 0
        for size in sizes:
            if start >= len(self) and size:
                return
            counts = whole.counts[start : start + size]
            own, rows = slice(at, at := at + sum(counts)), range(start, start + size) if self.others else ()
            others = {n - start: self.others[n] for n in rows if n in self.others}
            yield Outcomes(Effects(counts, whole.tables[own], whole.befores[own], whole.afters[own]), others)
            start += size

    def some(self, indexes: Sequence[int]) -> "Outcomes":
        others = {n: self.others[index] for n, index in enumerate(indexes) if index in self.others}
        return Outcomes(self.effects.some(indexes), others)

    def undone(self) -> list[int]:
        """The writes that found no home."""
        return sorted([n for n, outcome in self.others.items() if outcome is None])


class Submit(Call[Outcomes]):
    """Answered once the keys are confirmed. The one call that a transport must never repeat.

    The reply covers the writes that fit in one journal entry, at least the first. Nothing is done about the rest.
    """

    writes: WriteBatch


class Found(Struct, array_like=True):
    values: list[bytes | None]  # b"": the player has none; None: ask again, by a newer map
    stale: bool  # the node's lease may have lapsed


class Lookup(Call[Found]):
    asks: list[tuple[str, bytes]]  # table and player


class Profile(Struct, array_like=True):
    records: dict[str, bytes]  # by ladder
    stale: bool
    revision: int  # of a map that has their boards
    name: bytes = b""


class LookupProfile(Call[Profile]):
    player: bytes


class Scanned(Struct, array_like=True):
    rows: list[tuple[int, bytes, bytes]]  # the table's index, a player and their value, in that order
    more: bool
    moving: list[int] = []  # the slots that are left out, as they are changing homes


class Scan(Call[Scanned]):
    """Lists tables of few players. Refused if one of these slots is neither served there nor moving."""

    slots: list[int]
    tables: list[str]
    start: bytes  # the least player of the first table
    count: int
    player: bytes = b""  # this one alone
    containing: bytes = b""  # only values with these bytes in them


class Counted(Struct, array_like=True):
    count: int
    moving: list[int]  # as in `Scanned`


class CountHeld(Call[Counted]):
    """The scores in quarantine that are for a period. Refused as `Scan` is."""

    slots: list[int]
    period: str
    hidden: bool  # with the records of hidden players


class CountEntrants(Call[Counted]):
    """The players who have entered a period. Refused as `Scan` is."""

    slots: list[int]
    period: str


class Dumped(Struct, array_like=True):
    players: list[bytes]
    records: list[bytes]
    names: list[bytes]
    slots: int  # how many of those asked for it finishes
    resume: tuple[int, int]  # if it ends within the next one: that slot's epoch, and a row


class Dump(Call[Dumped]):
    """The records of a ladder in some slots, as many as fit in a reply and come before any that is not served."""

    ladder: str
    slots: list[int]
    resume: tuple[int, int]
    names: bool


class Holdings(Struct):
    head: bytes
    values: dict[str, bytes]  # by table
    erased: bytes  # the time of the player's last erasure, if any


class Inspect(Call[Holdings]):
    """All that a home holds on a player."""

    player: bytes


class Amended(Struct):
    """What an admin's change to one player did."""

    outcome: list[Effect] | Duplicate | Ruling
    revisions: dict[str, int] = {}  # by closed period: the revision that has it
    others: dict[str, bytes] = {}  # by ladder: records that a correction left alone


class Amend(Call[Amended]):
    """An approval, a correction or an unhiding, which may reach closed periods. Answered once that is published."""

    write: Write


class Unhide(Call[list[Amended]]):
    """Of different players, who share journal entries and revisions. Refused unless the node serves them all."""

    writes: list[Write]


class Voided(Struct):
    effects: list[Effect]
    repeated: bool  # it had been voided before
    closed: list[str]  # periods that keep it
    revisions: dict[str, int] = {}


class Void(Call[Voided]):
    write: Write
    dry_run: bool


class Note(Call[None]):
    """Adds a write with no effects to a player's history."""

    write: Write


class Erase(Call[bool]):
    """Begins an erasure, or joins the one under way. False if it is not finished within a few seconds."""

    write: Write


# Home to band, and band to band.


class Part(Struct, array_like=True, gc=False):
    """Key changes for one band, each list sorted."""

    ladder: str
    start: bytes
    present: list[bytes]
    absent: list[bytes]


class Receipt(Struct, array_like=True):
    refused: list[Part]
    full: bool  # the node's Redis is out of memory


class Deliver(Call[Receipt]):
    home: str
    number: int
    revision: int  # of the map that the parts were routed by
    parts: list[Part]


class Copy(Call[None]):
    """Keys of a range on its way to this node. It counts only while the ladder's entry is at `revision`."""

    ladder: str
    revision: int
    keys: list[bytes]


# Router or coordinator to band.


class BandQuery(Struct, array_like=True, gc=False):
    """Questions about a range of keys, all answered as of one instant."""

    ladder: str
    start: bytes
    end: bytes
    places: list[bytes] = []  # how many keys of the range are before each?
    scans: list[
        tuple[bytes, int]
    ] = []  # up to n keys from this one on; if n is negative, those before it, nearest first
    offsets: list[int] = []  # which key has this many of the range before it? (b"" past the end)
    checked: bool = True  # Redis is asked even for a count alone, so that a loss of its keys is noticed

    @property
    def only_counts(self) -> bool:
        """If so, a node can usually answer it without Redis."""
        return not (self.checked or self.places or self.scans or self.offsets)


class BandResult(Struct, array_like=True, gc=False):
    count: int
    places: list[int]
    scans: list[list[bytes]]
    offsets: list[bytes]


class BandResults(Struct, array_like=True):
    answers: list[BandResult | None]  # None: the node does not serve all of that range
    stale: bool


class QueryBands(Call[BandResults]):
    band_queries: list[BandQuery]


# Router or coordinator to home, about tiered ladders.


class CopyQuery(Struct, array_like=True, gc=False):
    """Questions about a home's sorted copy of a ladder. They mean what those of a `BandQuery` do."""

    ladder: str
    places: list[bytes] = []
    scans: list[tuple[bytes, int]] = []


class CopyResult(Struct, array_like=True, gc=False):
    count: int  # of the ladder's records, now
    age_s: float | None = None  # None: there is no copy yet, and so no answers
    changes: int = 0  # since it was made, and so the most that a place can be off
    places: list[int] = []
    scans: list[tuple[list[bytes], bytes]] = []  # the keys, and where to read on
    partial: bool = False  # it lacks a damaged slot's players
    size: int = 0  # of the copy
    right_size: int = 0  # that it would have with the keys of the right slots


class QueryCopies(Call[list[CopyResult]]):
    """Refused unless the node serves all of these slots, or may do without."""

    slots: list[int]
    queries: list[CopyQuery]
    partial: bool = False  # damaged slots may be left out, and moving ones need only be counted


class ExpectSlot(Call[None]):
    """From a home to the next, just before it lets go."""

    slot: int
    epoch: int  # that the next home will have
    sizes: dict[str, int]  # by table


# Any process to a node or the leader.


class AskTime(Call[Reading]):
    own: Reading


# Router to coordinator.


class Forward(Call[bytes]):
    """A call of the public CoordinatorService, as its method's name and its serialized request."""

    method: str
    request: bytes


class TellReach(Call[None]):
    """Which incarnations answered a router just now."""

    router: str  # an id of its process
    answered: dict[str, bool]


class Samples(Struct, array_like=True):
    """A ladder's histogram as it travels: see `histograms`."""

    ladder: str
    total: int
    prefixes: bytes
    partial: bool = False  # it lacks the ladder's tail


class News(Struct):
    serial: int  # what to ask from next
    samples: list[Samples]
    ages_s: dict[str, float]  # since each histogram up to that serial was last known to be right


class AskHistograms(Call[News]):
    """Waits a moment if there is nothing new. Serials count within one coordinator's process."""

    after: int
