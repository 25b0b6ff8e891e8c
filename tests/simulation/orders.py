"""Searches for the orders in which one player's writes and reads on one board can have happened."""

from functools import cache
from math import inf
from typing import NamedTuple

from tests.simulation.model import ALL_TIME, Attempt, Sighting


class Span(NamedTuple):
    """When the bands may have held a player's records: until the next write is confirmed."""

    records: tuple  # pairs of a period and its record
    start: float
    end: float


def spans(rules, events, may_lose=False, may_repeat=False):
    """Those of every order that explains the events, or none if no order does.

    `may_lose` and `may_repeat` allow what is forbidden, to learn which promise a history breaks.
    """
    events = [event for event in events if _matters(event)]
    found = set()

    @cache
    def explains(done, records):
        left = [(1 << n, event) for n, event in enumerate(events) if not done >> n & 1]
        writes = [event for n, event in enumerate(events) if done >> n & 1 and isinstance(event, Attempt)]
        deadline = min((event.ended for _, event in left), default=inf)
        ready = [(bit, event) for bit, event in left if event.began <= deadline]
        state = dict(records)
        # A read that fits now is best taken now, as it changes nothing.
        if reads := sum(bit for bit, event in ready if isinstance(event, Sighting) and _fits(event, state)):
            return explains(done | reads, records)
        counted = {write.identity for write in writes if write.outcome != "overflow"} - {None}
        good = deadline == inf
        for bit, write in () if good else ready:
            if isinstance(write, Attempt):
                for after in _steps(rules, state, write, write.identity in counted, may_lose, may_repeat):
                    good |= explains(done | bit, tuple(sorted(pair for pair in after.items() if pair[1])))
        if good:
            end = min((event.ended for _, event in left if isinstance(event, Attempt)), default=inf)
            found.add(Span(records, max((write.began for write in writes), default=-inf), end))
        return good

    explains(0, ())
    return found


def _matters(event):
    if isinstance(event, Sighting) or event.ended < inf:
        return True
    return event.outcome == "unknown" and (event.stamp is not None or event.action == "delete")


def _fits(sighting, state):
    record = state.get(sighting.period)
    return sighting.seen == (record and (record.score, record.reached, record.metadata))


def _steps(rules, state, write, repeated, may_lose, may_repeat):
    """The states that a write can leave, given what its caller was told."""
    if write.outcome == "duplicate":
        if may_lose or (repeated and _shows(write, state)):
            yield state
        return
    if may_lose and write.outcome == "applied":
        yield state
    if repeated and not may_repeat:
        return
    for periods in rules.feeds(write):
        try:
            after = state | {period: rules.after(state.get(period), write) for period in periods}
        except OverflowError:
            if write.outcome == "overflow":
                yield state
            continue
        if write.outcome == "unknown" or (write.outcome == "applied" and _shows(write, after)):
            yield after


def _shows(write, state):
    record = state.get(ALL_TIME)
    return write.action == "delete" or write.shown == (record and record.score)
