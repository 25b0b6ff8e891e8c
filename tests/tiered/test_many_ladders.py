"""Calls that reach more ladders than one step takes, and what each of many sorted copies holds."""

import pytest

from rankband import submission
from rankband.v1 import coordinator_pb2 as pb
from rankband_core.model.costs import STEP_COST
from rankband_core.model.keys import SLOTS, Layout
from rankband_core.model.names import HEADS
from rankband_node.aside import Priority
from rankband_node.state.slot import Memory, Slot
from rankband_node.tails.sorted_copy import SortedCopy
from tests.harness.up import wait_for


@pytest.fixture
def board(client, new_board):
    yield (name := new_board(no_global=True))
    client.delete_board(name)


def feed(client, board, player, score, segments):
    client.submit_many(
        submission(board, player, score, segments=segments[at : at + 16]) for at in range(0, len(segments), 16)
    )


def totals(client, board):
    return {segment.name: segment.total for segment in client.segments(board).segments}


def test_a_player_in_thousands_of_ladders_is_listed_and_deleted_whole(client, board):
    segments = [f"s{n * 7 % (STEP_COST + 1)}" for n in range(STEP_COST + 1)]
    feed(client, board, "ann", 1, segments)
    found = client.player_entries("ann", board=board)
    assert [(one.ladder.segment, one.rank.total) for one in found] == [(name, 1) for name in sorted(segments)]
    assert client.delete_score(board, "ann").deleted == len(segments)
    assert not totals(client, board)


def test_hundreds_of_tails_are_counted_in_one_call(client, board):
    segments = [f"s{n}" for n in range(250)]
    client.update_board(board, live_top=1)
    for n in range(6):
        feed(client, board, f"p{n}", n, segments[: 250 - n // 5 * 99])
    last = pb.ListBandsRequest(ladder={"board": board, "segment": segments[-1]})
    wait_for(lambda: client.call(last, pb.ListBandsResponse).tail.count)
    assert totals(client, board) == {name: 5 + (n < 151) for n, name in enumerate(segments)}


async def test_a_copy_gives_a_long_id_and_keeps_none():
    slot, ladder, layout = Slot(0, 1, Memory(100)), "0" * 12 + "//", Layout([True])
    own, other = b"a" * 100, b"b" * 100
    for player in [*(b"%d" % n for n in range(500)), own, other]:
        slot.put(HEADS, player, b"\1" * 13)
    slot.put(ladder, own, record := layout.pack(1) + b"\1" * 16)
    assert slot.members.long.keys() == {own, other}
    copy = await SortedCopy(ladder, layout, [slot, *[None] * (SLOTS - 1)]).fill(Priority())
    assert copy.scans([(b"", 2)])[0][0] == [layout.key(record, own)]
    slot.forget(own)
    assert copy.scans([(b"", 2)])[0][0] == []
    assert list(slot.members.player_index.long_ids.values()) == [other]
