"""A batch must give what its writes give one at a time, and what plain dictionaries would."""

from collections import defaultdict
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import Reason
from rankband_core.model import formats
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion, Entry, Erasure
from rankband_core.model.keys import SLOTS, pack_time, player_digest, slot_of
from rankband_core.model.names import is_ladder
from rankband_core.model.writes import Action, Evidence, Write, WriteBatch
from rankband_core.peers.messages import Declined, Duplicate, Ruling
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import journals
from rankband_node.rules.decide import _Batch, decide
from rankband_node.state import erasures
from rankband_node.state.entries import apply, note_keys
from rankband_node.state.slot import Memory, Slot

DEFINITION = pb.Board(name="b", max_gain=6, exclusive_dimensions=["clan"], windows=[pb.WINDOW_ALL, pb.WINDOW_DAILY])
BOARD = Board(BoardVersion("0" * 12, 1, 7, completed(DEFINITION, 0).SerializeToString()))
LADDERS = (f"{BOARD.id}//", f"{BOARD.id}/1970-01-01/")
CLANS = [(LADDERS[0], LADDERS[0] + clan) for clan in ("clan:a", "clan:b", "clan:")]
# The last two share a slot with the first, so that a source's positions depend on each other.
PLAYERS = (b"ann", b"bob", b"an", *[one for n in range(999) if slot_of(one := b"p%d" % n) == slot_of(b"ann")][:2])
NUMBERS = [slot_of(player) for player in PLAYERS]


def write(player, score=1, time=5, event_id=b"e", metadata=b"", action=Action.ADD, ladders=LADDERS, stamped=True):
    packed = BOARD.columns.pack(score), pack_time(time)
    return Write(action, player, BOARD.id, ladders, *packed, stamped, event_id, metadata, caller=f"to {player}")


def order(action, player):
    return Write(action, player, "", (), b"", pack_time(1), True, evidence=Evidence(1))


def scores(ladders):
    return st.builds(
        write,
        st.sampled_from(PLAYERS),
        st.sampled_from([0, 1, 2, -3, 5, 7, 2**62]),
        st.integers(1, 9),
        st.just(b"") | st.integers(0, 9).map(b"%d".__mod__),
        st.sampled_from([b"", b"m"]),
        st.sampled_from([Action.ADD, Action.BEST, Action.SET, Action.REPLACE]),
        st.sampled_from(ladders),
        st.booleans(),
    )


PLAIN = scores([LADDERS, LADDERS[:1], LADDERS[1:]])
ANY = st.one_of(
    PLAIN,
    scores(CLANS),
    PLAIN.map(lambda one: replace(one, evidence=Evidence(1, 1))),
    st.builds(
        replace,
        PLAIN,
        source=st.sampled_from(["file", ":topic:0"]),
        position=st.integers(1, 9),
        after=st.integers(0, 2),
    ),
    st.builds(replace, PLAIN, action=st.just(Action.DELETE), ladders=st.sampled_from([(), LADDERS[:1]])),
    st.builds(order, st.sampled_from([Action.HIDE, Action.UNHIDE]), st.sampled_from(PLAYERS)),
)


def batches(writes):
    return st.lists(st.lists(writes, min_size=1, max_size=12), min_size=1, max_size=3)


class Home:
    def __init__(self):
        self.view = ShardMap(registry=None)
        self.view.boards_by_id[BOARD.id] = BOARD
        memory = Memory(100)
        self.slots = [Slot(n, 1, memory) if n in NUMBERS else None for n in range(SLOTS)]
        self.keys, self.journal = defaultdict(dict), []

    def send(self, *writes):
        batch = WriteBatch.joined([WriteBatch.of(writes[:2]), WriteBatch.of(writes[2:])])
        outcomes, entry, group = decide(batch, self.slots, self.view)
        self.data = formats.encode(entry)
        entry = journals.read_entry(self.data)
        apply(entry, b"p" * 13, self.slots, group)
        note_keys(entry.changes, lambda table: BOARD.columns if is_ladder(table) else None, self.keys)
        self.journal += [(change.write, sorted(change.effects), change.mark) for change in entry.changes]
        return list(outcomes)

    def send_packed(self, writes):
        with patch("rankband_node.state.slot._PACKED_MIN", 1):
            outcomes = self.send(*writes)
            for slot in filter(None, self.slots):
                slot.repack()
        return outcomes

    @property
    def values(self):
        tables = [item for slot in self.slots if slot for item in slot.tables.items()]
        return {(name, player): value for name, table in tables for player, value in table.items()}

    @property
    def state(self):
        slots = [(slot.heads, slot.event_ids.count, slot.sources, slot.refusals) for slot in self.slots if slot]
        return self.values, slots, self.journal, {ladder: keys for ladder, keys in self.keys.items() if keys}


