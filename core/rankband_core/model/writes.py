"""Writes and their effects, singly and as the columns of a batch.

They travel between roles and are journaled as they are, so the rules of `formats` hold for their fields.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import reduce
from itertools import accumulate, chain, count, pairwise, repeat, starmap
from operator import iadd, itemgetter
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from rankband_core.errors import Reason


class Action(IntEnum):
    BEST = 1
    SET = 2
    ADD = 3
    REPLACE = 4
    DELETE = 5
    RENAME = 6  # the display name is in `metadata`, and there is no board
    ANNOTATE = 7  # replaces a record's metadata
    REFUSE = 8  # a source's item that failed its checks; the reason is in `metadata`, and there is no board
    # An admin's, each with its reason in `metadata`.
    CORRECT = 10  # replaces a record's score
    VOID = 11  # `event_id` is that of the event that it undoes
    DISQUALIFY = 12  # a note, with no effects: `ladders` names the closed period, and `position` its new revision
    ERASE = 13
    PUBLISH = 14  # the player's changes to closed periods are in their revisions
    HOLD = 20  # a submission that went to quarantine
    APPROVE = 21  # journaled as the submission itself, with the `held_id` in its evidence
    REJECT = 22
    HIDE = 23  # the reason is in `metadata`, and there is no board
    UNHIDE = 24
    # A merge's id is in `event_id`, its reason in `metadata`, and the other player's slot in `position`.
    MERGE_OUT = 25
    MERGE_IN = 26  # `score` has the values that came, by table
    MERGE_STEP = 27  # a home's own note, with no board
    CLONE = 28  # as MERGE_IN, from the board's origin
    # Each of these names its period by that period's ladder.
    JOIN = 30
    GRANT = 31  # more attempts, with a reason in `metadata`
    ADMIT = 32  # takes one of a period's places; the player is a keyed hash
    SEAT = 33  # gives a group to a player who was waiting for one
    PROMOTE = 34
    DEMOTE = 35


class Evidence(Struct, array_like=True, gc=False):
    """Comes with each write that a home's moderation must see: one that may be held, or a moderator's."""

    now_us: int  # by the router's clock
    sent_us: int | None = None  # when it arrived, or was published; None for a bulk load
    suspect: str = ""
    device: bytes = b""  # keyed hashes
    address: bytes = b""
    held_id: str = ""  # of the score that is approved or rejected
    reason: bytes = b""  # for that verdict, once it is journaled as the submission


class Terms(Struct, array_like=True, frozen=True, gc=False):
    """Comes with each write that has a condition, or that a board's limits on entry treat apart."""

    if_score: int | None = None
    if_absent: bool = False
    free: bool = False  # an admin's job, which uses no attempt
    attempts: int = 0  # that a grant adds
    admitted: bool | None = None  # whether a newcomer got a place; their home asks before it decides


NO_TERMS = Terms()


class Write(Struct, array_like=True, gc=False):
    """What a caller asked for, checked and packed by a router."""

    action: Action
    player: bytes
    board: str  # its id
    ladders: tuple[str, ...]  # for DELETE, none means every open one; otherwise, that all were shut
    score: bytes
    time: bytes
    stamped: bool  # the time is the router's, so the home may raise it
    event_id: bytes = b""
    metadata: bytes = b""
    source: str = ""
    position: int = 0
    caller: str = ""
    after: int = 0  # a position of the same source and slot that must be decided first
    origin: tuple[str, int] | None = None  # of a dead letter sent again: the source and position that were refused
    evidence: Evidence | None = None
    terms: Terms | None = None


def refusal(write: Write, reason: Reason) -> Write:
    """What stands in for a source's item that cannot count, so that its home settles its position."""
    return replace(write, action=Action.REFUSE, board="", ladders=(), event_id=b"", metadata=reason.encode())


# A table, and the player's value in it before and after.
Effect = tuple[str, bytes, bytes]


