"""Each checker finds a fault that is planted in a history, and passes the history without it."""

import pytest

from tests.harness.history import FAILED, SUCCEEDED, UNRANKED, History, Reading, Sighting, Write, check


def sound():
    """Ann has 25 by time 2. Two writes overlap from 4 to 8, and leave her 45. A fourth fails."""
    writes = [
        Write("ann", 0, 25, 1, 2, SUCCEEDED, (25, 1)),
        Write("ann", 1, -20, 4, 8, SUCCEEDED, (5, 5)),
        Write("ann", 2, 40, 4, 8, SUCCEEDED, (45, 21)),
        Write("ann", 3, 7, 9, outcome=FAILED),
    ]
    sightings = [Sighting(w.player, w.began, w.acknowledged, w.shown) for w in writes[:3]]
    sightings += [Sighting("ann", 0, 1.5, UNRANKED), Sighting("ann", 5, 6, (5, 5))]
    readings = [
        Reading(3, 3.5, [(1, "a", (30, 0)), (2, "ann", (25, 1)), (3, "b", (20, 0))], page=True),
        *(Reading(5, 6, [(rank, "c", (10, 0))]) for rank in (3, 4, 6)),
        Reading(3, 3.5, [(99, "c", (10, 0))], exact=False),
    ]
    final = [(1, "ann", (45, 21)), (2, "a", (30, 0)), (3, "b", (20, 0)), (4, "c", (10, 0))]
    return History({"a": (30, 0), "b": (20, 0), "c": (10, 0)}, writes, sightings, readings, moves=1, final=final)


def test_a_sound_history_passes():
    assert check(sound(), writes_min=3, readings_min=4, moves_min=1) == {}


@pytest.mark.parametrize(
    ("checker", "score", "began"),
    [
        ("durable", UNRANKED, 3),
        ("durable", (5, 5), 9),
        ("once", (50, 2), 3),
        ("once", (52, 85), 10),
        ("linearizable", (26, 1), 3),  # not the sum
        ("linearizable", (5, 5), 3),  # not yet sent
        ("linearizable", (25, 1), 7),  # a later score was seen at 6
        ("linearizable", (65, 17), 5),  # the two in the other order
    ],
)
def test_a_wrong_score_is_found(checker, score, began):
    history = sound()
    history.sightings.append(Sighting("ann", began, began + 0.5, score))
    assert checker in check(history)


def test_two_writes_that_made_one_score_are_found():
    history = sound()
    history.writes[1].shown = history.writes[2].shown
    assert list(check(history)) == ["linearizable"]


@pytest.mark.parametrize(
    ("checker", "reading"),
    [
        *(("exact_ranks", Reading(3, 3.5, [(rank, "c", (10, 0))])) for rank in (3, 5)),
        *(("exact_ranks", Reading(5, 6, [(rank, "c", (10, 0))])) for rank in (2, 7)),
        ("exact_ranks", Reading(10, 11, [(1, "a", (30, 0))])),
        ("clean_pages", Reading(3, 3.5, [(1, "a", (30, 0)), (3, "b", (20, 0))], page=True)),
        ("clean_pages", Reading(5, 6, [(2, "ann", (25, 1)), (4, "ann", (5, 5))], exact=False, page=True)),
        ("no_silent_guess", Reading(3, 3.5, [], exact=False, insisted=True)),
    ],
)
def test_a_wrong_answer_is_found(checker, reading):
    history = sound()
    history.readings.append(reading)
    assert list(check(history)) == [checker]


@pytest.mark.parametrize(
    ("at", "rows", "checkers"),
    [
        (0, [(1, "ann", (65, 17))], {"durable"}),
        (0, [(1, "ann", (70, 22))], {"once"}),
        (3, [], set()),
        (3, [(4, "c", (10, 0)), (5, "ghost", (1, 0))], set()),
        (1, [(3, "a", (30, 0))], set()),
    ],
)
def test_a_wrong_final_board_is_found(at, rows, checkers):
    history = sound()
    history.final[at : at + 1] = rows
    assert check(history).keys() >= {"final_board", *checkers}


@pytest.mark.parametrize("minimum", [{"writes_min": 4}, {"readings_min": 5}, {"moves_min": 2}])
def test_a_run_that_did_too_little_fails(minimum):
    assert list(check(sound(), **minimum)) == ["enough"]
