"""Decides the writes that are not plain: those under a board's rules, a hidden player's, and a moderator's.

Like `decide`, it changes nothing. A held score has one effect, on the player's list in the board's quarantine.
"""

from collections.abc import Callable
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from rankband_core import limits
from rankband_core.errors import Reason
from rankband_core.model import formats, names
from rankband_core.model.boards import Board
from rankband_core.model.formats import Held
from rankband_core.model.keys import unpack_time
from rankband_core.model.names import HIDDEN, hidden_table, is_ladder, ladder_parts, period_of, shown_ladder
from rankband_core.model.score_rules import NO_RULES
from rankband_core.model.writes import Action, Effect, Evidence, Write
from rankband_core.peers.messages import ID_REUSED, Declined, Ruling
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules import anti_cheat, hiding
from rankband_node.rules.anti_cheat import Breach, Pace
from rankband_node.rules.hiding import Tables
from rankband_node.rules.memberships import Records, Value
from rankband_node.rules.operators import SCORING_ACTIONS
from rankband_node.state.event_ids import digest_of, is_reuse
from rankband_node.state.slot import Slot

Scoring = Callable[[Records, Board, Write], list[Effect] | Declined]

_UNUSED_KEPT_US = 30 * 24 * names.HOUR_US
_REVIEWS = (Action.APPROVE, Action.REJECT)
_NOT_HELD = Declined(Reason.SCORE_NOT_HELD, "id: no such score is held; it may have been approved or rejected")
_TOO_LATE = Declined(
    Reason.PERIOD_CLOSED, "id: every period that the score falls in is gone, or has disqualified the player"
)
_TOO_MANY_LADDERS = Declined(Reason.LIMIT_REACHED, "segments: the player has too many that nobody else is in")


class Decision(Struct, gc=False):
    write: Write  # as it is journaled
    effects: list[Effect]
    outcome: list[Effect] | Ruling


