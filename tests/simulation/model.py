"""What callers did and saw, and the rules of scoring written plainly, on numbers rather than bytes."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from rankband.v1 import types_pb2 as pb
from rankband_core.limits import SCORE_MAX, SCORE_MIN
from tests.simulation.world import CLOSES_FROM_S, DAYS, MIDNIGHT_US

ALL_TIME = ""


class Record(NamedTuple):
    score: tuple
    reached: int
    latest: int
    metadata: str


@dataclass(eq=False)
class Attempt:
    """One sending of a write. A retry is another attempt with the same identity."""

    action: str  # submit, replace or delete
    score: tuple = ()
    time: int | None = None  # None: the router stamps it
    identity: object = None  # its event id, or its source and position
    label: str = ""  # its metadata, which no other attempt has
    began: float = 0
    ended: float = inf  # when it was answered with an outcome
    outcome: str = "unknown"  # or applied, duplicate, overflow or refused
    shown: tuple | None = None  # the score in the answer
    missed: tuple = ()  # the periods that the answer says were closed
    stamp: int | None = None  # as it reached a home


@dataclass(eq=False)
class Sighting:
    """A record, or the lack of one, in an answer that was marked exact."""

    period: str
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
    period: str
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
class History:
    rules: dict = field(default_factory=dict)  # by board
    events: dict = field(default_factory=dict)  # attempts and sightings, by board and player
    readings: list = field(default_factory=list)
    restored: list = field(default_factory=list)  # all that could be read before and after the last restore

    def add(self, board, player, event):
        self.events.setdefault((board, player), []).append(event)
        return event


class Rules:
    def __init__(self, definition):
        self.definition = definition
        self.signs = [1 if column.order == pb.ORDER_ASC else -1 for column in definition.columns]
        self.periods = (ALL_TIME, *DAYS) if pb.WINDOW_DAILY in definition.windows else (ALL_TIME,)
        self.lot = None  # gives a player's place in a random tie of a period

    def order(self, score):
        return tuple(sign * value for sign, value in zip(self.signs, score, strict=True))

    def key(self, period, player, record):
        tie = self.lot(period, player) if self.definition.ties == pb.TIES_RANDOM else record.reached
        return self.order(record.score), tie, player

    def place(self, key):
        return key[:1] if self.definition.ties == pb.TIES_SHARED else key

    def feeds(self, write):
        """Each choice of the periods that a write may have changed. Only the first day can have closed."""
        periods = self.periods
        if write.action != "delete":
            day = DAYS[(write.stamp if write.time is None else write.time) >= MIDNIGHT_US]
            periods = [period for period in periods if period in (ALL_TIME, day)]
        late = [period for period in periods if period != DAYS[0]]
        if write.outcome == "applied" and write.action != "delete":
            return [periods] if not write.missed else [late] if write.ended >= CLOSES_FROM_S else []
        return [periods, late] if len(late) < len(periods) and write.ended >= CLOSES_FROM_S else [periods]

    def after(self, old, write):
        """The record that a write leaves. Raises OverflowError."""
        if write.action == "delete":
            return None
        score, time = write.score, write.stamp if write.time is None else write.time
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
