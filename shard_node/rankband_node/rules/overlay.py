"""Works out one write's effects, on its slot as the earlier writes of a batch would leave it."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from functools import partial
from operator import itemgetter

from rankband.scores import format_of, format_score
from rankband_core import limits
from rankband_core.errors import Reason
from rankband_core.model.boards import Board
from rankband_core.model.entrants import EntryLimits
from rankband_core.model.names import DISPLAY_NAMES, HIDDEN, held_table, membership_table, period_of, place_table
from rankband_core.model.segments import is_omitted
from rankband_core.model.writes import Action, Effect, Terms, Write, WriteKind
from rankband_core.peers.messages import Declined, Duplicate, Ruling
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules import entry_limits
from rankband_node.rules.memberships import Records, exclusive_segments, followed, place
from rankband_node.rules.moderation import Decision, Moderation, repeated
from rankband_node.rules.operators import SCORING_ACTIONS, combine_seated, edit
from rankband_node.state.slot import Slot

_AFTER = itemgetter(2)
_DELETE, _ANNOTATE = Action.DELETE, Action.ANNOTATE
_ENTERING = (Action.JOIN, Action.GRANT, Action.ADMIT)
_PLACE = b"\1"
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


def effects_of(
    slot: Records, board: Board, write: Write, view: ShardMap, shut: Container[str]
) -> list[Effect] | Declined:
    """What a write that has counted does to this slot, as if only these periods were shut."""
    return Overlay(view, shut).effects(slot, board, write)


class Overlay:
    def __init__(self, view: ShardMap, shut: Container[str]) -> None:
        self.extra_cost = 0  # beyond the ladders that the writes name
        self.values: defaultdict[bytes, dict[str, bytes]] = defaultdict(dict)  # by player and table
        self._view = view
        self._shut = shut
        self._still_open: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._admitted: Counter[str] = Counter()  # by table of places

    def feeds_as_named(self, board: Board, kind: WriteKind) -> bool:
        """Whether such writes are scores for just the ladders that they name, whoever their player is."""
        if kind.action not in SCORING_ACTIONS or not kind.ladders or _has_memberships(board, kind.ladders):
            return False
        return not self._shut or self._open(kind.ladders) == kind.ladders

    def record(self, player: bytes, effects: list[Effect]) -> None:
        self.values[player].update({table: after for table, _, after in effects})

    def decide(self, slot: Slot, board: Board | None, write: Write, scored: list[Effect]) -> Decision | Declined:
        """`scored` has its effects by the records in the slot, if those are known."""
        if board and write.action in _ENTERING:
            return self._entering(slot, board, write)
        decision = self._moderated(slot, board, write, scored)
        if board and board.entry and write.action in SCORING_ACTIONS and isinstance(decision, Decision):
            return self._within_limits(slot, board.entry, write, decision)
        return decision

    def _entering(self, slot: Slot, board: Board, write: Write) -> Decision | Declined:
        if not self._open(write.ladders):
            return _CLOSED
        entry, value = board.entry or EntryLimits(False, 0, 0), partial(self._value, slot, player=write.player)
        if write.action is not Action.ADMIT:
            effect = entry_limits.enter(entry, write, value)
            return effect if isinstance(effect, Declined) else Decision(write, [effect], [effect])
        if not (before := value(table := place_table(period_of(write.ladders[0])))):
            if 0 < entry.max_entrants <= len(slot.held(table)) + self._admitted[table]:
                return entry_limits.FULL
            self._admitted[table] += 1
        return Decision(write, effects := [(table, before, _PLACE)], effects)

    def _within_limits(self, slot: Slot, entry: EntryLimits, write: Write, decision: Decision) -> Decision | Declined:
        """A score uses its attempt when it comes, also if it is held."""
        outcome, value = decision.outcome, partial(self._value, slot, player=write.player)
        if isinstance(outcome, Ruling) and outcome.duplicate:
            outcome.entrant = value(entry_limits.table_of(write))
            return decision
        if isinstance(effect := entry_limits.enter(entry, write, value), Declined):
            return effect
        effects = [*decision.effects, effect]
        if isinstance(outcome, Ruling):
            outcome.entrant = effect[2]
        else:
            outcome = effects if outcome is decision.effects else [*outcome, effect]
        return Decision(decision.write, effects, outcome)

    def _moderated(self, slot: Slot, board: Board | None, write: Write, scored: list[Effect]) -> Decision | Declined:
        player = write.player

        def effects(slot: Records, board: Board, write: Write) -> list[Effect] | Declined:
            if scored and player not in self.values and not write.terms:
                return _unless_overflow(scored)
            return self.effects(slot, board, write)

        if not (write.evidence or (board and self._value(slot, HIDDEN, player))):
            found = effects(slot, board, write) if board else self._renaming(slot, write)
            return found if isinstance(found, Declined) else Decision(write, found, found)
        moderation = Moderation(
            self._view, slot, lambda table: self._value(slot, table, player), lambda: self._tables_of(slot, player)
        )
        decision = moderation.decide(board, write, effects, self._unseen_effects)
        if board is None or moderation.hidden:
            self.extra_cost += len(slot.tables) // 2
        if board and (isinstance(decision, Declined) or isinstance(decision.outcome, Ruling)):
            # The player's quarantine is read whole, and the slot's is measured.
            self.extra_cost += len(slot.held(table := held_table(board.id))) // _LOOKS_AN_ENTRY
            self.extra_cost += len(self._value(slot, table, player)) // limits.METADATA_BYTES_AN_ENTRY
        return decision

    def _unseen_effects(self, slot: Records, board: Board, write: Write) -> list[Effect] | Declined:
        return effects_of(slot, board, write, self._view, self._shut)

    def effects(self, slot: Records, board: Board, write: Write) -> list[Effect] | Declined:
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
        if _has_memberships(board, write.ladders):
            return self._effects_with_moves(slot, board, write, ladders)
        befores = [(ladder, self._value(slot, ladder, write.player)) for ladder in ladders]
        if write.terms and (unmet := _unmet(board, write.terms, befores[0][1])):
            return unmet
        return _unless_overflow([(ladder, before, _combined(board, before, write)) for ladder, before in befores])

    def _renaming(self, slot: Slot, write: Write) -> list[Effect]:
        return [(DISPLAY_NAMES, self._value(slot, DISPLAY_NAMES, write.player), write.metadata)]

    def _effects_with_moves(
        self, slot: Records, board: Board, write: Write, ladders: Sequence[str]
    ) -> list[Effect] | Declined:
        def value(table: str) -> bytes:
            return self._value(slot, table, write.player)

        placing = place(write, ladders, board, value, partial(self._ladders_with, slot, write.player))
        if not placing.ladders:
            return _IN_NO_SEGMENT
        self.extra_cost += _PLACING_COST * (len(placing.ladders) + len(placing.moves))
        carried = {new: value(old) for old, new in placing.moves.items()}
        first = placing.ladders[0]
        if write.terms and (unmet := _unmet(board, write.terms, carried.get(first) or value(first))):
            return unmet
        fed = [
            (ladder, value(ladder), _combined(board, carried.pop(ladder, b"") or value(ladder), write))
            for ladder in placing.ladders
        ]
        if isinstance(declined := _unless_overflow(fed), Declined):
            return declined
        arrivals = [(ladder, value(ladder), record) for ladder, record in carried.items()]
        return [*fed, *placing.memberships, *arrivals, *((ladder, value(ladder), b"") for ladder in placing.moves)]

    def _removals(self, slot: Records, board: Board, write: Write, ladders: Sequence[str]) -> list[Effect] | Declined:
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

    def _value(self, slot: Records, table: str, player: bytes) -> bytes:
        value = self.values[player].get(table) if player in self.values else None
        return slot.value(table, player) if value is None else value

    def _ladders_with(self, slot: Records, player: bytes, prefix: str, suffix: str = "") -> list[str]:
        """The open ladders whose names start and end so, and in which the player has a record."""
        tables = [name for name in self._tables_of(slot, player) if name.endswith(suffix) and name.startswith(prefix)]
        self.extra_cost += len(tables) // 2
        return [table for table in tables if self._value(slot, table, player) and period_of(table) not in self._shut]

    def _tables_of(self, slot: Records, player: bytes) -> list[str]:
        """Those in which the player may have a value."""
        self.extra_cost += len(tables := slot.tables) // _LOOKS_AN_ENTRY
        return [*tables, *[table for table in self.values.get(player, ()) if table not in tables]]

    def duplicate(self, slot: Slot, write: Write) -> Duplicate:
        value = partial(self._value, slot, player=write.player)
        ladders = [followed(ladder, value) for ladder in write.ladders]
        board = self._view.boards_by_id.get(write.board)
        entrant = value(entry_limits.table_of(write)) if board and board.entry and ladders else b""
        if ruling := repeated(write, ladders, value):
            return Duplicate([], ruling, entrant)
        records = [(ladder, value(ladder)) for ladder in ladders]
        return Duplicate([(ladder, record, record) for ladder, record in records if record], None, entrant)


def _has_memberships(board: Board, ladders: tuple[str, ...]) -> bool:
    # The board may have had exclusive dimensions when the write was packed. Their stand-ins come last.
    exclusive = board.segments.exclusive
    return bool((exclusive or is_omitted(ladders[-1])) and exclusive_segments(ladders, exclusive))


def _unmet(board: Board, terms: Terms, record: bytes) -> Declined | None:
    """Refuses a conditional write, unless the player's record in its first ladder is as it expects."""
    score, column = board.columns.score(record) if record else None, board.definition.columns[0]
    if (terms.if_absent and record) or terms.if_score not in (None, score):
        has = "no score" if score is None else format_score(score, column.decimals, format_of(column))
        return Declined(
            Reason.CONDITION_FAILED, f"{'if_absent' if terms.if_absent else 'if_score'}: the player has {has}"
        )
    return None


def _combined(board: Board, old: bytes, write: Write) -> bytes:
    return combine_seated(board.columns, write, old, write.score, write.time, write.metadata)


def _unless_overflow(effects: list[Effect]) -> list[Effect] | Declined:
    return effects if all(map(_AFTER, effects)) else _OVERFLOW