class Moderation:
    """For one write. `value` and `tables` show its player as the batch so far leaves them."""

    def __init__(self, view: ShardMap, slot: Slot, value: Value, tables: Tables) -> None:
        self._view = view
        self._slot = slot
        self._value = value
        self._tables = tables
        self.hidden = bool(value(HIDDEN))

    def decide(self, board: Board | None, write: Write, scoring: Scoring, unseen: Scoring) -> Decision | Declined:
        """`scoring` gives a write's usual effects. `unseen` does too, but reads nothing except the slot it is given."""
        if board is None:
            move = hiding.hide if write.action is Action.HIDE else hiding.unhide
            moves = move(write, self._value, self._tables, self._view)
            return Decision(write, moves, moves)
        slot: Records = hiding.AsIfShown(self._value, self._tables) if self.hidden else self._slot

        def score(write: Write) -> list[Effect] | Declined:
            return (unseen if self.hidden else scoring)(slot, board, write)

        if write.action in _REVIEWS:
            return self._review(board, write, score)
        if write.evidence and (held := held_as(write, self._value)):
            # A retry that has outlasted the memory of its event id.
            if is_reuse(digest_of(held.write), digest_of(write)):
                return ID_REUSED
            return Decision(replace(write, action=Action.HOLD), [], Ruling(held=held, duplicate=True))
        effects = score(write)
        if isinstance(effects, Declined):
            return effects
        notes: list[Effect] = []
        if write.evidence and (breach := self._judge(board, write, write.evidence, effects, notes)):
            return self._hold(board, write, write.evidence, breach, notes)
        if not self.hidden:
            return Decision(write, effects + notes if notes else effects, effects)
        if self._too_many_ladders(effects):
            return _TOO_MANY_LADDERS
        outcome = Ruling(_fed(effects), hidden=True) if write.action in SCORING_ACTIONS else effects
        return Decision(write, self._as_stored(effects) + notes, outcome)

    def _judge(
        self, board: Board, write: Write, evidence: Evidence, effects: list[Effect], notes: list[Effect]
    ) -> Breach | None:
        """Adds to `notes` what is to be remembered."""
        breach = None
        if board.rules.verify_keys:
            latest = self._value(table := names.signed_table(board.id))
            if latest:
                times = unpack_time(write.time), unpack_time(latest), evidence.now_us
                breach = anti_cheat.replay_breach(*times, self._slot.event_ids.window_us)
            notes.append((table, latest, max(latest, write.time)))
        if evidence.suspect:
            return "suspect", evidence.suspect
        gain = anti_cheat.gain_of(board, write, effects)
        breach = breach or anti_cheat.score_breach(board, write, effects[0], gain)
        if breach or not board.rules.hourly or evidence.sent_us is None:
            return breach
        # A pace moves to the table of each new hour, so those of past hours can be dropped whole. The router that
        # wrote it may have had a clock ahead of this one's.
        hour = evidence.now_us // names.HOUR_US
        last, current, coming = (names.pace_table(board.id, hour + step) for step in (-1, 0, 1))
        table = coming if self._value(coming) else current
        found = table if self._value(table) else last
        before = self._value(found)
        pace = anti_cheat.paced(board, formats.decode(before, Pace) if before else {}, evidence.sent_us, evidence, gain)
        if isinstance(pace, tuple):
            return pace
        if before and found != table:
            notes.append((found, before, b""))
        notes.append((table, self._value(table), formats.encode(pace)))
        return None

    def _hold(
        self, board: Board, write: Write, evidence: Evidence, breach: Breach, notes: list[Effect]
    ) -> Decision | Declined:
        table = names.held_table(board.id)
        before = self._value(table)
        # The slot comes first, so that an id alone can be found without asking every node.
        held_id = f"{self._slot.number:02x}{xxh3_64_hexdigest(before + formats.encode(write), board.seed)[:12]}"
        scores = held_list(before)
        # The times rise, so that a page token can name a place in the list.
        held_us = max(evidence.now_us, scores[-1].held_us + 1) if scores else evidence.now_us
        scores.append(held := Held(held_id, *breach, held_us, replace(write, evidence=None)))
        after = formats.encode(scores)
        # The second half of the room is for players with nothing held, so those who fill the first shut nobody out.
        room = limits.SLOT_HELD_BYTES_MAX // (2 if before else 1)
        if len(scores) > limits.PLAYER_HELD_MAX or (before and len(after) > limits.PLAYER_HELD_BYTES_MAX):
            return _full("the player's", breach)
        if sum(map(len, self._slot.tables.get(table, {}).values())) >= room:
            return _full("the board's", breach)
        return Decision(replace(write, action=Action.HOLD), [(table, before, after), *notes], Ruling(held=held))

    def _review(
        self, board: Board, write: Write, score: Callable[[Write], list[Effect] | Declined]
    ) -> Decision | Declined:
        assert write.evidence
        table = names.held_table(board.id)
        scores = held_list(before := self._value(table))
        held = next((one for one in scores if one.id == write.evidence.held_id), None)
        if held is None:
            return _NOT_HELD
        scores.remove(held)
        release = (table, before, formats.encode(scores) if scores else b"")
        # It is journaled as the submission itself, under the moderator's name. Unstamped, it keeps its time.
        verdict = replace(write.evidence, reason=write.metadata)
        event = replace(
            held.write, stamped=False, source="", position=0, origin=None, caller=write.caller, evidence=verdict
        )
        if write.action is Action.REJECT:
            return Decision(replace(event, action=Action.REJECT), [release], Ruling())
        periods = dict.fromkeys(ladder_parts(ladder)[1] for ladder in event.ladders)
        event.ladders = tuple(ladder for ladder in event.ladders if not hiding.is_gone(ladder, self._view))
        effects = score(event) if event.ladders else _TOO_LATE
        if isinstance(effects, Declined):
            return _TOO_LATE if effects.reason is Reason.PERIOD_CLOSED else effects
        reached = {ladder_parts(ladder)[1] for ladder, _, _ in _fed(effects)}
        missed = [period for period in periods if period not in reached]
        return Decision(event, [*self._as_stored(effects), release], Ruling(_fed(effects), self.hidden, missed=missed))

    def _as_stored(self, effects: list[Effect]) -> list[Effect]:
        return [(hiding.out_of_sight(table), *values) for table, *values in effects] if self.hidden else effects  # type: ignore[misc]

    def _too_many_ladders(self, effects: list[Effect]) -> bool:
        """A ladder with none but hidden players is not in the map, so the caps on segments do not see it."""
        live = self._view.ladders
        if all(before or table in live for table, before, _ in _fed(effects)):
            return False
        unlisted = [ladder for ladder in map(shown_ladder, self._tables()) if ladder and ladder not in live]
        own = [one for one in unlisted if period_of(one) not in self._view.periods and self._value(hidden_table(one))]
        return len(own) >= limits.HIDDEN_LADDERS_MAX


