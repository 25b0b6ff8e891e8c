"""What callers of a real cluster did and saw on one `add` board, and the checkers that judge it.

The simulation's checkers search for an order of a few players' writes, by stamps that only it can see. Here there is
nothing to search: a player's nth write adds 4**n to the second column, so every score spells out which writes it holds,
and one that counted twice shows as a digit over 1.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter
from typing import NamedTuple

SUCCEEDED, FAILED, UNKNOWN = "succeeded", "failed", "unknown"
WRITES_A_PLAYER = 30


@dataclass(eq=False)
class Write:
    """One event, however often it is sent."""

    player: str
    number: int
    gain: int
    began: float
    acknowledged: float = inf
    outcome: str = UNKNOWN
    shown: tuple | None = None  # the score that it made, unless it was acknowledged as a duplicate

    @property
    def mark(self):
        return 4**self.number


class Sighting(NamedTuple):
    """A score in an answer that was marked exact. `UNRANKED` for none."""

    player: str
    began: float
    ended: float
    score: tuple
    from_home: bool = True  # a page's entries are keys, which lag while a write is in flight


class Reading(NamedTuple):
    began: float
    ended: float
    rows: list  # (rank, player, score)
    exact: bool = True
    insisted: bool = False  # on an exact answer
    page: bool = False


class Call(NamedTuple):
    kind: str
    began: float
    outcome: str
    error: Exception | None = None


UNRANKED = (0, 0)


@dataclass
class History:
    crowd: dict  # the scores of players who never change, so that bands are large enough to take time to move
    writes: list = field(default_factory=list)
    sightings: list = field(default_factory=list)
    readings: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    moves: int = 0
    final: list = field(default_factory=list)  # every row of the board, once no write is in flight

    def by_player(self):
        writes, sightings = defaultdict(list), defaultdict(list)
        for write in self.writes:
            writes[write.player].append(write)
        for sighting in self.sightings:
            sightings[sighting.player].append(sighting)
        for _, player, score in self.final:
            if player not in self.crowd:
                sightings[player].append(Sighting(player, inf, inf, score))
        return [(writes[player], sightings[player]) for player in sorted({*writes, *sightings})]

    def __str__(self):
        outcomes = Counter(call.outcome for call in self.calls)
        ranks = sum(len(reading.rows) for reading in self.readings if reading.exact)
        return (
            f"{len(self.calls):,} calls: {outcomes[SUCCEEDED]:,} succeeded, {outcomes[FAILED]:,} failed, "
            f"{outcomes[UNKNOWN]:,} unknown. {len(self.writes):,} writes, {ranks:,} exact ranks, "
            f"{sum(not reading.exact for reading in self.readings):,} marked answers, {self.moves:,} completed moves."
        )


def _digit(score, write):
    return score[1] // write.mark % 4


def _total(writes):
    return sum(write.gain for write in writes), sum(write.mark for write in writes)


def _sighted_writes(history):
    for writes, sightings in history.by_player():
        yield from ((sighting, write, _digit(sighting.score, write)) for sighting in sightings for write in writes)


def durable(history):
    for sighting, write, digit in _sighted_writes(history):
        if not digit and write.acknowledged < sighting.began:
            yield f"{write} is missing from {sighting}"


def once(history):
    for sighting, write, digit in _sighted_writes(history):
        if digit > 1:
            yield f"{write} counts {digit} times in {sighting}"
        elif digit and write.outcome == FAILED:
            yield f"{write} was said to have done nothing, and counts in {sighting}"


def linearizable(history):
    """A player's scores are sums of writes already sent, each holds all of the one before, and none goes back."""
    for writes, sightings in history.by_player():
        for sighting in sightings:
            if sighting.score != _total([w for w in writes if _digit(sighting.score, w) and w.began < sighting.ended]):
                yield f"no writes sent by then add up to {sighting}"
        latest = Sighting("", -inf, -inf, UNRANKED)  # of the smaller scores, the one that was asked for last
        chain = sorted((s for s in sightings if s.from_home), key=lambda s: (s.score[1], s.began))
        for before, sighting in zip([latest, *chain], chain, strict=False):
            if before.score[1] & ~sighting.score[1]:
                yield f"each lacks a write of the other: {before} and {sighting}"
            if sighting.ended < latest.began:
                yield f"the score went back from {sighting} to {latest}"
            latest = max(latest, sighting, key=attrgetter("began"))
        for write in writes:
            # Its own answer is the first score that holds it.
            if write.shown and write.shown[1] != min((s.score[1] for s in chain if _digit(s.score, write)), default=0):
                yield f"{write} was answered with a score that it did not make"
        if len(shown := [write.shown for write in writes if write.shown]) > len(set(shown)):
            yield f"two writes made the same score: {writes}"


