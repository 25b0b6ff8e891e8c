"""What callers did and saw, and the rules of scoring written plainly, on numbers rather than bytes."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from rankband.v1 import types_pb2 as pb
from rankband_core.limits import SCORE_MAX, SCORE_MIN
from tests.simulation.world import CLOSES_FROM_S, DAYS, MIDNIGHT_US


class Ladder(NamedTuple):
    """One of a board's."""

    period: str = ""
    segment: str = ""


ALL_TIME = Ladder()
SEGMENTS = ("region:eu", "region:us")
# A player's state is a record for each ladder, and these two facts.
_MEMBERSHIP, ERASED = Ladder("~", "membership"), Ladder("~", "erased")


class Record(NamedTuple):
    score: tuple
    reached: int
    latest: int
    metadata: str


@dataclass(eq=False)
class Attempt:
    """One sending of a write. A retry is another attempt with the same identity."""

    action: str  # submit, replace, delete or erase
    score: tuple = ()
    time: int | None = None  # None: the router stamps it
    identity: object = None  # its event id, or its source and position
    segment: str = ""
    label: str = ""  # its metadata, which no other attempt has
    began: float = 0
    ended: float = inf  # when it was answered with an outcome
    outcome: str = "unknown"  # or applied, duplicate, overflow, erased or refused
    shown: tuple | None = None  # the score in the answer
    missed: tuple = ()  # the periods that the answer says were closed
    stamp: int | None = None  # as it reached a home

    @property
    def at(self):
        return self.stamp if self.time is None else self.time


@dataclass(eq=False)
class Sighting:
    """A record, or the lack of one, in an answer that was marked exact."""

    ladder: Ladder
    began: float
    ended: float
    seen: tuple | None  # score, time reached and metadata
    final: bool = False


class Placed(NamedTuple):
    player: str
    score: tuple
    rank: int


@dataclass
class Reading:
    """Ranks in one answer."""

    board: str
    ladder: Ladder
    began: float
    ended: float
    entries: list
    total: int
    exact: bool
    insisted: bool = False  # on an exact answer
    size: int = 0  # asked of a page; 0 for ranks that are not neighbours
    offset: int | None = None  # asked of a page by rank
    backward: bool = False  # its ranks were counted from its middle or its end
    after: Placed | None = None  # the end of the page whose token it followed


@dataclass
class Erasure:
    attempt: Attempt  # from its first sending to its answer
    heard: float = inf  # when every router had heard of it, and so emptied its cache of final standings


@dataclass
class History:
    rules: dict = field(default_factory=dict)  # by board
    events: dict = field(default_factory=dict)  # attempts and sightings, by board and player
    readings: list = field(default_factory=list)
    restored: list = field(default_factory=list)  # all that could be read before and after the last restore
    erasures: dict = field(default_factory=dict)  # by player
    remains: list = field(default_factory=list)  # where the ids of erased players were still found at the end
    ledger: object = None  # of a run with leagues and tournaments

    def add(self, board, player, event):
        self.events.setdefault((board, player), []).append(event)
        return event


class Rules:
    def __init__(self, definition):
        self.definition = definition
        self.signs = [1 if column.order == pb.ORDER_ASC else -1 for column in definition.columns]
        self._periods = ("", *DAYS) if pb.WINDOW_DAILY in definition.windows else ("",)
        self.segments = SEGMENTS if definition.segments else ()
        self.ladders = [Ladder(period, segment) for segment in ("", *self.segments) for period in self._periods]
        self.lot = None  # gives a player's place in a random tie of a ladder

    def order(self, score):
        return tuple(sign * value for sign, value in zip(self.signs, score, strict=True))

    def key(self, ladder, player, record):
        tie = self.lot(ladder, player) if self.definition.ties == pb.TIES_RANDOM else record.reached
        return self.order(record.score), tie, player

    def place(self, key):
        return key[:1] if self.definition.ties == pb.TIES_SHARED else key

    def outcomes(self, state, write):
        """Each state that a write may leave if it counts, with None for an overflow."""
        # Only the first day can have closed.
        for closed in ("no period", DAYS[0])[: 1 + (DAYS[0] in self._periods and write.ended >= CLOSES_FROM_S)]:
            if write.action in ("delete", "erase"):
                kept = {ladder: record for ladder, record in state.items() if ladder.period == closed}
                yield kept | {ERASED: True} if write.action == "erase" else kept
                continue
            for periods in self._feeds(write):
                try:
                    if closed not in periods:
                        yield self._fed(dict(state), write, periods, closed)
                except OverflowError:
                    yield None

    def _feeds(self, write):
        """Each choice of the periods that a write may have changed."""
        day = DAYS[write.at >= MIDNIGHT_US]
        periods = [period for period in self._periods if period in ("", day)]
        late = [period for period in periods if period != DAYS[0]]
        if write.outcome == "applied":
            return [periods] if not write.missed else [late] if write.ended >= CLOSES_FROM_S else []
        return [periods, late] if len(late) < len(periods) and write.ended >= CLOSES_FROM_S else [periods]

    def _fed(self, state, write, periods, closed):
        fed = [Ladder(period) for period in periods]
        if self.definition.exclusive_dimensions:
            fed += self._move(state, write, periods, closed)
        elif write.segment:
            fed += [Ladder(period, write.segment) for period in periods]
        for ladder in fed:
            state[ladder] = self._after(state.get(ladder), write)
        return state

    def _move(self, state, write, periods, closed):
        """Moves the player's records to the segment that they are in after a write. Gives those that it feeds."""
        named, (since, current, at_midnight) = write.segment, state.get(_MEMBERSHIP, (0, "", ""))
        if named and (write.time is None or (write.time, named) >= (since, current)):
            since = max(write.at, since)
            ended = (closed, DAYS[0]) if since >= MIDNIGHT_US else (closed,)
            for old in [ladder for ladder in state if current and ladder.segment == current]:
                if old.period not in ended:
                    state[Ladder(old.period, named)] = state.pop(old)
            at_midnight = at_midnight if since >= MIDNIGHT_US and current else named
            state[_MEMBERSHIP] = since, (current := named), at_midnight
        fed = [Ladder(period, current) for period in periods]
        if DAYS[0] in periods and since >= MIDNIGHT_US:
            own = [segment for segment in self.segments if Ladder(DAYS[0], segment) in state]
            fed[periods.index(DAYS[0])] = Ladder(DAYS[0], own[0] if own else named or at_midnight)
        return [ladder for ladder in fed if ladder.segment]

    def _after(self, old, write):
        """The record that a write leaves. Raises OverflowError."""
        score, time = write.score, write.at
        if old is None:
            return Record(score, time, time, write.label)
        if write.time is None:
            time = max(time, old.latest + 1)
        new = Record(score, time, max(time, old.latest), write.label)
        if write.action == "replace":
            return new._replace(reached=old.reached) if score == old.score else new
        if self.definition.operator == pb.OPERATOR_BEST:
            return new if (self.order(score), time) < (self.order(old.score), old.reached) else old
        if self.definition.operator == pb.OPERATOR_ADD:
            total = tuple(map(sum, zip(old.score, score, strict=True)))
            if not all(SCORE_MIN <= value <= SCORE_MAX for value in total):
                raise OverflowError
            return (old if time < old.reached or not any(score) else new)._replace(score=total)
        if score == old.score:
            return new._replace(
                reached=min(time, old.reached), metadata=write.label if time >= old.latest else old.metadata
            )
        return new if (time, self.order(old.score)) > (old.latest, self.order(score)) else old
