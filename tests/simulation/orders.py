"""Searches for the orders in which one player's writes and reads on one board can have happened."""

from functools import cache
from itertools import count
from math import inf
from operator import attrgetter
from typing import NamedTuple

from tests.simulation.model import ALL_TIME, ERASED, Attempt, Sighting
from tests.simulation.world import DAYS

# About 2 GB. One seed in 10,000 needs over a fifth of it.
_STATES_MAX = 5_000_000


class Span(NamedTuple):
    """When the bands may have held a player's records: until the next write is confirmed."""

    records: tuple  # pairs of a ladder and its record
    start: float
    end: float


def spans(rules, events, may_lose=False, may_repeat=False):
    """Those of every order that explains the events, or none if no order does.

    `may_lose` and `may_repeat` allow what is forbidden, to learn which promise a history breaks.
    """
    if not (may_lose or may_repeat):
        # Where one attempt is known to have counted, no other can have.
        counted = {event.identity for event in events if isinstance(event, Attempt) and event.outcome == "applied"}
        events = [it for it in events if it.ended < inf or not (it.identity and it.identity in counted)]
    # A set of events is a number, with a bit for each. The lowest is that of the first to end.
    events = {1 << n: event for n, event in enumerate(sorted(filter(_matters, events), key=attrgetter("ended")))}
    writes = {bit: event for bit, event in events.items() if isinstance(event, Attempt)}
    sightings = {bit: event for bit, event in events.items() if bit not in writes}
    all_writes, answered = sum(writes), sum(bit for bit, event in events.items() if event.ended < inf)
    counting = {}  # by identity
    for bit, write in writes.items():
        if write.identity and write.outcome not in ("overflow", "erased"):
            counting[write.identity] = counting.get(write.identity, 0) | bit
    found, states = set(), count()

    @cache
    def begun_before(ending):
        deadline = events[ending].ended
        return sum(bit for bit, event in events.items() if event.began <= deadline)

    @cache
    def steps(records, bit, repeated):
        states = _steps(rules, dict(records), writes[bit], repeated, may_lose, may_repeat)
        return {tuple(sorted(state.items())) for state in states}

    @cache
    def explains(done, records):
        if next(states) > _STATES_MAX:
            raise OverflowError(f"{len(writes)} writes of one player have too many orders to try")
        good = not answered & ~done
        ready = 0 if good else begun_before(_lowest(~done)) & ~done
        # A read that fits now is best taken now, as it changes nothing.
        if reads := sum(bit for bit in _bits(ready & ~all_writes) if _fits(sightings[bit], dict(records))):
            return explains(done | reads, records)
        for bit in _bits(ready & all_writes):
            for after in steps(records, bit, bool(done & counting.get(writes[bit].identity, 0))):
                good |= explains(done | bit, after)
        if good:
            found.add((done & all_writes, records))
        return good

    def span(done, records):
        start = max((write.began for bit, write in writes.items() if bit & done), default=-inf)
        return Span(records, start, writes[_lowest(all_writes & ~done)].ended if all_writes & ~done else inf)

    explains(0, ())
    return {span(*state) for state in found}


def _lowest(bits):
    return bits & -bits


def _bits(bits):
    while bits:
        yield (bit := bits & -bits)
        bits ^= bit


def _matters(event):
    if isinstance(event, Sighting) or event.ended < inf:
        return True
    return event.outcome == "unknown" and (event.stamp is not None or event.action == "delete")


def is_cut(state, ladder):
    """Whether a record may be a gap by now: in final standings it keeps its rank, and an erasure takes only its row."""
    return ERASED in state and ladder.period == DAYS[0]


def _fits(sighting, state):
    record = state.get(sighting.ladder)
    if sighting.seen is None and is_cut(state, sighting.ladder):
        return True
    return sighting.seen == (record and (record.score, record.reached, record.metadata))


def _steps(rules, state, write, repeated, may_lose, may_repeat):
    """The states that a write can leave, given what its caller was told."""
    if write.outcome == "duplicate":
        if may_lose or (repeated and _shows(write, state)):
            yield state
        return
    if write.outcome == "erased":
        if ERASED in state:
            yield state
        return
    if may_lose and write.outcome == "applied":
        yield state
    # No caller sends an erased player anything new.
    if (repeated and not may_repeat) or ERASED in state:
        return
    for after in rules.outcomes(state, write):
        if after is None:
            if write.outcome == "overflow":
                yield state
        elif write.outcome == "unknown" or (write.outcome == "applied" and _shows(write, after)):
            yield after


def _shows(write, state):
    record = state.get(ALL_TIME)
    # An answer has the score of the first ladder that holds one. After a delete, only a closing day can.
    closing = [] if record else [kept.score for ladder, kept in state.items() if ladder.period == DAYS[0]]
    return not write.score or write.shown in closing or write.shown == (record and record.score)
