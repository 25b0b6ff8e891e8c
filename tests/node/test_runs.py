"""A run must give what its writes give one by one: the same outcomes, journal, state and keys."""

from collections import defaultdict
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband.v1 import types_pb2 as pb
from rankband_core import formats, journals, limits
from rankband_core.boards import Board, completed
from rankband_core.formats import Action, BoardVersion, Entry, Erasure, Evidence, Records, Run, Snapshot, Write
from rankband_core.keys import SLOTS, pack_time, player_digest, slot_of
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.decide import decide
from rankband_node.state import erasures, groups
from rankband_node.state.entries import apply, note_keys
from rankband_node.state.slot import Memory, Slot

BOARD = Board(BoardVersion("0" * 12, 1, 7, completed(pb.Board(name="b"), 0).SerializeToString()))
LADDERS = (f"{BOARD.id}//", f"{BOARD.id}/1970-01-01/")
PLAYERS = (b"ann", b"bob", b"cy", b"an")
NUMBERS = [slot_of(player) for player in PLAYERS]


def run_of(rows, action=Action.ADD, ladders=LADDERS, with_ids=True, position=0):
    players, scores, times, event_ids, metadata = map(list, zip(*rows, strict=True))
    like = Write(action, b"", BOARD.id, ladders, b"", b"", True, source="file" if position else "", caller="game")
    packed = list(map(BOARD.columns.pack, scores)), list(map(pack_time, times))
    positions = list(range(position, position + len(rows))) if position else []
    return Run(like, players, *packed, event_ids if with_ids else [b""] * len(rows), metadata, positions)


ROWS = st.tuples(
    st.sampled_from(PLAYERS),
    st.sampled_from([0, 1, 2, -3, 5, 7, 2**62]),
    st.integers(1, 9),
    st.integers(0, 30).map(b"%d".__mod__),
    st.sampled_from([b"", b"m"]),
)
RUNS = st.builds(
    run_of,
    st.lists(ROWS, min_size=1, max_size=5),
    st.sampled_from([Action.ADD, Action.BEST, Action.SET, Action.REPLACE]),
    st.sampled_from([LADDERS, LADDERS[:1], LADDERS[1:]]),
    st.booleans(),
    st.just(0) | st.integers(1, 12),
)


class Home:
    def __init__(self):
        self.view = ShardMap(registry=None)
        self.view.boards_by_id[BOARD.id] = BOARD
        memory = Memory(100)
        self.slots = [Slot(n, 1, Snapshot(), memory) if n in NUMBERS else None for n in range(SLOTS)]

    def send(self, *calls):
        outcomes, entry, found = decide(calls, self.slots, self.view)
        self.data = formats.encode(entry)
        entry, keys = formats.decode(self.data, Entry), defaultdict(dict)
        apply(entry, b"%d" % len(entry.all_changes()), self.slots, found)
        note_keys(entry.runs, entry.changes, lambda table: BOARD.columns if table in LADDERS else None, keys)
        self.told = list(map(list, outcomes)), entry.all_changes(), keys
        return outcomes

    @property
    def state(self):
        return [(slot.tables, slot.heads, slot.event_ids.count, slot.sources) for slot in self.slots if slot]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(RUNS, min_size=1, max_size=3), min_size=1, max_size=3), st.sampled_from([1, 3, 32]))
def test_runs_do_what_their_writes_would(batches, many):
    whole, apart = Home(), Home()
    for runs in batches:
        with patch.object(groups, "MANY", many), patch("rankband_node.state.slot._PACKED_MIN", 1):
            outcomes = whole.send(*runs)
            for slot in filter(None, whole.slots):
                slot.repack()
        # Those that were decided whole went first.
        order = sorted(range(len(runs)), key=lambda n: not isinstance(outcomes[n], Records))
        apart.send(*(list(runs[n]) for n in order))
        assert ([whole.told[0][n] for n in order], *whole.told[1:]) == apart.told
        assert whole.state == apart.state


def hide(home, _):
    home.send([Write(Action.HIDE, b"bob", "", (), b"", pack_time(1), True, evidence=Evidence(1))])


def begin_erasing(home, _):
    key = b"k" * 16
    home.slots[slot_of(b"bob")].tables[erasures.ERASING][b"bob"] = pack_time(1)
    apply(
        Entry(0, 0, [], [], [Erasure(slot_of(b"bob"), key, player_digest(key, b"bob"), pack_time(1))]),
        b"",
        home.slots,
    )


OBSTACLES = {
    "a hidden player": hide,
    "an erasure": begin_erasing,
    "a slot that has left": lambda home, _: home.slots.__setitem__(slot_of(b"bob"), None),
    "a closing period": lambda home, _: home.view.periods.__setitem__(LADDERS[1][:-1], object()),
    "a deleted board": lambda home, _: home.view.boards_by_id.clear(),
    "no room for ids": lambda _, monkeypatch: monkeypatch.setattr(limits, "SLOT_EVENT_IDS_MAX", 0),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_run_that_meets_another_rule_is_decided_one_by_one(obstacle, monkeypatch):
    run, whole, apart = run_of([(b"ann", 1, 5, b"e", b""), (b"bob", 1, 5, b"e", b"")]), Home(), Home()
    [unhindered] = Home().send(run)
    for home in (whole, apart):
        OBSTACLES[obstacle](home, monkeypatch)
    assert isinstance(unhindered, Records)
    assert whole.send(run) == apart.send(list(run)) != [list(unhindered)]


def test_a_player_is_cut_out_of_runs_and_nobody_else_is():
    home = Home()
    home.send(run_of([(player, 1, 5, b"e", b"") for player in PLAYERS]), run_of([(b"ann", 2, 6, b"f", b"secret")]))
    cut = journals.without(home.data, b"ann")
    assert b"ann" not in cut and b"secret" not in cut
    assert formats.decode(cut, Entry).all_changes() == [one for one in home.told[1] if one.write.player != b"ann"]
