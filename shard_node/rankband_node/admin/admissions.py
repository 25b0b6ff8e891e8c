"""Gets places for newcomers to periods that have a cap on entrants, before their writes are decided.

One slot holds all of a period's places, so its home counts them exactly, and they fail over as any record does. A
place is taken by a write of its own, under a keyed hash of the player. Asking again gives the same place, so a crash
between the two writes loses nothing.
"""

from collections import defaultdict

from msgspec.structs import replace

from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Refused
from rankband_core.model.boards import Board
from rankband_core.model.costs import STEP_COST
from rankband_core.model.entrants import place_hash
from rankband_core.model.keys import SLOTS, pack_time, slot_of
from rankband_core.model.names import board_of, period_of
from rankband_core.model.writes import NO_TERMS, Action, Write, WriteBatch
from rankband_core.peers.messages import Declined, Duplicate, Outcome, Submit
from rankband_core.shardmap.view import ShardMap
from rankband_node.home.home import Home
from rankband_node.rules.decide import decide
from rankband_node.rules.entry_limits import FULL, table_of
from rankband_node.rules.operators import SCORING_ACTIONS
from rankband_node.state.slot import Slots

_ENTERING = (*SCORING_ACTIONS, Action.JOIN, Action.GRANT)
_NOT_COUNTED = "the node that counts the period's entrants is down or busy"
# A newcomer is decided three times: on trial, for a place, and in earnest.
_NEWCOMERS_AT_ONCE = STEP_COST // 3
# A CRC is linear, so an ending in place of 000 flips the same bits of any id's slot. These are by those bits.
_ENDINGS = {slot_of(ending) ^ slot_of(b"000"): ending for ending in map(b"%03x".__mod__, range(4096))}


class Admissions:
    def __init__(self, context: Context, home: Home) -> None:
        self._context = context
        self._view = context.view
        self._home = home

    async def admitted(self, writes: WriteBatch) -> WriteBatch:
        """The writes, or the first of them, with whether each newcomer has a place. Raises if that is not known."""
        boards = filter(None, map(self._view.boards_by_id.get, {kind.board for kind in writes.kinds}))
        capped = {board.id: board for board in boards if board.entry and board.entry.max_entrants}
        if not capped:
            return writes
        rows = list(writes)
        newcomers = [n for n, write in enumerate(rows) if write.board in capped and self._is_new(write)]
        if len(newcomers) > _NEWCOMERS_AT_ONCE:
            rows, newcomers = rows[: newcomers[_NEWCOMERS_AT_ONCE]], newcomers[:_NEWCOMERS_AT_ONCE]
        by_period: defaultdict[str, dict[bytes, bool]] = defaultdict(dict)  # whether each player has a place
        for write in would_count([rows[n] for n in newcomers], self._home.slots, self._view):
            by_period[period_of(write.ladders[0])][write.player] = False
        for period, places in by_period.items():
            outcomes = await self.take_places(capped[board_of(period)], period, list(places))
            places.update(zip(list(places), map(has_place, outcomes), strict=True))
        for n in newcomers:
            if (admitted := by_period[period_of(rows[n].ladders[0])].get(rows[n].player)) is not None:
                rows[n] = _marked(rows[n], admitted)
        return WriteBatch.of(rows)

    def _is_new(self, write: Write) -> bool:
        slot = self._home.slots[slot_of(write.player)]
        if not (slot and write.ladders and write.action in _ENTERING):
            return False
        return not slot.value(table_of(write), write.player)

    async def take_places(self, board: Board, period: str, players: list[bytes]) -> list[Outcome]:
        slot, time = slot_of(period.encode()) % SLOTS, pack_time(self._context.clock.now_us())
        writes = [
            Write(Action.ADMIT, _stand_in(board, period, player, slot), board.id, (period + "/",), b"", time, True)
            for player in players
        ]
        outcomes: list[Outcome] = []
        while len(outcomes) < len(writes):
            call = Submit(WriteBatch.of(writes[len(outcomes) :]))
            try:
                reply = await self._context.peers.attempt(self._view.slots[slot].incarnation, call)
            except Failure:
                reply = None
            if not reply:
                raise Refused(_NOT_COUNTED)
            outcomes += reply
        return outcomes


def would_count(rows: list[Write], slots: Slots, view: ShardMap) -> list[Write]:
    """Those that would count with a place. A retry must take none, nor must a write that is refused, now or before."""
    # The write that one comes after may be missing here, and only delays it.
    trial = [replace(_marked(write, True), after=0) for write in rows]
    outcomes: list[Outcome] = []
    while len(outcomes) < len(trial):
        outcomes += decide(WriteBatch.of(trial[len(outcomes) :]), slots, view)[0]
    return [write for write, one in zip(rows, outcomes, strict=True) if not isinstance(one, Declined | Duplicate)]


def has_place(outcome: Outcome) -> bool:
    """Raises unless the answer is a place or a full period.

    The counting node may know of a close or a deletion before this one does. The write must then be decided again.
    """
    if outcome != FULL and not isinstance(outcome, list):
        raise Refused(_NOT_COUNTED)
    return outcome != FULL


def _marked(write: Write, admitted: bool) -> Write:
    return replace(write, terms=replace(write.terms or NO_TERMS, admitted=admitted))


def _stand_in(board: Board, period: str, player: bytes, slot: int) -> bytes:
    """An id in that slot which stands for the player."""
    hashed = place_hash(board.seed, period, player)
    return hashed + _ENDINGS[slot_of(hashed + b"000") ^ slot]