class Change(Struct, array_like=True, gc=False):
    """An accepted write."""

    write: Write
    effects: list[Effect]
    previous: bytes  # the latest earlier entry with a change of this player: see `names.pointer`
    mark: bytes  # if it has an event id: a hash of that, then a digest of its content
    amended: tuple[Effect, ...] = ()  # on closed ladders, which no slot holds: for history and voids only

    @property
    def all_effects(self) -> list[Effect]:
        return [*self.amended, *self.effects]


class WriteKind(Struct, array_like=True, frozen=True, gc=False):
    """The fields that the writes of a batch mostly share."""

    action: Action
    board: str
    ladders: tuple[str, ...]
    stamped: bool
    source: str
    caller: str


class WriteBatch(Struct, array_like=True, gc=False):
    """Writes as they travel and are journaled: their kinds, and a column for each other field of `Write`."""

    kinds: list[WriteKind] = []
    which: list[int] = []  # picks each write's kind
    players: list[bytes] = []
    scores: list[bytes] = []
    times: list[bytes] = []
    event_ids: list[bytes] = []
    metadata: list[bytes] = []
    # Each of these may be empty, if no write has the field.
    positions: list[int] = []
    afters: list[int] = []
    origins: list[tuple[str, int] | None] = []
    evidence: list[Evidence | None] = []
    terms: list[Terms | None] = []

    @classmethod
    def of(cls, writes: Sequence[Write]) -> "WriteBatch":
        if not writes:
            return cls()
        columns = map(list, zip(*map(astuple, writes), strict=True))
        action, players, board, ladders, scores, times, stamped, event_ids, metadata, source, *rest = columns
        positions, caller, *rare = rest
        kinds: dict[WriteKind, int] = {}
        each_kind = map(WriteKind, action, board, ladders, stamped, source, caller)
        which = [kinds.setdefault(kind, len(kinds)) for kind in each_kind]
        sparse = [column if any(column) else [] for column in (positions, *rare)]
        return cls(list(kinds), which, players, scores, times, event_ids, metadata, *sparse)

    @classmethod
    def joined(cls, batches: Sequence["WriteBatch"]) -> "WriteBatch":
        if len(batches) == 1:
            return batches[0]
        whole = cls()
        for batch in batches:
            whole.which += map(len(whole.kinds).__add__, batch.which)
            whole.kinds += batch.kinds
        for name in cls.__struct_fields__[2:]:
            if any(columns := [getattr(batch, name) for batch in batches]):
                absent = [0 if name in ("positions", "afters") else None]
                parts = [column or absent * len(batch) for column, batch in zip(columns, batches, strict=True)]
                setattr(whole, name, list(chain.from_iterable(parts)))
        return whole

    def __len__(self) -> int:
        return len(self.which)

    def __iter__(self) -> Iterator[Write]:
        dense = self.each_kind(), self.players, self.scores, self.times, self.event_ids, self.metadata
        sparse = self.positions or _ZEROS, self.afters or _ZEROS, self.origins or _NONES
        rare = self.evidence or _NONES, self.terms or _NONES
        return (
            Write(
                kind.action, player, kind.board, kind.ladders, score, time, kind.stamped, event_id, metadata,
                kind.source, position, kind.caller, after, origin, evidence, terms,
            )
            for kind, player, score, time, event_id, metadata, position, after, origin, evidence, terms
            in zip(*dense, *sparse, *rare, strict=False)
        )  # fmt: skip

    def each_kind(self) -> Iterator[WriteKind]:
        return map(self.kinds.__getitem__, self.which)

    def some(self, indexes: Sequence[int]) -> "WriteBatch":
        """The indexes rise. Nothing of the other writes is kept, not even a kind: erasure relies on that."""
        if len(indexes) == len(self):
            return self
        which, *columns = map(picker(indexes), astuple(self)[1:])
        if len(used := dict.fromkeys(which)) == len(self.kinds):
            return WriteBatch(self.kinds, which, *columns)
        renumbered = {old: new for new, old in enumerate(used)}
        return WriteBatch([self.kinds[old] for old in used], list(map(renumbered.__getitem__, which)), *columns)


_ZEROS, _NONES = repeat(0), repeat(None)


