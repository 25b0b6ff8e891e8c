"""CloneBoard. Each call does a few seconds of the work that is left, so any router can go on with it.

The homes copy the open ladders, and then the router copies each closed period's standings. Until that is done the
clone closes no period of its own.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from rankband.v1 import admin_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.catalog import edit_board, shelve_items
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings import revisions
from rankband_core.cluster.final_standings.cache import Cache
from rankband_core.cluster.final_standings.finals import SHELF_ROWS, FinalsWriter, shelf_name
from rankband_core.cluster.final_standings.ladder import FinalLadder
from rankband_core.cluster.final_standings.period import ClosedPeriod
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure, Reason, Unreachable, invalid
from rankband_core.model.boards import FORMAT_PATH, Board, check_seasons_fed, completed, merge_fields
from rankband_core.model.cloning import Cloning, require_fit, scale_rules
from rankband_core.model.costs import STEP_COST, give_way
from rankband_core.model.formats import BoardVersion, Origin
from rankband_core.model.keys import SLOTS, pack_time
from rankband_core.model.names import board_of, period_name, period_parts
from rankband_core.peers.band_queries import together
from rankband_core.peers.joining import CopyBoard
from rankband_core.server.auth.caller import current_caller
from rankband_core.shardmap.entries import PERIODS, PeriodEntry, StandingsVersion
from rankband_router.admin.new_boards import add_board
from rankband_router.scheduler.retry import home_not_ready, retrying

_PATHS = {FORMAT_PATH, *pb.Board.DESCRIPTOR.fields_by_name} - {"name"}
_HOME_TIMEOUT_S = 30
_STEP_S = 2.0
_BLOCKS_AT_ONCE = 8
_LEFT_OUT_MAX = 100
_CHANGED = "the final standings changed while they were being copied; try again"


class Clones:
    def __init__(self, context: Context, targets: Targets) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets

    async def clone_board(self, request: api.CloneBoardRequest) -> api.CloneBoardResponse:
        await self._view.sync()
        old = await self._targets.board(request.source)
        new = await self._created(old, request)
        assert new.origin
        if request.with_scores and not new.origin.copied:
            require_fit(old.definition, new.definition, len(self._view.segments.get(old.id, ())))
            if not new.origin.copying:
                await self._note(new, replace(new.origin, copying=True))
            reply = await self._copy_some(Cloning(old, new))
            if not reply.done:
                return reply
            new = self._targets.known_board(new.name)
        left_out = new.origin.left_out if new.origin else ()
        return api.CloneBoardResponse(board=new.definition, done=True, periods_left_out=left_out)

    async def _created(self, old: Board, request: api.CloneBoardRequest) -> Board:
        """An earlier clone of the same board stands for it, if it has the fields that were given."""
        given, paths, now_us = request.board, request.update_mask.paths, self._context.clock.now_us()
        if unknown := set(paths) - _PATHS:
            raise invalid("update_mask", f"{min(unknown)[:64]!r} is no field of a board that can be given")

        def definition(base: pb.Board) -> pb.Board:
            board = pb.Board()
            board.CopyFrom(base)
            board.name = given.name
            if "columns" in paths:
                scale_rules(board, min((given.columns or [pb.Column()])[0].decimals, 64) - base.columns[0].decimals)
            if "leagues" in paths and bool(given.leagues) != bool(base.leagues):
                for field in ("segments_max", "group_size", "promote", "demote"):
                    board.ClearField(field)
            merge_fields(board, given, paths)
            check_seasons_fed(given, board := completed(board, now_us))
            return board

        new = self._view.boards.get(given.name)
        if not (new and new.origin and new.origin.board == old.id and definition(new.definition) == new.definition):
            board = definition(old.definition)
            if request.with_scores:
                require_fit(old.definition, board, len(self._view.segments.get(old.id, ())))
            await add_board(self._context, board, Origin(old.id, *old.lots, copying=request.with_scores))
        return self._targets.known_board(given.name)

    async def _note(self, new: Board, origin: Origin) -> None:
        def edit(current: BoardVersion | None) -> BoardVersion:
            if not (current and current.id == new.id and current.origin):
                raise Failure(Reason.BOARD_NOT_FOUND, f"board.name: {new.name} has just been deleted")
            kept = current.origin if current.origin.copied else origin
            return replace(current, number=current.number + 1, origin=kept)

        await edit_board(self._context, new.name, edit)

    async def _copy_some(self, cloning: Cloning) -> api.CloneBoardResponse:
        view, clock, new = self._view, self._context.clock, cloning.new
        slots_done = await self._copy_open(new)
        await view.sync()
        deadline_s = clock.elapsed_s() + _STEP_S
        periods = {
            period: period_name(new.id, period_parts(period)[1])
            for period in (*view.periods, *view.ladders_of)
            if board_of(period) == cloning.old.id and cloning.has_period(period_parts(period)[1])
        }
        left_out, waiting = [], 0
        for period, target in sorted(periods.items()):
            own, entry, name = view.periods.get(period), view.periods.get(target), period_parts(period)[1]
            if (entry and entry.cloned) or (own and own.state == "expired") or not (own or entry):
                continue
            if slots_done < SLOTS or clock.elapsed_s() > deadline_s or period in view.closing:
                waiting += 1
            elif (
                entry
                or target in view.ladders_of
                or cloning.runs_on(name, clock.now_us())
                or not await self._copy_closed(cloning, period, target)
            ):
                left_out.append(name)
        # A copy is final once the coordinator has listed it in the store.
        waiting += sum(target in view.closing for target in periods.values())
        if done := slots_done == SLOTS and not waiting:
            assert new.origin
            await self._note(
                new, replace(new.origin, copying=False, copied=True, left_out=(*left_out[:_LEFT_OUT_MAX],))
            )
        elif slots_done == SLOTS:
            await view.changed(view.revision, _STEP_S / 10)
        steps = SLOTS + len(periods)
        return api.CloneBoardResponse(
            board=new.definition, done=done, steps=steps, steps_done=slots_done + len(periods) - waiting
        )

    async def _copy_open(self, new: Board) -> int:
        """Returns how many slots are done."""
        context, caller = self._context, current_caller().subject

        async def attempt(_: float) -> int:
            time = pack_time(context.clock.now_us())
            counts = await together(
                context.peers.attempt(home, CopyBoard(slots, new.id, time, caller), _HOME_TIMEOUT_S)
                for home, slots in self._view.homes.items()
            )
            if None in counts:
                raise home_not_ready()
            return sum(filter(None, counts))

        return await retrying(context, attempt)

    async def _copy_closed(self, cloning: Cloning, period: str, target: str) -> bool:
        """False if it is too large to rank anew. A draft on the old period makes an erasure wait, or void the copy."""
        view, store = self._view, self._context.store
        held, edition = await revisions.begin_draft(self._context, period), None
        released = {PERIODS + period: replace(held, draft=None)}
        try:
            found = await (await ClosedPeriod.open(Cache(store, view), cloning.old, period, held)).ladders()
            ladders = {new: ladder for name, ladder in found.items() if (new := cloning.ladder(name))}
            counts = {name: count for name, ladder in ladders.items() if (count := await ladder.count_present())}
            if not cloning.keeps_order and max(counts.values(), default=0) > limits.CLONE_SORTED_ROWS_MAX:
                return False
            edition = StandingsVersion(self._context.new_id(), 1 + sum(counts.values()) // SHELF_ROWS, len(counts))
            for name, count in counts.items():
                writer = FinalsWriter(edition, cloning.new, name, count)
                async for rows in _in_new_order(cloning, ladders[name], writer):
                    if len(rows) > writer.left or view.periods.get(period) != held:
                        raise Failure(Reason.NOT_READY, _CHANGED)
                    await shelve_items(store, writer.add([key for key, _ in rows], [record for _, record in rows]))
                if writer.left:
                    raise Failure(Reason.NOT_READY, _CHANGED)
                await shelve_items(store, [*writer.indexes(), writer.manifest()])
            copied = {PERIODS + target: PeriodEntry("copied", (edition,), held.closed_us, cloned=True)}
            if view.periods.get(period) != held or target in view.periods or target in view.ladders_of:
                raise Failure(Reason.NOT_READY, _CHANGED)
            edition = None  # From here on the map may name it, so only the coordinator may sweep it away.
            if not await view.swap(released | copied):
                raise Failure(Reason.NOT_READY, _CHANGED)
            return True
        finally:
            with suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(_STEP_S):
                    if edition:
                        for number in range(edition.shelves):
                            await store.drop_shelf(shelf_name(target, edition, number))
                    if view.periods.get(period) == held:
                        await view.swap(released)


async def _in_new_order(
    cloning: Cloning, ladder: FinalLadder, writer: FinalsWriter
) -> AsyncIterator[list[tuple[bytes, bytes]]]:
    """The new keys and records, some at a time."""
    rows: list[tuple[bytes, bytes]] = []
    async for block in ladder.rows_from(0, _BLOCKS_AT_ONCE):
        rows += [(writer.layout.key(record := cloning.record(row.record), row.player), record) for row in block]
        if cloning.keeps_order and len(rows) >= STEP_COST:
            yield rows
            rows = []
    left = iter(sorted(rows))
    while rows := list(islice(left, STEP_COST)):
        yield rows
        await give_way()
