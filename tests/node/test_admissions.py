"""A place is never given back, so only a write that will count may take one, and only a full period may refuse one."""

import pytest
from msgspec.structs import replace

from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Reason, Refused
from rankband_core.model import formats
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import pack_time
from rankband_core.model.writes import Action, Terms, Write, WriteBatch
from rankband_core.peers.messages import NO_BOARD, Declined
from rankband_node.admin.admissions import has_place, would_count
from rankband_node.rules.decide import decide
from rankband_node.rules.entry_limits import FULL
from rankband_node.state.entries import apply
from tests.node.test_batches import Home

BOARD = Board(BoardVersion("1" * 12, 1, 7, completed(pb.Board(name="b", max_entrants=1), 0).SerializeToString()))
SCORE = Write(Action.BEST, b"ann", BOARD.id, (f"{BOARD.id}//",), BOARD.columns.pack(1), pack_time(5), False)


@pytest.mark.parametrize(("source", "counts_later"), [(":topic:0", False), ("file", True)])
def test_a_refused_row_that_is_read_again_takes_a_place_only_if_it_can_count(source, counts_later):
    home, row = Home(), replace(SCORE, source=source, position=1)
    home.view.boards_by_id[BOARD.id] = BOARD
    [outcome], entry, group = decide(WriteBatch.of([replace(row, terms=Terms(admitted=False))]), home.slots, home.view)
    assert outcome.reason is Reason.TOURNAMENT_FULL
    apply(entry, b"p" * 13, home.slots, group)
    assert would_count([row], home.slots, home.view) == [row] * counts_later
    letter = replace(row, source=":topic:1", origin=(source, 1))
    later = replace(row, position=9, after=8)
    for write in (letter, later):
        assert would_count([write], home.slots, home.view) == [write]


def test_a_player_is_told_that_a_period_is_full_only_if_it_is():
    assert has_place([("table", b"", b"\1")])
    assert not has_place(formats.decode(formats.encode(FULL), Declined))
    for outcome in (None, NO_BOARD, Declined(Reason.PERIOD_CLOSED, ""), Declined(Reason.NOT_READY, "")):
        with pytest.raises(Refused):
            has_place(outcome)
