"""Each position of a partition has one fate."""

import random

import pytest

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.topics import position_of
from rankband_core.errors import Reason
from rankband_core.model import formats
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion, Entry
from rankband_core.model.keys import SLOTS, pack_time, slot_of
from rankband_core.model.writes import Action, Write, WriteBatch, refusal
from rankband_core.peers.messages import Declined, Duplicate
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.decide import decide
from rankband_node.state.entries import apply
from rankband_node.state.slot import Memory, Slot
from tests.node.slots import reloaded

BOARD = Board(BoardVersion("0" * 12, 1, 7, completed(pb.Board(name="b"), 0).SerializeToString()))
LADDER, SOURCE, ANN = f"{BOARD.id}//", ":topic:0", slot_of(b"ann")


def write(position, score=1, **more):
    packed = BOARD.columns.pack(score)
    return Write(
        Action.ADD, b"ann", BOARD.id, (LADDER,), packed, pack_time(0), False, source=SOURCE, position=position, **more
    )


def refused(position, **more):
    return refusal(write(position, **more), Reason.BOARD_NOT_FOUND)


class Home:
    """Every batch goes through the stored formats, as in a recovery."""

    def __init__(self):
        self.view = ShardMap(registry=None)
        self.view.boards_by_id[BOARD.id] = BOARD
        self.slots = [None] * SLOTS
        self.slots[ANN] = Slot(ANN, 1, Memory(100))

    def send(self, *writes):
        outcomes, entry, _ = decide(WriteBatch.of(writes), self.slots, self.view)
        apply(formats.decode(formats.encode(entry), Entry), b"pointer", self.slots)
        self.slots[ANN] = reloaded(self.slots[ANN], Memory(100))
        return [_fate(outcome) for outcome in outcomes]

    @property
    def total(self):
        return BOARD.columns.score(self.slots[ANN].value(LADDER, b"ann"))


def _fate(outcome):
    if isinstance(outcome, Declined):
        return outcome.reason if outcome.final else "again"
    return "duplicate" if isinstance(outcome, Duplicate) else "counted"


def test_nothing_passes_a_write_that_waits_for_room_for_its_event_id(monkeypatch):
    home, writes = Home(), [write(1), write(2, event_id=b"a", after=1), write(5, after=2)]
    with monkeypatch.context() as patch:
        patch.setattr(limits, "SLOT_EVENT_IDS_MAX", 0)
        assert home.send(*writes) == ["counted", "again", "again"]
        assert home.send(writes[2]) == ["again"]
    assert home.send(*writes) == ["duplicate", "counted", "counted"]


def test_a_duplicate_by_its_id_stays_one_when_the_id_is_forgotten():
    home = Home()
    assert home.send(write(1, event_id=b"a"), write(2, event_id=b"a")) == ["counted", "duplicate"]
    home.slots[ANN].event_ids.forget_old(10**12)
    assert home.send(write(2, event_id=b"a")) == ["duplicate"]


def test_a_record_that_counted_gets_no_letter_from_a_sender_that_would_refuse_it():
    home = Home()
    assert home.send(write(1), refused(1)) == ["counted", "duplicate"]


def test_a_letter_whose_refusal_is_forgotten_is_not_guessed_at(monkeypatch):
    monkeypatch.setattr(limits, "SOURCE_REFUSALS_MAX", 2)
    home = Home()
    home.send(refused(1), refused(2), refused(3))
    letters = [write(4, origin=(SOURCE, 1)), write(5, origin=(SOURCE, 2)), write(6, origin=(":other:0", 1))]
    assert home.send(*letters) == [Reason.NOT_POSSIBLE, "counted", Reason.NOT_POSSIBLE]
    assert home.send(*letters) == [Reason.NOT_POSSIBLE, "duplicate", Reason.NOT_POSSIBLE]


def test_offsets_that_are_used_again_in_a_later_epoch_count():
    home, records = Home(), [write(position_of(*record)) for record in ((0, 3), (1, 3), (1, 4), (2, 4))]
    assert [home.send(record) for record in records] == [["counted"]] * 4
    assert home.send(*records) == ["duplicate"] * 4


@pytest.mark.parametrize("size", [1, 4])
def test_records_that_were_decided_by_offset_alone_keep_their_fates(size):
    home, positions = Home(), [position_of(offset, 7) for offset in range(6)]
    home.send(write(1), refused(2), write(3))
    records = [write(position, after=after) for position, after in zip(positions[:4], [0, *positions], strict=False)]
    for last in ("counted", "duplicate"):
        fates = [fate for at in range(0, 4, size) for fate in home.send(*records[at : at + size])]
        assert fates == ["duplicate", Reason.BOARD_NOT_FOUND, "duplicate", last]
    letters = write(positions[4], origin=(SOURCE, positions[1])), write(positions[5], origin=(SOURCE, 2))
    assert (home.send(*letters), home.total) == (["counted", "duplicate"], 4)


@pytest.mark.parametrize("seed", range(30))
def test_every_record_counts_once_among_rival_senders_and_letters_sent_again(seed):
    """Record n is worth 4^n, so a total shows how often each counted."""
    chance, home, count = random.Random(seed), Home(), 25
    topic = [(n, None) for n in range(count)]  # which record, and its origin if it is a letter
    committed, letters = 0, set()

    def batch(start, stop, refusing):
        return [
            (refused if chance.random() < refusing else write)(
                at + 1, score=4 ** topic[at][0], origin=topic[at][1], after=at
            )
            for at in range(start, min(stop, len(topic)))
        ]

    def read(stop, refusing):
        fates = home.send(*batch(committed, stop, refusing))
        letters.update(topic[at][0] for at, fate in enumerate(fates, committed) if isinstance(fate, Reason))
        return committed + len(fates)

    for _ in range(60):
        start = chance.randrange(len(topic))
        home.send(*batch(start, start + 4, 0.5))  # a sender that is stale or early, and writes no letters
        committed = read(committed + chance.randrange(6), 0.4) if chance.random() < 0.9 else 0
        if letters and chance.random() < 0.3:
            sent = chance.choice(sorted(letters))
            letters.remove(sent)
            topic += [(sent, (SOURCE, sent + 1))] * chance.randint(1, 2)
    committed = read(len(topic), 0)
    topic += [(n, (SOURCE, n + 1)) for n in sorted(letters)]
    read(len(topic), 0)
    assert home.total == sum(4**n for n in range(count))
