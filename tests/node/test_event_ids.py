from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import SLOTS, pack_time
from rankband_core.model.writes import Action, Write, WriteBatch
from rankband_core.peers.messages import Duplicate
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.decide import decide
from rankband_node.state.entries import apply
from rankband_node.state.event_ids import id_hash
from rankband_node.state.slot import Memory, Slot
from tests.node.slots import reloaded

WINDOW_S = 100


class Home:
    """Decides and applies, with no I/O."""

    def __init__(self):
        self.board = Board(BoardVersion("0" * 12, 1, 7, completed(pb.Board(name="b"), 0).SerializeToString()))
        self.view = ShardMap(registry=None)
        self.view.boards_by_id[self.board.id] = self.board
        memory = Memory(WINDOW_S)
        self.slots = [Slot(number, 1, memory) for number in range(SLOTS)]

    def submit(self, event_id, at_s):
        ladders, score = (f"{self.board.id}//",), self.board.columns.pack(1)
        write = Write(Action.ADD, b"ann", self.board.id, ladders, score, pack_time(0), True, event_id)
        for slot in self.slots:
            slot.event_ids.forget_old(at_s * 10**6)
        [outcome], entry, _ = decide(WriteBatch.of([write]), self.slots, self.view)
        entry.time_us = at_s * 10**6
        apply(entry, b"pointer", self.slots)
        return "counted" if entry.changes else "duplicate" if isinstance(outcome, Duplicate) else outcome.reason


def test_an_id_is_remembered_for_the_window_and_forgotten_within_two():
    home = Home()
    for at_s in range(0, 500, 10):
        assert home.submit(b"%d" % at_s, at_s) == "counted"
        assert home.submit(b"%d" % max(at_s - WINDOW_S, 0), at_s) == "duplicate"
    assert sum(slot.event_ids.count for slot in home.slots) <= 2 * WINDOW_S // 10 + 1
    assert home.submit(b"0", 500) == "counted"


def test_a_full_memory_refuses_new_ids_and_still_knows_the_old(monkeypatch):
    monkeypatch.setattr(limits, "SLOT_EVENT_IDS_MAX", 2)
    home = Home()
    outcomes = [home.submit(event_id, 0) for event_id in (b"a", b"b", b"c", b"a", b"")]
    assert outcomes == ["counted", "counted", "LIMIT_REACHED", "duplicate", "counted"]
    assert home.submit(b"c", WINDOW_S + 1) == "counted"


def test_every_mark_is_found_as_the_buckets_split_and_after_a_snapshot():
    slot, marks = (
        Slot(0, 1, Memory(WINDOW_S)),
        [id_hash(b"ann", b"%d" % n, 7) + b"abcd" for n in range(6_000)],
    )
    for mark in marks[:3_000]:
        slot.event_ids.room_for(1, 0).add(mark)
    slot = reloaded(slot, Memory(WINDOW_S))
    for mark in marks[3_000:5_000]:
        slot.event_ids.room_for(1, 0).add(mark)
    assert [slot.event_ids.digest(mark[:-4]) for mark in marks] == [b"abcd"] * 5_000 + [None] * 1_000
    assert slot.event_ids.count == 5_000