def has_only_limits(board: Board) -> bool:
    """Whether each of its rules is a limit on one score, and so needs no memory of others."""
    return board.rules._replace(min_score=None, max_score=None, max_gain=None, gain_from=None) == NO_RULES


def is_within_limits(board: Board, slot: Slot, write: Write, effects: list[Effect]) -> bool:
    """On a board that has only limits: whether a moderation would have nothing to say of a score with these effects."""
    if (
        not effects
        or (write.evidence and write.evidence.suspect)
        or slot.value(names.held_table(board.id), write.player)
    ):
        return False
    return not anti_cheat.score_breach(board, write, effects[0], anti_cheat.gain_of(board, write, effects))


def held_as(write: Write, value: Value) -> Held | None:
    """The held score that this write repeats."""
    for held in held_list(value(names.held_table(write.board))) if write.board else ():
        first = held.write
        if write.event_id and write.event_id == first.event_id:
            return held
        if write.source and (write.source, write.position) == (first.source, first.position):
            return held
    return None


def repeated(write: Write, ladders: list[str], value: Value) -> Ruling | None:
    """What a duplicate is told, if it is held or its player hidden."""
    if held := held_as(write, value):
        return Ruling(held=held, duplicate=True)
    if write.action in SCORING_ACTIONS and value(HIDDEN):
        records = [(ladder, value(hidden_table(ladder))) for ladder in ladders]
        return Ruling([(ladder, record, record) for ladder, record in records if record], hidden=True, duplicate=True)
    return None


def lapsed(table: str, view: ShardMap, now_us: int) -> bool:
    """Whether a table can never be read again: an old hour's paces, or what is kept for a period that is over."""
    if (hour := names.pace_hour(table)) is not None:
        # One hour more than is read, for routers whose clocks are behind.
        return hour < now_us // names.HOUR_US - 2
    if period := names.entered_period(table):
        board, name = view.boards_by_id.get(names.board_of(period)), names.period_parts(period)[1]
        if board and (found := board.calendar.named(name)) and period not in view.periods:
            # One that was joined and had no score never closes.
            return period not in view.ladders_of and board.calendar.closes_us(found) + _UNUSED_KEPT_US < now_us
        return view.dropped(period + "/")
    ladder = shown_ladder(table)
    return bool(ladder) and hiding.is_gone(ladder, view)


def held_list(data: bytes) -> list[Held]:
    return formats.decode(data, list[Held]) if data else []


def _fed(effects: list[Effect]) -> list[Effect]:
    """The ladders that were fed come first; then the memberships, and what moved with them."""
    return list(takewhile(lambda effect: is_ladder(effect[0]), effects))


def _full(whose: str, breach: Breach) -> Declined:
    return Declined(Reason.QUARANTINE_FULL, f"score: breaks the rule {breach[0]}, and {whose} quarantine is full")