def _exact_readings(history):
    """Each with the sorted keys of all acknowledged before it, their scores, and the writes in flight by player."""
    scores = dict(history.crowd)
    keys = sorted((score, player) for player, score in scores.items())
    sent = sorted((write for write in history.writes if write.outcome != FAILED), key=attrgetter("began"))
    open_writes, begun = [], 0
    for reading in sorted((reading for reading in history.readings if reading.exact), key=attrgetter("began")):
        first, last = (bisect_right(sent, at, key=attrgetter("began")) for at in (reading.began, reading.ended))
        open_writes, begun = open_writes + sent[begun:first], first
        for write in open_writes:
            if write.acknowledged < reading.began:
                if old := scores.get(write.player):
                    del keys[bisect_left(keys, (old, write.player))]
                score, marks = old or UNRANKED
                scores[write.player] = new = (score + write.gain, marks + write.mark)
                insort(keys, (new, write.player))
        open_writes = [write for write in open_writes if write.acknowledged >= reading.began]
        in_flight = defaultdict(list)
        for write in open_writes + sent[first:last]:
            in_flight[write.player].append(write)
        yield reading, keys, scores, in_flight


def exact_ranks(history):
    """A rank counts every still player who is ahead, and is off by at most one for each write in flight."""
    for reading, keys, scores, in_flight in _exact_readings(history):
        for rank, player, score in reading.rows:
            least = most = 1 + len(keys) - bisect_right(keys, (score, player))
            for other, writes in in_flight.items():
                was_ahead = other in scores and scores[other] > score
                may_be_ahead = scores.get(other, UNRANKED)[0] + sum(max(w.gain, 0) for w in writes) >= score[0]
                least -= was_ahead
                most += may_be_ahead * (1 + len(writes)) - was_ahead
            if not least <= rank <= most:
                yield f"{player} is not ranked {least} to {most} in {reading}"


def clean_pages(history):
    for reading in history.readings:
        if len({player for _, player, _ in reading.rows}) < len(reading.rows) and reading.page:
            yield f"a player is shown twice in {reading}"
    for reading, keys, _, in_flight in _exact_readings(history):
        if reading.page and reading.rows:
            shown = [(score, player) for _, player, score in reading.rows]
            between = keys[bisect_left(keys, shown[-1]) : bisect_right(keys, shown[0])]
            still = [key for key in reversed(between) if key[1] not in in_flight]
            if still != [key for key in shown if key[1] not in in_flight]:
                yield f"those with no write in flight are {still}, unlike {reading}"


def no_silent_guess(history):
    """A guess that is marked exact falls to the other checkers."""
    for reading in history.readings:
        if reading.insisted and not reading.exact:
            yield f"an exact answer was asked for, and a guess given: {reading}"


def final_board(history):
    scores = dict(history.crowd)
    for writes, _ in history.by_player():
        if counted := [write for write in writes if write.outcome == SUCCEEDED]:
            scores[counted[0].player] = _total(counted)
    ordered = sorted(scores, key=scores.get, reverse=True)
    rows = [(rank, player, scores[player]) for rank, player in enumerate(ordered, 1)]
    if rows != history.final:
        first = next((pair for pair in zip(rows, history.final, strict=False) if pair[0] != pair[1]), None)
        yield f"the board has {len(history.final)} rows for {len(rows)}; the first to differ, right and wrong: {first}"


def enough(history, writes_min, readings_min, moves_min):
    """A cluster that did nothing breaks no promise."""
    for what, count, least in (
        ("acknowledged writes", sum(write.outcome == SUCCEEDED for write in history.writes), writes_min),
        ("exact answers", sum(reading.exact for reading in history.readings), readings_min),
        ("completed moves", history.moves, moves_min),
    ):
        if count < least:
            yield f"{count} {what} prove too little: at least {least} are needed"


def check(history, writes_min=1, readings_min=1, moves_min=0):
    """The first finding of each checker that has one, by the checker's name."""
    checkers = (durable, once, linearizable, exact_ranks, clean_pages, no_silent_guess, final_board)
    findings = {checker.__name__: checker(history) for checker in checkers}
    findings["enough"] = enough(history, writes_min, readings_min, moves_min)
    return {name: finding for name, found in findings.items() if (finding := next(found, None))}
