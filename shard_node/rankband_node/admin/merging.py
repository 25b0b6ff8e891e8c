"""Merges one player into another, who usually has another home. Each step is one journal entry.

1. The second player's home tries the merge, and notes that they wait for its parcel.
2. The first player's home moves their values into the parcel. From here on, any home of theirs finishes the merge.
3. The second home joins the parcel to whoever waits for it, and ends the wait. So it counts once.
4. The first home drops the parcel.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason, Refused, Unreachable
from rankband_core.model import formats, names
from rankband_core.model.entrants import Entrant
from rankband_core.model.keys import slot_of, unpack_time
from rankband_core.model.names import MERGES, MERGING, UNPUBLISHED, board_of, is_ladder, period_of
from rankband_core.model.writes import Action, Change, Effect, Write
from rankband_core.peers.joining import DeliverParcel, ExpectParcel, Merge, Merged, Parcel, merges_in
from rankband_node.admin.admissions import Admissions, has_place
from rankband_node.admin.amending import Amender
from rankband_node.home.home import Home
from rankband_node.rules import closed_records
from rankband_node.rules.closed_records import Closed
from rankband_node.rules.hiding import open_tables, out_of_sight
from rankband_node.rules.joining import absorbed
from rankband_node.rules.replaying import scored_table
from rankband_node.state import erasures
from rankband_node.state.slot import Slot

log = logging.getLogger(__name__)
_TURN_S = 1.0
_CALL_TIMEOUT_S = 10
# A wait that is older was left by a merge that failed before step 2.
_WAIT_US = 30 * 10**6
_OVERFLOWED = b"[a sum did not fit, so the better score stays] "


class Merger:
    def __init__(self, context: Context, home: Home, amender: Amender, admissions: Admissions) -> None:
        self._context = context
        self._view = context.view
        self._home = home
        self._amender = amender
        self._admissions = admissions
        self._merging: set[bytes] = set()

    async def run(self) -> None:
        """Finishes the merges that a crash or a lost call has left."""
        while True:
            await asyncio.sleep(_TURN_S)
            for slot in self._home.serving:
                for player in sorted(slot.held(MERGING).keys() - self._merging):
                    with suppress(Failure, Refused):
                        await self._finish(slot, player)

    async def merge(self, slot: Slot, call: Merge) -> Merged:
        if (player := call.write.player) in self._merging:
            raise Failure(Reason.NOT_READY, "player: is being merged; try again")
        self._merging.add(player)
        try:
            earlier = Merged() if call.dry_run else await self._finish(slot, player)
            if call.write.event_id in merges_in(slot.value(MERGES, player)):
                return earlier
            parcel, _ = self._packed(slot, call)
            if not parcel.values:
                return earlier
            trial = await self._ask(ExpectParcel(parcel, call.into, call.dry_run))
            if call.dry_run:
                return trial
            await self._take_out(slot, call, parcel)
            return replace(await self._finish(slot, player), known=trial.known)
        finally:
            self._merging.remove(player)

    def _packed(self, slot: Slot, call: Merge) -> tuple[Parcel, list[Effect]]:
        """The parcel, and the effects of taking its values from their player."""
        write, player, effects = call.write, call.write.player, list[Effect]()
        self._home.require(slot)
        _require_not_erased(slot, write)
        if player not in slot.heads:
            raise Failure(Reason.PLAYER_NOT_RANKED, "player: has no score and no history; check the id")
        if slot.hides(player):
            raise Failure(Reason.NOT_POSSIBLE, "player: is hidden, and a merge would show their scores; unhide first")
        # Of two merges in opposite directions, at least one sees the other's step 1 here.
        if any(unpack_time(write.time) - _WAIT_US < since_us for since_us in _merges(slot, player).values()):
            raise Failure(Reason.NOT_POSSIBLE, "player: another is being merged into them; try again in a minute")
        for table, values in slot.tables.items():
            if (board := self._view.boards_by_id.get(board_of(table))) and (value := values.get(player)):
                if table == names.held_table(board.id):
                    raise Failure(
                        Reason.NOT_POSSIBLE, f"player: has a score held on {board.name}; approve or reject it first"
                    )
                entered = names.entered_period(table)
                moves = entered or table in (scored_table(table, board), names.league_table(board.id))
                # A place under a cap is never given back, so its player still counts as an entrant.
                left = Entrant(True).pack() if entered and board.definition.max_entrants else b""
                if moves and value != left and _period(table) not in self._view.periods:
                    effects.append((table, value, left))
        carried = {table: value for table, value, _ in effects}
        parcel = Parcel(write.event_id, slot.number, slot_of(call.into), write.time, write.caller, write.metadata)
        return replace(parcel, values=carried), effects

    async def _take_out(self, slot: Slot, call: Merge, tried: Parcel) -> None:
        async with self._home.writer.between_batches:
            parcel, effects = self._packed(slot, call)
            if parcel.values.keys() - tried.values.keys():
                raise Failure(Reason.NOT_READY, "player: their ladders changed meanwhile; try again")
            player = call.write.player
            step = [_noted(slot, player, parcel.id, 0), (MERGING, b"", formats.encode(parcel))]
            changes = [
                _change(slot, player, parcel, Action.MERGE_OUT, [it for it in effects if board_of(it[0]) == one], one)
                for one in dict.fromkeys(map(board_of, parcel.values))
            ]
            await self._home.writer.commit_apart([*changes, _change(slot, player, parcel, Action.MERGE_STEP, step)])
        await self._home.key_delivery.confirmed()

    async def _finish(self, slot: Slot, player: bytes) -> Merged:
        if not (stored := slot.value(MERGING, player)):
            return Merged()
        parcel = formats.decode(stored, Parcel)
        try:
            merged = await self._ask(DeliverParcel(parcel))
        except Failure as failure:
            raise Failure(Reason.OUTCOME_UNKNOWN, f"the merge is recorded, and will finish later: {failure}") from None
        async with self._home.writer.between_batches:
            self._home.require(slot)
            if slot.value(MERGING, player) == stored:
                dropped = _change(slot, player, parcel, Action.MERGE_STEP, [(MERGING, stored, b"")])
                await self._home.writer.commit_apart([dropped])
        return merged

    async def _ask(self, call: ExpectParcel | DeliverParcel) -> Merged:
        home = self._view.slots[call.parcel.into_slot].incarnation
        try:
            return await self._context.peers.call(home, call, _CALL_TIMEOUT_S)
        except (Refused, Unreachable):
            raise Failure(Reason.NOT_READY, "into: their node is down or loading") from None

    async def expect(self, slot: Slot, call: ExpectParcel) -> Merged:
        player, parcel = call.player, call.parcel
        changes = self._absorbing(slot, player, parcel, {}, strict=True)
        if len(formats.encode(changes)) > limits.MERGE_BYTES_MAX:
            raise Failure(Reason.LIMIT_REACHED, f"player: a merge moves at most {limits.MERGE_BYTES_MAX >> 20} MiB")
        trial = Merged([effect for change in changes for effect in change.effects], player in slot.heads)
        if call.dry_run:
            return trial
        for table in parcel.values:
            board, period = self._view.boards_by_id.get(board_of(table)), names.entered_period(table)
            if period and board and board.definition.max_entrants and not slot.value(table, player):
                [outcome] = await self._admissions.take_places(board, period, [player])
                if not has_place(outcome):
                    raise Failure(Reason.TOURNAMENT_FULL, f"into: needs a place on {board.name}, which has none left")
        async with self._home.writer.between_batches:
            self._home.require(slot)
            waiting = _noted(slot, player, parcel.id, unpack_time(parcel.time))
            _require_not_erased(slot, (change := _change(slot, player, parcel, Action.MERGE_STEP, [waiting])).write)
            if parcel.id not in _merges(slot, player):
                if slot.value(MERGING, player):
                    raise Failure(Reason.NOT_POSSIBLE, "into: is being merged into another; try again in a minute")
                await self._home.writer.commit_apart([change])
        return trial

    async def deliver(self, slot: Slot, call: DeliverParcel) -> Merged:
        parcel, view = call.parcel, self._view

        def waits(player: bytes) -> bool:
            return bool(merges_in(slot.value(MERGES, player)).get(parcel.id))

        found = [player for player, value in slot.held(MERGES).items() if parcel.id in value and waits(player)]
        effects: list[Effect] = []
        for player in found:
            # A period may have closed since step 2, and then gets a revision.
            periods = list(dict.fromkeys(map(period_of, filter(is_ladder, parcel.values))))
            async with self._amender.holding(slot, player, periods.copy) as closed:
                if waits(player):
                    changes = self._absorbing(slot, player, parcel, closed)
                    effects = [effect for change in changes for effect in change.effects]
                    step = _change(slot, player, parcel, Action.MERGE_STEP, effects)
                    unpublished = closed_records.set_apart(step, slot, closed, view).effects
                    step.effects = [
                        _noted(slot, player, parcel.id, 0),
                        *(e for e in unpublished if e[0] == UNPUBLISHED),
                    ]
                    changes = [closed_records.set_apart(change, slot, closed, view) for change in changes]
                    for change in changes:
                        change.effects = [effect for effect in change.effects if effect[0] != UNPUBLISHED]
                    await self._home.writer.commit_apart([*changes, step])
        await self._home.key_delivery.confirmed()
        return Merged(effects)

    def _absorbing(
        self, slot: Slot, player: bytes, parcel: Parcel, closed: Closed, strict: bool = False
    ) -> list[Change]:
        """A change for each board."""
        view, lent, changes = self._view, closed_records.lent(slot, player, closed), []
        stored, shut = out_of_sight if slot.hides(player) else str, view.periods.keys() - closed.keys()

        def value(table: str) -> bytes:
            return lent.get(stored(table)) or slot.value(stored(table), player)

        tables = partial(open_tables, [*slot.tables, *lent], shut)
        for board in filter(None, map(view.boards_by_id.get, dict.fromkeys(map(board_of, parcel.values)))):
            own = {name: it for name, it in parcel.values.items() if board_of(name) == board.id}
            carried = {name: it for name, it in own.items() if _period(name) not in shut}
            try:
                joined, note = absorbed(board, carried, value, tables, strict=True), b""
            except OverflowError:
                if strict:
                    raise Failure(Reason.SCORE_OVERFLOW, f"into: the sum on {board.name} would not fit") from None
                # A score has come since the trial, and the parcel can no longer be refused.
                log.warning("a merge kept the better of two scores on %s, as their sum did not fit", board.name)
                joined, note = absorbed(board, carried, value, tables), _OVERFLOWED
            effects = [(stored(table), before, after) for table, before, after in joined]
            changes.append(change := _change(slot, player, parcel, Action.MERGE_IN, effects, board.id))
            change.write.score, change.write.metadata = formats.encode(carried), note + parcel.reason
        return changes


def _period(table: str) -> str:
    return period_of(table) if is_ladder(table) else names.entered_period(table)


def _merges(slot: Slot, player: bytes) -> dict[bytes, int]:
    if len(merges := merges_in(slot.value(MERGES, player))) >= limits.PLAYER_MERGES_MAX:
        raise Failure(Reason.LIMIT_REACHED, f"player: one takes part in at most {limits.PLAYER_MERGES_MAX:,} merges")
    return merges


def _noted(slot: Slot, player: bytes, merge_id: bytes, waiting_since_us: int) -> Effect:
    before = slot.value(MERGES, player)
    return MERGES, before, formats.encode(merges_in(before) | {merge_id: waiting_since_us})


def _change(
    slot: Slot, player: bytes, parcel: Parcel, action: Action, effects: list[Effect], board_id: str = ""
) -> Change:
    write = Write(action, player, board_id, (), b"", parcel.time, False, parcel.id, parcel.reason, caller=parcel.caller)
    write.position = parcel.into_slot if action is Action.MERGE_OUT else parcel.from_slot
    return Change(write, effects, slot.heads.get(player, b""), b"")


def _require_not_erased(slot: Slot, write: Write) -> None:
    """A call that arrives late must not bring an erased id back."""
    if refusal := erasures.refusal(replace(write, stamped=False), slot.erased, slot.tables):
        raise Failure(refusal.reason, refusal.message)
