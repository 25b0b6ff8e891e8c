"""The calls of AuditService that change things: CorrectScore, VoidEvent, DisqualifyPlayer and ErasePlayer."""

from msgspec.structs import replace

from rankband.v1 import audit_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits, revisions
from rankband_core.calls import Erase, Note, Void
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.formats import Action, Write
from rankband_core.names import ladder_name, period_name
from rankband_core.shardmap.entries import PERIODS
from rankband_core.targets import Targets
from rankband_router.audit.telling import tell_effect
from rankband_router.edits import edit, require_open
from rankband_router.fields import packed_score, player_id, short_text
from rankband_router.homes import Homes, ask_home

_VOID_TIMEOUT_S = 600


class Remedies:
    def __init__(self, context: Context, targets: Targets, homes: Homes) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets
        self._homes = homes

    async def correct_score(self, request: api.CorrectScoreRequest) -> api.CorrectScoreResponse:
        target, now_us = await self._targets.find(request.ladder), self._context.clock.now_us()
        board = target.board
        if not request.reason.strip():
            raise invalid("reason", "is needed")
        require_open(self._view, board, self._targets.period(board, target.message), now_us)
        write = replace(
            self._write(Action.CORRECT, request.player, board.id, request.reason, request.event_id),
            ladders=(target.name,),
            score=packed_score(board, request.score, request.subscores),
        )
        outcome = await self._homes.edit(write)
        effects = outcome if isinstance(outcome, list) else outcome.effects
        return api.CorrectScoreResponse(effect=tell_effect(effects[0], board) if effects else None)

    async def void_event(self, request: api.VoidEventRequest) -> api.VoidEventResponse:
        board = await self._targets.board(request.board)
        if not request.event_id:
            raise invalid("event_id", "is needed")
        write = self._write(Action.VOID, request.player, board.id, request.reason, request.event_id)
        voided = await ask_home(self._context, write.player, Void(write, request.dry_run), _VOID_TIMEOUT_S)
        effects = [tell_effect(effect, board) for effect in voided.effects]
        return api.VoidEventResponse(effects=effects, repeated=voided.repeated, closed_periods=voided.closed)

    async def disqualify_player(self, request: api.DisqualifyPlayerRequest) -> api.DisqualifyPlayerResponse:
        context, board = self._context, await self._targets.board(request.board)
        write = self._write(Action.DISQUALIFY, request.player, board.id, request.reason)
        if not request.period:
            raise invalid("period", "is needed")
        period = self._targets.period(board, pb.Ladder(period=request.period))
        await self._view.refresh(PERIODS + (name := period_name(board.id, period.name)))
        entry = self._view.periods.get(name)
        if entry is None and name in self._view.ladders_of:
            raise Failure(Reason.PERIOD_NOT_FINAL, f"period: {request.period} is open, so void or delete the score")
        if name in self._view.closing:
            raise Failure(Reason.NOT_READY, f"the standings of {request.period} are being stored; try again")
        repeated = not (entry and await revisions.revise(context, board, name, write.player))
        editions = entry.editions if (entry := self._view.periods.get(name)) else ()
        # The revision that first lacked them. A repeat finds it too, in case the first call never got to say so.
        revision = len(editions)
        while revision and not await revisions.places(context.store, board, name, editions[revision - 1], write.player):
            revision -= 1
        if not revision:
            raise Failure(Reason.PLAYER_NOT_RANKED, f"player: has no place in {request.period} of {board.name}")
        note = replace(write, ladders=(ladder_name(board.id, period.name),), position=revision + 1)
        await ask_home(context, write.player, Note(note))
        return api.DisqualifyPlayerResponse(revision=len(editions), repeated=repeated)

    async def erase_player(self, request: api.ErasePlayerRequest) -> api.ErasePlayerResponse:
        write = self._write(Action.ERASE, request.player, "", "")
        while not await ask_home(self._context, write.player, Erase(write)):
            pass
        # So that this router's caches have let go.
        await self._view.sync()
        return api.ErasePlayerResponse()

    def _write(self, action: Action, player: str, board_id: str, reason: str, event_id: str = "") -> Write:
        why = short_text(reason, "reason", limits.REASON_BYTES_MAX)
        return edit(action, player_id(player), self._context.clock.now_us(), board_id, (), event_id, why)
