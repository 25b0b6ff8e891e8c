"""The rules, through `decide` and `apply` with no I/O."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import Reason
from rankband_core.model import names
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import pack_time
from rankband_core.model.writes import Action, Evidence, Write, WriteBatch
from rankband_core.peers.messages import Declined, Duplicate, Ruling
from rankband_core.shardmap.entries import PeriodEntry
from rankband_node.rules.decide import decide
from rankband_node.rules.moderation import lapsed
from rankband_node.state.entries import apply
from rankband_node.state.slot import Memory, Slot

BOARD = "0123456789ab"
LADDER = names.ladder_name(BOARD)
MINUTE_US = 60 * 10**6
NOON_US = 500_000 * names.HOUR_US


class Home:
    def __init__(self, operator="best", order="desc", decimals=0, **rules):
        column = pb.Column(order=f"ORDER_{order.upper()}", decimals=decimals)
        given = pb.Board(name="b", operator=f"OPERATOR_{operator.upper()}", columns=[column], **rules)
        self.board = Board(BoardVersion(BOARD, 1, 7, completed(given, 0).SerializeToString()))
        self.view = SimpleNamespace(boards_by_id={BOARD: self.board}, periods={}, ladders={}, ladders_of={})
        self.slot = Slot(0, 1, Memory(3600))

    def write(self, score, minute=0, *, sent=None, dated=None, event_id=b"", player=b"ann", bulk=False, **evidence):
        now_us, sent_us, time_us = (NOON_US + MINUTE_US * (minute if m is None else m) for m in (minute, sent, dated))
        packed = self.board.columns.pack(score)
        write = Write(self.board.action, player, BOARD, (LADDER,), packed, pack_time(time_us), dated is None, event_id)
        write.evidence = Evidence(now_us, None if bulk else sent_us, **evidence)
        return write

    def order(self, action, board="", held_id=""):
        evidence = Evidence(NOON_US, held_id=held_id)
        return Write(action, b"ann", board, (), b"", pack_time(NOON_US), True, evidence=evidence)

    def commit(self, *writes):
        slots = [self.slot] * 256
        outcomes, entry, _ = decide(WriteBatch.of(writes), slots, self.view)
        entry.time_us = NOON_US
        apply(entry, b"", slots)
        return list(outcomes) + (self.commit(*writes[len(outcomes) :]) if len(outcomes) < len(writes) else [])

    def rule(self, *args, **kwargs):
        """The rule that holds this submission, or None."""
        [outcome] = self.commit(self.write(*args, **kwargs))
        assert not isinstance(outcome, Declined)
        return outcome.held.rule if isinstance(outcome, Ruling) else None

    @property
    def score(self):
        record = self.slot.value(LADDER, b"ann")
        return self.board.columns.score(record) if record else None


@pytest.mark.parametrize("operator", ["best", "set"])
@pytest.mark.parametrize("order", ["desc", "asc"])
def test_the_range_includes_its_ends_whichever_ranks_first(operator, order):
    home = Home(operator, order, min_score=0, max_score=10)
    assert [home.rule(score) for score in (-1, 11)] == ["min_score", "max_score"]
    assert home.score is None
    assert [home.rule(score) for score in (0, 10)] == [None, None]


def test_on_an_add_board_the_range_bounds_the_total():
    home = Home("add", min_score=0, max_score=10)
    assert [home.rule(score) for score in (6, 5, -2, -5, 6)] == [None, "max_score", None, "min_score", None]
    assert home.score == 10


def test_a_total_that_was_approved_out_of_range_may_come_back():
    home = Home("add", max_score=10)
    [ruling] = home.commit(home.write(50))
    home.commit(home.order(Action.APPROVE, BOARD, ruling.held.id))
    assert (home.rule(-5), home.rule(1), home.score) == (None, "max_score", 45)


@pytest.mark.parametrize(
    ("operator", "order", "start", "scores", "held", "final"),
    [
        ("best", "desc", None, [11, 10, 21, 20, 1], [11, 21], 20),
        ("best", "desc", 1500, [1511, 1510], [1511], 1510),
        ("best", "asc", None, [100, 89, 90, 500], [89], 90),
        ("best", "asc", 120, [100, 110], [100], 110),
        ("set", "desc", None, [10, -50, -39, -40], [-39], -40),
        ("set", "asc", None, [100, 300, 289, 290], [289], 290),
        ("add", "desc", None, [11, 10, -99, 10], [11], -79),
        ("add", "asc", None, [-11, 99, -10], [-11], 89),
    ],
)
def test_a_gain_is_an_improvement(operator, order, start, scores, held, final):
    home = Home(operator, order, max_gain=10, gain_from=start)
    assert [score for score in scores if home.rule(score)] == held
    assert home.score == final


def test_the_reason_is_in_the_boards_decimals_and_survives_the_widest_gain():
    home = Home("set", decimals=2, max_gain=150, gain_from=limits.SCORE_MIN)
    [ruling] = home.commit(home.write(limits.SCORE_MAX))
    assert ruling.held.reason == "a gain of 184467440737095516.15 is above the most for one event, 1.50"


def test_the_hour_slides_and_a_loss_buys_no_gain():
    home = Home("add", max_hourly_gain=100)
    assert [home.rule(60, 50), home.rule(-60, 51), home.rule(40, 70)] == [None] * 3
    assert home.rule(1, 71) == home.rule(1, 109) == "max_hourly_gain"
    assert (home.rule(61, 110), home.rule(60, 110)) == ("max_hourly_gain", None)


def test_back_dating_dodges_no_rate():
    home = Home("add", max_hourly_submissions=2)
    assert [home.rule(1, dated=-600 * n) for n in range(3)] == [None, None, "max_hourly_submissions"]


def test_a_backlog_goes_by_when_it_was_published_and_an_import_by_nothing():
    home = Home("add", max_hourly_submissions=2)
    assert not any(home.rule(1, sent=minute) for minute in range(-600, -60, 31))
    assert [home.rule(1, sent=-72), home.rule(1)] == ["max_hourly_submissions", None]
    assert not any(home.rule(1, bulk=True) for _ in range(5))
    assert home.rule(1) is None


@given(st.lists(st.integers(0, 40), max_size=40))
def test_the_rate_matches_a_plain_count_and_its_memory_is_bounded(gaps):
    home, minute, counted = Home("add", max_hourly_submissions=3), 0, []
    for gap in gaps:
        minute += gap
        room = sum(earlier // 5 > minute // 5 - 12 for earlier in counted) < 3
        assert (home.rule(1, minute) is None) == room
        counted += [minute] * room
    paces = {name: table for name, table in home.slot.tables.items() if names.pace_hour(name)}
    assert all(len(value) < 100 for table in paces.values() for value in table.values())
    assert all(lapsed(name, home.view, NOON_US + (minute + 180) * MINUTE_US) for name in paces)
    assert not lapsed(names.pace_table(BOARD, 500_000), home.view, NOON_US + 119 * MINUTE_US)


@pytest.mark.parametrize(("field", "rule"), [("device", "max_hourly_devices"), ("address", "max_hourly_addresses")])
def test_only_a_device_too_many_is_held(field, rule):
    home = Home("add", **{rule: 2})
    assert [home.rule(1, **{field: one}) for one in (b"a", b"b", b"c", b"a", b"")] == [None, None, rule, None, None]
    assert home.rule(1, 60, **{field: b"c"}) is None


def test_duplicates_count_toward_nothing_within_a_batch_too():
    home = Home("add", max_hourly_submissions=2)
    outcomes = home.commit(*(home.write(1, event_id=event_id) for event_id in (b"a", b"a", b"b", b"c", b"c")))
    assert [type(outcome) for outcome in outcomes] == [list, Duplicate, list, Ruling, Duplicate]
    assert (outcomes[4].ruling.held, home.score) == (outcomes[3].held, 2)


def test_a_retry_is_still_held_once_its_event_id_is_forgotten():
    home = Home(max_score=1)
    [first] = home.commit(home.write(5, event_id=b"a"))
    home.slot.event_ids.forget_old(NOON_US + 2 * names.HOUR_US)
    assert home.commit(home.write(5, 120, event_id=b"a")) == [Ruling(held=first.held, duplicate=True)]


def test_a_signed_event_cannot_be_replayed_once_its_id_is_forgotten():
    home = Home("add", verify_keys=[bytes(32)])
    assert [home.rule(1, 0, dated=0), home.rule(1, 1, dated=-1), home.rule(1, 600, dated=5)] == [None] * 3
    assert [home.rule(1, 600, dated=5), home.rule(1, 600, dated=0)] == ["replay"] * 2


def test_cheats_fill_their_own_quarantine_and_no_one_elses(monkeypatch):
    home = Home(max_score=1)
    outcomes = home.commit(*(home.write(5) for _ in range(limits.PLAYER_HELD_MAX + 1)))
    assert len({outcome.held.id for outcome in outcomes[:-1]}) == limits.PLAYER_HELD_MAX
    assert outcomes[-1].reason is Reason.QUARANTINE_FULL
    monkeypatch.setattr(limits, "SLOT_HELD_BYTES_MAX", len(home.slot.value(names.held_table(BOARD), b"ann")) + 100)
    assert (home.rule(1), home.rule(5, player=b"bob")) == (None, "max_score")
    assert home.commit(home.write(5, player=b"bob"))[0].reason is Reason.QUARANTINE_FULL


@given(
    st.sampled_from(["best", "set", "add"]),
    st.lists(st.lists(st.integers(-3, 3) | st.sampled_from([Action.HIDE, Action.UNHIDE]), max_size=5), max_size=5),
)
def test_hiding_changes_no_score_or_tie_time(operator, batches):
    hiding, plain, hidden, minutes = Home(operator), Home(operator), False, iter(range(99))
    for batch in batches:
        writes = []
        for step in batch:
            if isinstance(step, Action):
                writes.append(hiding.order(step))
                hidden = step is Action.HIDE
            else:
                writes.append(write := hiding.write(step, next(minutes)))
                write.evidence = None
                plain.commit(write)
        hiding.commit(*writes)
        assert hiding.score == (None if hidden else plain.score)
    hiding.commit(hiding.order(Action.UNHIDE))
    assert {name: table for name, table in hiding.slot.tables.items() if table} == dict(plain.slot.tables)


def test_a_hidden_player_cannot_make_ladders_without_end(monkeypatch):
    monkeypatch.setattr(limits, "HIDDEN_LADDERS_MAX", 2)
    home = Home()
    home.commit(home.order(Action.HIDE))
    writes = [home.write(1) for _ in range(4)]
    for write, segment in zip(writes, "abca", strict=True):
        write.ladders = (LADDER + segment,)
    assert [type(outcome) for outcome in home.commit(*writes)] == [Ruling, Ruling, Declined, Ruling]
    past, expired = (names.ladder_name(BOARD, day) for day in ("2025-06-10", "2025-06-09"))
    home.view.periods[names.period_of(expired)] = PeriodEntry("expired")
    tables = map(names.hidden_table, (LADDER, past, expired))
    assert [lapsed(table, home.view, NOON_US) for table in tables] == [False, False, True]