class Effects(Struct, array_like=True, gc=False):
    """Those of a batch's writes: how many each has, and a column for each part of an `Effect`."""

    counts: list[int] = []
    tables: list[str] = []
    befores: list[bytes] = []
    afters: list[bytes] = []

    @classmethod
    def of(cls, each: Sequence[list[Effect]]) -> "Effects":
        return cls(list(map(len, each)), *map(list, zip(*chain.from_iterable(each), strict=True)))

    @classmethod
    def joined(cls, parts: Sequence["Effects"]) -> "Effects":
        return cls(*[reduce(iadd, columns, []) for columns in zip(*map(astuple, parts), strict=True)])

    def __iter__(self) -> Iterator[list[Effect]]:
        effects = list(zip(self.tables, self.befores, self.afters, strict=True))
        return map(effects.__getitem__, starmap(slice, pairwise(self.starts())))

    def starts(self) -> list[int]:
        """Where each write's effects begin, and then where the last one's end."""
        return list(accumulate(self.counts, initial=0))

    def owners(self) -> Sequence[int]:
        """For each effect, the index of its write."""
        if self._one_each():
            return range(len(self.counts))
        return list(chain.from_iterable(map(repeat, count(), self.counts)))

    def some(self, indexes: Sequence[int]) -> "Effects":
        """In any order."""
        if indexes == range(len(self.counts)):
            return self
        places = indexes
        if not self._one_each():
            starts, rows = self.starts(), picker(indexes)
            if isinstance(indexes, range):
                places = range(starts[indexes.start], starts[indexes.stop])
            else:
                places = list(chain.from_iterable(map(range, rows(starts), rows(starts[1:]))))
        return Effects(picker(indexes)(self.counts), *map(picker(places), astuple(self)[1:]))

    def replaced(self, new: Mapping[int, list[Effect]]) -> "Effects":
        """With other effects for some writes, whose indexes rise."""
        if not new:
            return self
        starts, whole, done = self.starts(), Effects(self.counts.copy()), 0
        for n, effects in [*new.items(), (len(self.counts), [])]:
            if kept := done < starts[n] and slice(done, starts[n]):
                whole.tables += self.tables[kept]
                whole.befores += self.befores[kept]
                whole.afters += self.afters[kept]
            for table, before, after in effects:
                whole.tables.append(table)
                whole.befores.append(before)
                whole.afters.append(after)
            if n in new:
                whole.counts[n], done = len(effects), starts[n + 1]
        return whole

    def _one_each(self) -> bool:
        return len(self.tables) == len(self.counts) and all(self.counts)


class Changes(Struct, array_like=True, gc=False):
    """Accepted writes, with a column for each field of `Change`."""

    writes: WriteBatch = field(default_factory=WriteBatch)
    effects: Effects = field(default_factory=Effects)
    previous: list[bytes] = []
    marks: list[bytes] = []
    amended: list[tuple[Effect, ...]] = []  # empty if none has any

    @classmethod
    def of(cls, changes: Sequence[Change]) -> "Changes":
        if not changes:
            return cls()
        writes, effects, previous, marks, amended = map(list, zip(*map(astuple, changes), strict=True))
        return cls(WriteBatch.of(writes), Effects.of(effects), previous, marks, amended if any(amended) else [])

    def __len__(self) -> int:
        return len(self.writes)

    def __iter__(self) -> Iterator[Change]:
        return map(Change, self.writes, self.effects, self.previous, self.marks, self.amended or repeat(()))

    def some(self, indexes: Sequence[int]) -> "Changes":
        """The indexes rise."""
        if len(indexes) == len(self):
            return self
        return Changes(self.writes.some(indexes), self.effects.some(indexes), *map(picker(indexes), astuple(self)[2:]))


def picker(indexes: Sequence[int]) -> Callable[[list[Any]], list[Any]]:
    """Gives these rows of a column. An empty column stays empty."""
    if isinstance(indexes, range):
        return itemgetter(slice(indexes.start, indexes.stop))
    if len(indexes) < 2:  # `itemgetter` would not give a tuple.
        return lambda column: column and [column[n] for n in indexes]
    rows = itemgetter(*indexes)
    return lambda column: column and list(rows(column))
