from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankband_core.model.keys import Layout, pack_time
from rankband_core.model.writes import Action, Write
from rankband_node.rules.operators import combine

LAYOUT = Layout([True])
events = st.lists(st.tuples(st.integers(-3, 3), st.integers(-2, 2)), min_size=1, max_size=6)


def outcome(action, events, stamped=False):
    """The score, the time that it was reached, and the metadata."""
    writes = [
        Write(action, b"ann", "", (), LAYOUT.pack(score), pack_time(time), stamped, metadata=f"{score}@{time}".encode())
        for score, time in events
    ]
    record = reduce(
        lambda record, write: combine(LAYOUT, write, record, write.score, write.time, write.metadata), writes, b""
    )
    return LAYOUT.score(record), LAYOUT.reached_us(record), LAYOUT.metadata(record).decode()


@given(events)
def test_best_keeps_the_earliest_time_of_the_best_score(events):
    score, time = min(events, key=lambda event: (-event[0], event[1]))
    assert outcome(Action.BEST, events) == (score, time, f"{score}@{time}")


@given(events)
def test_set_keeps_the_latest_event_and_the_better_of_two_at_one_time(events):
    score, time = max(events, key=lambda event: (event[1], event[0]))
    assert outcome(Action.SET, events)[::2] == (score, f"{score}@{time}")


@given(events.filter(lambda events: events[0][0]))
def test_add_keeps_the_latest_time_that_changed_the_score(events):
    expected = sum(score for score, _ in events), max(time for score, time in events if score)
    assert outcome(Action.ADD, events)[:2] == expected


@pytest.mark.parametrize("events", [[(5, 1), (5, 3), (7, 2)], [(5, 3), (5, 1), (7, 0)]])
def test_set_ties_on_when_its_score_was_first_seen(events):
    assert outcome(Action.SET, events)[:2] == (5, 1)


def test_a_stamp_from_a_slow_clock_still_counts_as_later():
    assert outcome(Action.SET, [(9, 100), (1, 50)], stamped=True)[:2] == (1, 101)


def test_replace_sets_any_score_and_keeps_the_time_of_an_unchanged_one():
    assert outcome(Action.REPLACE, [(9, 5), (1, 2), (1, 8)])[:2] == (1, 2)
