"""On a league board that limits entry, a batch must give what its writes give one at a time, seats included."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rankband.v1 import types_pb2 as pb
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import SLOTS, pack_time, slot_of
from rankband_core.model.leagues import is_seated
from rankband_core.model.writes import Action, Evidence, Terms, Write, WriteBatch
from rankband_node.admin.admissions import _stand_in
from rankband_node.rules.decide import decide
from rankband_node.state.entries import apply
from tests.node.test_batches import PLAYERS, Home, batches, order, unordered

DEFINITION = pb.Board(name="b", windows=[pb.WINDOW_DAILY], leagues=["low"], group_size=2, max_attempts=4, max_gain=6)
BOARD = Board(BoardVersion("1" * 12, 1, 7, completed(DEFINITION, 0).SerializeToString()))
LADDER = f"{BOARD.id}/1970-01-01/"


def write(player, score, event_id, action):
    return Write(action, player, BOARD.id, (LADDER,), BOARD.columns.pack(score), pack_time(5), True, event_id)


SCORES = st.builds(
    write,
    st.sampled_from(PLAYERS),
    st.sampled_from([0, 1, 7]),
    st.sampled_from([b"", b"", b"again"]),
    st.sampled_from([Action.ADD, Action.BEST, Action.SET]),
)
WRITES = st.one_of(
    SCORES,
    st.builds(replace, SCORES, evidence=st.just(Evidence(1, 1))),
    st.builds(replace, SCORES, terms=st.sampled_from([Terms(if_absent=True), Terms(if_score=1, free=True)])),
    st.builds(order, st.sampled_from([Action.HIDE, Action.UNHIDE]), st.sampled_from(PLAYERS)),
)


def send(home, writes):
    """It decides twice, as a writer does whose entry is too large, and only the second counts."""
    home.view.boards_by_id[BOARD.id] = BOARD
    decide(WriteBatch.of(writes), home.slots, home.view)
    outcomes, entry, group = decide(WriteBatch.of(writes), home.slots, home.view)
    apply(entry, b"p" * 13, home.slots, group)
    return list(outcomes), [sorted(change.effects) for change in entry.changes]


@settings(max_examples=60)
@given(batches(WRITES))
def test_a_batch_seats_players_as_its_writes_would_one_at_a_time(batches):
    whole, apart = Home(), Home()
    for writes in batches:
        (outcomes, journaled), each = send(whole, writes), [send(apart, [one]) for one in writes]
        assert unordered(outcomes) == unordered([outcome for [outcome], _ in each])
        assert journaled == [effects for _, changes in each for effects in changes]
        assert whole.values == apart.values
    seats = [record[:8] for (table, _), record in whole.values.items() if table.endswith("1970-01-01/")]
    assert all(is_seated(seat) and seats.count(seat) <= 2 for seat in seats)
    assert len(set(seats)) == -(-len(seats) // 2)


def test_a_players_stand_in_is_in_the_slot_that_has_the_places():
    assert [slot_of(_stand_in(BOARD, LADDER, b"p%d" % slot, slot)) for slot in range(SLOTS)] == list(range(SLOTS))
