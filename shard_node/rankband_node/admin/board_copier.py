"""Copies a board's open ladders to its clone. A player has one home for both boards, so no record travels.

A slot's players go in the order of a hash, which is their position in an ordered source. So each is copied once, with
all of their records, whatever crashes or is repeated.
"""

from collections import defaultdict
from functools import cache, partial
from operator import itemgetter

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.model import formats, names
from rankband_core.model.cloning import Cloning
from rankband_core.model.costs import STEP_COST, give_way
from rankband_core.model.leagues import cloned_seat
from rankband_core.model.names import BOARD_ID_LENGTH, HEADS, board_of, is_ladder, period_of
from rankband_core.model.writes import Action, Change, Write
from rankband_core.peers.joining import CopyBoard
from rankband_core.peers.messages import NO_BOARD
from rankband_node.admin.admissions import Admissions, has_place
from rankband_node.admin.scanning import all_served
from rankband_node.home.home import Home
from rankband_node.rules.hiding import open_tables, out_of_sight
from rankband_node.rules.joining import absorbed
from rankband_node.rules.moderation import held_list
from rankband_node.rules.replaying import scored_table
from rankband_node.state.groups import group_in
from rankband_node.state.slot import Slot

_ANSWER_WITHIN_S = 1.0
_PLAYERS_AT_ONCE = 1_000
# The position of a slot's last player, above every hash.
_END = 1 << 63


class BoardCopier:
    """For one call."""

    def __init__(self, context: Context, home: Home, admissions: Admissions, call: CopyBoard) -> None:
        self._context = context
        self._view = view = context.view
        self._home = home
        self._admissions = admissions
        self._call = call
        new = view.boards_by_id.get(call.clone)
        if not (new and new.origin and (old := view.boards_by_id.get(new.origin.board))):
            raise Failure(NO_BOARD.reason, NO_BOARD.message)
        self._cloning = Cloning(old, new)
        self._source = f"{new.id};clone"  # No import's source has this form.
        self._new_table = cache(self._renamed)

    async def copy(self) -> int:
        clock, done = self._context.clock, 0
        deadline_s = clock.elapsed_s() + _ANSWER_WITHIN_S
        for slot in all_served(self._call.slots, self._home.slots):
            left = self._players_left(slot)
            while left:
                if trouble := self._home.writer.trouble:
                    raise Failure(Reason.NOT_READY, trouble)
                left = left[await self._copy_first(slot, left) :]
                await self._home.key_delivery.confirmed()
                await give_way()
                if clock.elapsed_s() > deadline_s:
                    return done + (not left)
            done += 1
        return done

    def _players_left(self, slot: Slot) -> list[tuple[int, bytes]]:
        self._home.require(slot)
        if (done := slot.sources.get(self._source, 0)) == _END:
            return []
        players = {player for table in filter(self._new_table, slot.tables) for player in slot.tables[table]}
        placed = ((xxh3_64_intdigest(player, self._cloning.new.seed) // 4 + 1, player) for player in players)
        return sorted(one for one in placed if one[0] > done)

    async def _copy_first(self, slot: Slot, left: list[tuple[int, bytes]]) -> int:
        """Returns how many players it has dealt with."""
        some, new = left[:_PLAYERS_AT_ONCE], self._cloning.new
        players = list(map(itemgetter(1), some))
        for table in list(slot.tables) if new.definition.max_entrants else ():
            if period := names.entered_period(self._new_table(table)):
                entrants = list(filter(slot.held(table).__contains__, players))
                # As when a cap is lowered, those who find no place stay in.
                list(map(has_place, await self._admissions.take_places(new, period, entrants)))
        async with self._home.writer.between_batches:
            self._home.require(slot)
            self._new_table.cache_clear()
            carried, done = self._carried(slot, players), slot.sources.get(self._source, 0)
            changes, cost, count = list[Change](), 0, 0
            for (position, player), head in zip(some, group_in(slot, players).values(HEADS), strict=True):
                if (values := carried.get(player)) and position > done:
                    changes.append(self._change(slot, player, values, position, head))
                    cost += len(values) + sum(map(len, values.values())) // limits.METADATA_BYTES_AN_ENTRY
                count += 1
                if cost >= STEP_COST:
                    break
            if changes:
                if count == len(left):
                    changes[-1].write.position = _END
                await self._home.writer.commit_apart(changes)
                slot.all_seated.clear()
        return count

    def _renamed(self, table: str) -> str:
        """Where the new board keeps a table's values, as if nobody were hidden. "" if they are not copied."""
        old, new = self._cloning.old, self._cloning.new
        if board_of(table) != old.id:
            return ""
        entered, scored = names.entered_period(table), scored_table(table, old)
        if is_ladder(scored) or (entered and table == names.entrant_table(entered) and new.entry):
            period = entered or period_of(scored)
            if not self._view.periods.keys().isdisjoint([period, new.id + period[BOARD_ID_LENGTH:]]):
                return ""
            if not entered:
                return self._cloning.ladder(scored)
            kept = self._cloning.has_period(names.period_parts(period)[1])
        else:
            kept = bool(scored) or table in (names.league_table(old.id), names.held_table(old.id))
        return new.id + table[BOARD_ID_LENGTH:] if kept else ""

    def _carried(self, slot: Slot, players: list[bytes]) -> dict[bytes, dict[str, bytes]]:
        """By player and new table."""
        held = names.held_table(self._cloning.new.id)
        carried, group, wanted = defaultdict[bytes, dict[str, bytes]](dict), group_in(slot, players), set(players)
        for table, values in slot.tables.items():
            if name := self._new_table(table):
                if isinstance(values, dict):
                    rows = [(player, values[player]) for player in wanted.intersection(values)]
                else:
                    rows = list(filter(itemgetter(1), zip(players, group.values(table), strict=True)))
                convert = self._record if is_ladder(name) else self._held if name == held else bytes
                for player, value in rows:
                    carried[player][name] = convert(value)
        return carried

    def _record(self, record: bytes) -> bytes:
        record = self._cloning.record(record)
        return cloned_seat(record) if self._cloning.new.leagues else record

    def _held(self, value: bytes) -> bytes:
        new, scores = self._cloning.new, held_list(value)
        for held in scores:
            ladders = tuple(filter(None, map(self._new_table, held.write.ladders)))
            action = held.write.action if held.write.action is Action.REPLACE else new.action
            score = self._cloning.record(held.write.score)
            held.write = replace(held.write, action=action, board=new.id, ladders=ladders, score=score)
        return formats.encode(scores)

    def _change(self, slot: Slot, player: bytes, values: dict[str, bytes], position: int, head: bytes) -> Change:
        new, call, hidden = self._cloning.new, self._call, slot.hides(player)

        def value(table: str) -> bytes:
            return slot.value(out_of_sight(table) if hidden else table, player)

        try:
            effects = absorbed(new, values, value, partial(open_tables, slot.tables, self._view.periods), strict=True)
        except OverflowError:
            problem = f"the scores of {player.decode()!r} on the two boards add up to more than fits"
            raise Failure(Reason.NOT_POSSIBLE, f"with_scores: {problem}; correct one and clone again") from None
        score = formats.encode(values) if any(before for _, before, _ in effects) else b""
        if hidden:
            effects = [(out_of_sight(table), before, after) for table, before, after in effects]
        write = Write(Action.CLONE, player, new.id, (), score, call.time, False, b"", b"", self._source, position)
        write.caller = call.caller
        return Change(write, effects, head, b"")