def unordered(outcomes):
    """A deletion finds a player's tables in the order that their slot happens to have them."""
    return [sorted(one) if isinstance(one, list) else one for one in outcomes]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(batches(ANY))
def test_a_batch_does_what_its_writes_would_one_at_a_time(batches):
    whole, apart = Home(), Home()
    for writes in batches:
        with patch.object(_Batch, "_unsettled", lambda _: [0]):  # Each is put to every rule.
            right = [apart.send(one)[0] for one in writes]
        assert unordered(whole.send_packed(writes)) == unordered(right)
        assert whole.state == apart.state


def naive(ranked, seen, one):
    """The twin: each player's score, time reached and latest time, as numbers."""
    score, time = BOARD.columns.score(one.score), int.from_bytes(one.time)
    if one.event_id and (one.player, one.event_id) in seen:
        return
    new = {}
    for key in [(ladder, one.player) for ladder in one.ladders]:
        if key not in ranked:
            new[key] = score, time, time
            continue
        old, reached, latest = ranked[key]
        at = max(time, latest + 1) if one.stamped else time
        if one.action is Action.ADD:
            new[key] = (old + score, max(at, reached), latest if at < reached else max(at, latest)) if score else None
        elif one.action is Action.BEST:
            new[key] = (score, at, max(at, latest)) if (-score, at) < (-old, reached) else None
        elif score == old:
            new[key] = old, min(at, reached) if one.action is Action.SET else reached, max(at, latest)
        elif one.action is Action.REPLACE or (at, score) > (latest, old):
            new[key] = score, at, max(at, latest)
    if all(value[0] <= limits.SCORE_MAX for value in new.values() if value):
        ranked.update({key: value for key, value in new.items() if value})
        seen.add((one.player, one.event_id))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(batches(PLAIN))
def test_a_batch_scores_as_a_dictionary_of_numbers_would(batches):
    home, ranked, seen, layout = Home(), {}, set(), BOARD.columns
    for writes in batches:
        home.send_packed(writes)
        for one in writes:
            naive(ranked, seen, one)
    found = {key: (layout.score(one), *map(int.from_bytes, layout.parts(one)[1:])) for key, one in home.values.items()}
    assert found == ranked
    present = {(ladder, key) for ladder, keys in home.keys.items() for key in keys if keys[key]}
    assert present == {(ladder, layout.key(record, player)) for (ladder, player), record in home.values.items()}


def begin_erasing(home, _):
    key = b"k" * 16
    home.slots[slot_of(b"bob")].tables[erasures.ERASING][b"bob"] = pack_time(1)
    erasure = Erasure(slot_of(b"bob"), key, player_digest(key, b"bob"), pack_time(1))
    apply(Entry(0, 0, erasures=[erasure]), b"", home.slots)


OBSTACLES = {
    "hidden": (lambda home, _: home.send(order(Action.HIDE, b"bob")), [list, Ruling]),
    "an erasure": (begin_erasing, [list, Reason.NOT_READY]),
    "a slot that has left": (lambda home, _: home.slots.__setitem__(slot_of(b"bob"), None), [list, type(None)]),
    "a retry": (lambda home, _: home.send(write(b"bob")), [list, Duplicate]),
    "a closing period": (lambda home, _: home.view.periods.__setitem__(LADDERS[1][:-1], 1), [Reason.NOT_READY] * 2),
    "a deleted board": (lambda home, _: home.view.boards_by_id.clear(), [Reason.BOARD_NOT_FOUND] * 2),
    "no room for ids": (lambda _, patch: patch.setattr(limits, "SLOT_EVENT_IDS_MAX", 0), [Reason.LIMIT_REACHED] * 2),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_rule_stops_only_the_writes_that_it_concerns(obstacle, monkeypatch):
    home, (put_in_place, fates) = Home(), OBSTACLES[obstacle]
    put_in_place(home, monkeypatch)
    outcomes = home.send(write(b"ann"), write(b"bob"))
    assert [one.reason if isinstance(one, Declined) else type(one) for one in outcomes] == fates


def test_writes_that_search_many_tables_are_decided_a_step_at_a_time():
    home = Home()
    home.slots[slot_of(b"ann")].tables.update({f"{BOARD.id}//tag:{n}": {} for n in range(20_000)})
    outcomes = home.send(*[write(b"ann", event_id=b"", ladders=CLANS[n % 2]) for n in range(100)])
    assert 1 < len(outcomes) == len(home.journal) < 10


def test_a_player_is_cut_out_of_an_entry_and_nobody_else_is():
    home = Home()
    home.send(*map(write, PLAYERS), write(b"ann", 2, 6, b"f", b"secret", ladders=(LADDERS[0] + "own",)))
    cut = journals.without(home.data, b"ann")
    assert not any(word in cut for word in (b"ann", b"secret", b"own"))
    others = [one for one in journals.read_entry(home.data).changes if one.write.player != b"ann"]
    assert list(journals.read_entry(cut).changes) == others
