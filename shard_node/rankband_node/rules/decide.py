"""Decides a batch of writes. It reads the slots and the map and changes neither, so it can be run again."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, takewhile
from zlib import crc32

from rankband_core import limits
from rankband_core.boards import Board
from rankband_core.calls import ID_REUSED, NO_BOARD, Declined, Duplicate, Outcome, Outcomes, Ruling
from rankband_core.costs import STEP_COST
from rankband_core.errors import Reason
from rankband_core.formats import Action, Change, Effect, Entry, Run, Write
from rankband_core.names import DISPLAY_NAMES, HEADS, held_table, membership_table, period_of
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.memberships import exclusive_segments, followed, place
from rankband_node.rules.operators import combine, edit
from rankband_node.rules.referee import Decision, Referee, repeated
from rankband_node.rules.runs import decide_run
from rankband_node.rules.sources import TOO_MANY_IDS, Sources
from rankband_node.state import erasures
from rankband_node.state.event_ids import digest_of, id_hash, is_reuse
from rankband_node.state.groups import MANY, Group, group_of
from rankband_node.state.slot import Slot

_DELETE, _RENAME, _ANNOTATE = Action.DELETE, Action.RENAME, Action.ANNOTATE
_BOARDLESS = (Action.RENAME, Action.HIDE, Action.UNHIDE)
# Looking at this many tables or values takes about as long as deciding one ladder entry.
_LOOKS_AN_ENTRY = 16
_PLACING_COST = 4  # of a ladder entry that depends on a membership
_NOT_RANKED = Declined(Reason.PLAYER_NOT_RANKED, "player: has no score in this ladder")
_OVERFLOW = Declined(Reason.SCORE_OVERFLOW, "score: the sum does not fit in a signed 64-bit integer")
_CLOSED = Declined(Reason.PERIOD_CLOSED, "time_us: every period that it falls in has closed")
_IN_NO_SEGMENT = Declined(
    Reason.INVALID_FIELD, "segments: the board has no global ranking and the player is in no segment yet, so name one"
)
_JUST_CLOSED = Declined(Reason.NOT_READY, "its period has just closed; send it again, for the next")


def decide(
    calls: Sequence[list[Write] | Run], slots: Sequence[Slot | None], view: ShardMap
) -> tuple[list[Outcomes], Entry, list[Group]]:
    """The outcomes of each call; an entry to journal, which lacks its time and what is confirmed; its runs' players.

    What a write costs can depend on its slot. Once that comes to a step's work, the rest get no outcome.
    """
    batch = _Batch(view, view.periods)
    sources = Sources(batch.decide, batch.duplicate)
    # Calls that wait together have no order, so runs may go first.
    runs = [
        decide_run(call, slots, view, batch.values, batch.digests, sources) if isinstance(call, Run) else None
        for call in calls
    ]

    batch.read_ahead([write for call, run in zip(calls, runs, strict=True) if not run for write in call], slots)

    def one_by_one(writes: Iterable[Write]) -> list[Outcome]:
        return [
            (sources if write.source else batch).decide(slot, write)
            if (slot := slots[crc32(write.player) & 255])
            else None
            for write in takewhile(lambda _: batch.extra_cost < STEP_COST, writes)
        ]

    outcomes = [run[0].records if run else one_by_one(call) for call, run in zip(calls, runs, strict=True)]
    whole = list(filter(None, runs))
    entry = Entry(0, 0, batch.changes, sources.passes, runs=[changes for changes, _ in whole])
    return outcomes, entry, [group for _, group in whole]


def decide_with(
    slot: Slot, write: Write, view: ShardMap, shut: Container[str], values: Mapping[str, bytes]
) -> tuple[Outcome, Change | None]:
    """Decides one write as if only these periods were shut, and its player had these values by table too."""
    batch = _Batch(view, shut)
    for table, value in values.items():
        batch.values[table][write.player] = value
        batch.written[write.player][table] = None
    return batch.decide(slot, write), next(iter(batch.changes), None)


def effects_of(slot: Slot, board: Board, write: Write, view: ShardMap, shut: Container[str]) -> list[Effect] | Declined:
    """What a write that has counted does to this slot, as if only these periods were shut."""
    return _Batch(view, shut)._effects(slot, board, write)


class _Batch:
    """The slots as the writes decided so far would leave them."""

    def __init__(self, view: ShardMap, shut: Container[str]) -> None:
        self.changes: list[Change] = []
        self.extra_cost = 0  # beyond the ladders that the writes name
        self.written: defaultdict[bytes, dict[str, None]] = defaultdict(dict)  # tables by player: see `_tables_of`
        self._indexed = 0  # changes
        self._view = view
        self._hiding = False  # whether the batch has hidden or restored anyone
        self._boards = view.boards_by_id
        self._shut = shut
        self.values: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
        self._still_open: dict[tuple[str, ...], tuple[str, ...]] = {}
        self.digests: dict[bytes, bytes] = {}  # by the hash of an event id
        self._heads: dict[bytes, bytes] = {}

    def read_ahead(self, writes: list[Write], slots: Sequence[Slot | None]) -> None:
        """Only for speed: fetches together what many of the writes would each ask their slots for."""
        if len(writes) < MANY or not (group := group_of([write.player for write in writes], slots)):
            return
        self._heads = dict(zip(group.players, group.values(HEADS), strict=True))
        for ladder, count in Counter(chain.from_iterable([write.ladders for write in writes])).items():
            if 4 * count >= len(writes):
                self.values[ladder] = dict(zip(group.players, group.values(ladder), strict=True)) | self.values[ladder]

    def decide(self, slot: Slot, write: Write) -> Outcome:
        """`decide_run` must leave alone any run that a rule here could stop or change."""
        player = write.player
        board = self._boards.get(write.board)
        if board is None and write.action not in _BOARDLESS:
            return NO_BOARD

        hashed = digest = b""
        if event_id := write.event_id:
            hashed, digest = id_hash(player, event_id, board.seed if board else slot.seed), digest_of(write)
            if first := self.digests.get(hashed) or slot.event_ids.digest(hashed):
                return ID_REUSED if is_reuse(first, digest) else self.duplicate(slot, write)
            if slot.event_ids.count >= limits.SLOT_EVENT_IDS_MAX:
                return TOO_MANY_IDS
        if write.time <= slot.erased_until and (refusal := erasures.refusal(write, slot.erased, slot.tables)):
            return refusal

        outcome: Outcome
        if write.evidence or ((self._hiding or slot.hides(player)) and board):
            if isinstance(decision := self._refereed(slot, board, write), Declined):
                return decision
            write, effects, outcome = decision
        else:
            outcome = self._effects(slot, board, write) if board else self._renaming(slot, write)
            if not isinstance(outcome, list):
                return outcome
            effects = outcome
        for table, _, after in effects:
            self.values[table][player] = after
        if hashed:
            self.digests[hashed] = digest
        head = self._heads.get(player)
        self.changes.append(
            Change(write, effects, slot.heads.get(player, b"") if head is None else head, hashed + digest)
        )
        return outcome

    def _refereed(self, slot: Slot, board: Board | None, write: Write) -> Decision | Declined:
        self._hiding |= board is None
        value = partial(self._value, slot, player=write.player)
        referee = Referee(self._view, slot, value, partial(self._tables_of, slot, write.player))
        decision = referee.decide(board, write, self._effects, partial(effects_of, view=self._view, shut=self._shut))
        if board is None or slot.hides(write.player):
            self.extra_cost += len(slot.tables) // 2
        if board and (isinstance(decision, Declined) or isinstance(decision.outcome, Ruling)):
            # The player's quarantine is read whole, and the slot's is measured.
            if quarantine := slot.tables.get(table := held_table(board.id)):
                self.extra_cost += len(quarantine) // _LOOKS_AN_ENTRY
            self.extra_cost += len(value(table)) // limits.METADATA_BYTES_AN_ENTRY
        return decision

    def _effects(self, slot: Slot, board: Board, write: Write) -> list[Effect] | Declined:
        ladders = self._open(write.ladders) if self._shut else write.ladders
        if write.action is _DELETE:
            return self._removals(slot, board, write, ladders)
        if ladders != write.ladders and write.stamped and not write.source:
            # Stamped again, it falls in the next period. A source's later positions would overtake it.
            return _JUST_CLOSED
        if not ladders:
            return _CLOSED
        if write.action >= _ANNOTATE:
            before = self._value(slot, ladders[0], write.player)
            return [(ladders[0], before, edit(board.columns, before, write))] if before else _NOT_RANKED
        try:
            if exclusive_segments(write.ladders, board.segments.exclusive):
                return self._effects_with_moves(slot, board, write, ladders)
            effects = []
            for ladder in ladders:
                before = self._value(slot, ladder, write.player)
                effects.append((ladder, before, combine(board.columns, before, write)))
        except OverflowError:
            return _OVERFLOW
        return effects

    def _renaming(self, slot: Slot, write: Write) -> list[Effect]:
        return [(DISPLAY_NAMES, self._value(slot, DISPLAY_NAMES, write.player), write.metadata)]

    def _effects_with_moves(
        self, slot: Slot, board: Board, write: Write, ladders: Sequence[str]
    ) -> list[Effect] | Declined:
        def value(table: str) -> bytes:
            return self._value(slot, table, write.player)

        placing = place(write, ladders, board, value, partial(self._ladders_with, slot, write.player))
        if not placing.ladders:
            return _IN_NO_SEGMENT
        self.extra_cost += _PLACING_COST * (len(placing.ladders) + len(placing.moves))
        carried = {new: value(old) for old, new in placing.moves.items()}
        fed = [
            (ladder, value(ladder), combine(board.columns, carried.pop(ladder, b"") or value(ladder), write))
            for ladder in placing.ladders
        ]
        arrivals = [(ladder, value(ladder), record) for ladder, record in carried.items()]
        return [*fed, *placing.memberships, *arrivals, *((ladder, value(ladder), b"") for ladder in placing.moves)]

    def _removals(self, slot: Slot, board: Board, write: Write, ladders: Sequence[str]) -> list[Effect] | Declined:
        if not write.ladders:
            memberships = [membership_table(board.id, name) for name in board.definition.exclusive_dimensions]
            ladders = [*self._ladders_with(slot, write.player, board.id + "/"), *memberships]
        elif not ladders:
            return _CLOSED
        return [(table, before, b"") for table in ladders if (before := self._value(slot, table, write.player))]

    def _open(self, ladders: tuple[str, ...]) -> tuple[str, ...]:
        if (found := self._still_open.get(ladders)) is None:
            found = tuple([ladder for ladder in ladders if period_of(ladder) not in self._shut])
            self._still_open[ladders] = found
        return found

    def _value(self, slot: Slot, table: str, player: bytes) -> bytes:
        value = self.values[table].get(player)
        return slot.value(table, player) if value is None else value

    def _ladders_with(self, slot: Slot, player: bytes, prefix: str, suffix: str = "") -> list[str]:
        """The open ladders whose names start and end so, and in which the player has a record."""
        tables = [name for name in self._tables_of(slot, player) if name.endswith(suffix) and name.startswith(prefix)]
        self.extra_cost += len(tables) // 2
        return [table for table in tables if self._value(slot, table, player) and period_of(table) not in self._shut]

    def _tables_of(self, slot: Slot, player: bytes) -> list[str]:
        """Those in which the player may have a value."""
        for change in self.changes[self._indexed :]:
            self.written[change.write.player].update({table: None for table, _, _ in change.effects})
        self._indexed, tables = len(self.changes), slot.tables
        self.extra_cost += len(tables) // _LOOKS_AN_ENTRY
        return [*tables, *[table for table in self.written[player] if table not in tables]]

    def duplicate(self, slot: Slot, write: Write) -> Duplicate:
        value = partial(self._value, slot, player=write.player)
        ladders = [followed(ladder, value) for ladder in write.ladders]
        if ruling := repeated(write, ladders, value):
            return Duplicate([], ruling)
        records = [(ladder, value(ladder)) for ladder in ladders]
        return Duplicate([(ladder, record, record) for ladder, record in records if record])
