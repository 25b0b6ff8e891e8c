"""Decides a batch of writes. It reads the slots and the map and changes neither, so it can be run again.

1. Each of `_REFUSALS` reads columns, and gives the writes that it refuses.
2. The operator is applied to the ladder entries of all scores, from the records in the slots.
3. The writes that depend on an earlier one, or on more than those records, are settled in order.
4. On a board with leagues, new records are given seats.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from functools import partial
from itertools import chain, compress, count
from operator import not_
from typing import Any

from rankband_core import limits
from rankband_core.model.costs import STEP_COST
from rankband_core.model.formats import ID_HASH_BYTES, Entry
from rankband_core.model.names import HEADS, HIDDEN
from rankband_core.model.writes import Action, Change, Changes, Effect, Effects, Write, WriteBatch, picker
from rankband_core.peers.messages import ID_REUSED, NO_BOARD, Declined, Outcome, Outcomes
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.moderation import has_only_limits, is_within_limits
from rankband_node.rules.operators import combine, combine_seated
from rankband_node.rules.overlay import Overlay
from rankband_node.rules.seating import Seating
from rankband_node.rules.sources import TOO_MANY_IDS, Sources, out_of_line
from rankband_node.state import erasures
from rankband_node.state.event_ids import is_reuse, marks_of
from rankband_node.state.groups import Group, group_in, group_of, served
from rankband_node.state.slot import Slot, Slots

_BOARDLESS = (Action.RENAME, Action.HIDE, Action.UNHIDE)
_Refused = Iterator[tuple[int, Declined]]


def decide(writes: WriteBatch, slots: Slots, view: ShardMap) -> tuple[Outcomes, Entry, Group | None]:
    """The outcomes; an entry to journal, which lacks its time and what is confirmed; and its players, if known.

    What a write costs can depend on its slot. Once that comes to a step's work, the rest get no outcome.
    """
    if group := group_of(writes.players, slots):
        outcomes, entry = _Batch(writes, group, view, Overlay(view, view.periods)).decide(seats=True)
        return outcomes, entry, group if len(entry.changes) == len(writes) else None
    if not (here := served(writes.players, slots)):
        return Outcomes.of([None] * len(writes)), Entry(0, 0), None
    found, entry, group = decide(writes.some(here), slots, view)
    absent = sorted(set(range([*here, len(writes)][len(found)])).difference(here))
    return Outcomes.merged([(here[: len(found)], found), (absent, Outcomes.of([None] * len(absent)))]), entry, group


def decide_with(
    slot: Slot, write: Write, view: ShardMap, shut: Container[str], values: Mapping[str, bytes]
) -> tuple[Outcome, Change | None]:
    """Decides one write as if only these periods were shut, and its player had these values by table too.

    It gives no seat: the home's seater does that afterwards.
    """
    overlay = Overlay(view, shut)
    overlay.values[write.player].update(values)
    [outcome], entry = _Batch(WriteBatch.of([write]), group_in(slot, [write.player]), view, overlay).decide()
    return outcome, next(iter(entry.changes), None)


def _boards_gone(writes: WriteBatch, group: Group, view: ShardMap) -> _Refused:
    gone = [kind.board not in view.boards_by_id and kind.action not in _BOARDLESS for kind in writes.kinds]
    return ((n, NO_BOARD) for n, index in enumerate(writes.which if any(gone) else ()) if gone[index])


def _no_room_for_ids(writes: WriteBatch, group: Group, view: ShardMap) -> _Refused:
    full = {slot for slot in group.slots if slot.event_ids.count >= limits.SLOT_EVENT_IDS_MAX}
    return (
        (n, TOO_MANY_IDS) for n, slot in enumerate(group.homes if full else ()) if slot in full and writes.event_ids[n]
    )


def _erased(writes: WriteBatch, group: Group, view: ShardMap) -> _Refused:
    if (horizon := max([slot.erased_until for slot in group.slots], default=b"")) and min(writes.times) <= horizon:
        for n, write, slot in zip(count(), writes, group.homes):
            if write.time <= slot.erased_until and (refusal := erasures.refusal(write, slot.erased, slot.tables)):
                yield n, refusal


# Where several refuse a write, the last stands. A retry of one that has counted is never refused.
_REFUSALS = (_erased, _no_room_for_ids, _boards_gone)


def _repeated(players: list[bytes]) -> set[bytes]:
    if len(set(players)) == len(players):
        return set()
    return {player for player, times in Counter(players).items() if times > 1}


class _Batch:
    def __init__(self, writes: WriteBatch, group: Group, view: ShardMap, overlay: Overlay) -> None:
        self._writes = writes
        self._group = group
        self._overlay = overlay
        self._boards = [view.boards_by_id.get(kind.board) for kind in writes.kinds]
        self._view = view
        self._has_leagues = self._limits_entry = False
        for board in filter(None, set(self._boards)):
            self._has_leagues |= board.leagues is not None
            self._limits_entry |= board.entry is not None
        self._refusals = dict(chain.from_iterable(rule(writes, group, view) for rule in _REFUSALS))
        self._marks = marks_of(writes, [board.seed if board else None for board in self._boards], group.homes)
        self._digests = group.remembered(self._marks)  # by the hash of an event id
        self._scored = self._score()
        self._repeated = _repeated(writes.players)
        # What settling has found, by index.
        self._effects: dict[int, list[Effect]] = {}  # where they are not those that were scored
        self._accepted: dict[int, Write] = {}  # as they are journaled

    def decide(self, seats: bool = False) -> tuple[Outcomes, Entry]:
        writes, overlay, unsettled = self._writes, self._overlay, self._unsettled()
        rows, scored = (list(writes.some(unsettled)), self._scored.some(unsettled)) if unsettled else ((), ())
        sources, others, stop = Sources(overlay.duplicate), dict[int, Outcome](), len(writes)
        for n, write, effects in zip(unsettled, rows, scored, strict=True):
            slot = self._group.homes[n]
            if write.source:
                outcome = sources.decide(slot, write, partial(self._settle, n, effects, slot))
            else:
                outcome = self._settle(n, effects, slot, write)
            if n not in self._accepted or outcome is not self._effects.get(n, effects):
                others[n] = outcome
            if overlay.extra_cost >= STEP_COST:
                stop = n + 1
                break
        all_effects = self._scored.replaced(self._effects)
        if any(self._accepted.get(n, write) is not write for n, write in zip(unsettled, rows, strict=True)):
            writes = WriteBatch.of([self._accepted.get(n, write) for n, write in enumerate(writes)])
        changes = Changes(writes, all_effects, self._group.values(HEADS), self._marks)
        left_out = others.keys() - self._accepted.keys()
        accepted = [n for n in range(stop) if n not in left_out] if left_out else range(stop)
        if seating := Seating(self._view) if seats and self._has_leagues else None:
            seating.seat(all_effects, self._group, accepted)
            others = {n: seating.seated(writes.players[n], outcome) for n, outcome in others.items()}
        entry = Entry(0, 0, changes.some(accepted), sources.passes)
        return Outcomes(all_effects.some(range(stop)), others), seating.noted(entry) if seating else entry

    def _score(self) -> Effects:
        """With none for a write whose ladders depend on its player, or that is no score."""
        writes, overlay = self._writes, self._overlay
        named = [
            kind.ladders if board and overlay.feeds_as_named(board, kind) else ()
            for kind, board in zip(writes.kinds, self._boards, strict=True)
        ]
        ladders = list(map(named.__getitem__, writes.which))
        effects = Effects(list(map(len, ladders)), list(chain.from_iterable(ladders)))
        owners = effects.owners()
        effects.befores = self._group.values_in(effects.tables, owners)
        each = picker(owners)
        which, columns = each(writes.which), (each(writes.scores), each(writes.times), each(writes.metadata))
        layouts: list[Any] = [board and board.columns for board in self._boards]
        by_kind = map(layouts.__getitem__, which), map(writes.kinds.__getitem__, which)
        effects.afters = list(
            map(combine_seated if self._has_leagues else combine, *by_kind, effects.befores, *columns)
        )
        return effects

    def _unsettled(self) -> list[int]:
        """The writes that what `_score` made of them does not decide."""
        writes, group, scored, rows = self._writes, self._group, self._scored, set(self._refusals)
        if not all(scored.counts):
            rows.update(compress(count(), map(not_, scored.counts)))
        if not all(scored.afters):  # A sum does not fit.
            rows.update(compress(scored.owners(), map(not_, scored.afters)))
        if self._digests:
            rows.update(n for n, mark in enumerate(self._marks) if mark[:ID_HASH_BYTES] in self._digests)
        if any(HIDDEN in slot.tables for slot in group.slots):
            rows.update(compress(count(), map(Slot.hides, group.homes, writes.players)))
        if players := self._repeated | self._overlay.values.keys():
            rows.update(compress(count(), map(players.__contains__, writes.players)))
        if writes.terms:
            rows.update(compress(count(), writes.terms))
        if self._limits_entry:
            rows.update(n for n, index in enumerate(writes.which) if (board := self._boards[index]) and board.entry)
        if writes.evidence:
            rows.update(self._for_the_referee(rows))
        if writes.positions:
            rows.update(out_of_line(writes, group.homes, rows))
        return sorted(rows)

    def _for_the_referee(self, unsettled: Container[int]) -> list[int]:
        limited = {board for board in set(self._boards) if board and has_only_limits(board)}
        boards = map(self._boards.__getitem__, self._writes.which)
        return [
            n
            for n, board, slot, write, effects in zip(count(), boards, self._group.homes, self._writes, self._scored)
            if write.evidence
            and n not in unsettled
            and not (board and board in limited and is_within_limits(board, slot, write, effects))
        ]

    def _settle(self, n: int, scored: list[Effect], slot: Slot, write: Write) -> Outcome:
        hashed, digest = self._marks[n][:ID_HASH_BYTES], self._marks[n][ID_HASH_BYTES:]
        if first := self._digests.get(hashed):
            return ID_REUSED if is_reuse(first, digest) else self._overlay.duplicate(slot, write)
        decision = self._refusals.get(n) or self._overlay.decide(
            slot, self._boards[self._writes.which[n]], write, scored
        )
        if isinstance(decision, Declined):
            return decision
        self._accepted[n] = decision.write
        if decision.effects is not scored:
            self._effects[n] = decision.effects
        if write.player in self._repeated:
            self._overlay.record(write.player, decision.effects)
            self._digests[hashed] = digest
        return decision.outcome
