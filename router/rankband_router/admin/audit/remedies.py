"""The calls of AuditService that change things: corrections, voids, disqualifications, merges and erasures."""

from collections import defaultdict
from collections.abc import Set
from functools import partial
from itertools import compress

from msgspec.structs import replace

from rankband.v1 import audit_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings import revisions
from rankband_core.cluster.final_standings.period import ClosedPeriod
from rankband_core.cluster.final_standings.revisions import Wanted
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model import formats
from rankband_core.model.formats import Held
from rankband_core.model.names import board_of, held_table, ladder_name, period_name, shown_ladder
from rankband_core.model.writes import Action, Write
from rankband_core.peers.band_queries import in_groups
from rankband_core.peers.joining import Merge
from rankband_core.peers.messages import Amend, Erase, Inspect, Note, Void
from rankband_router.admin.audit.formatting import format_effect
from rankband_router.admin.players import named_players, unknown_players
from rankband_router.backends.closed import Finals
from rankband_router.backends.edits import edit, revisions_of
from rankband_router.backends.homes import ask_home
from rankband_router.codec.fields import packed_score, player_id, short_text
from rankband_router.read.periods import is_stored

_VOID_TIMEOUT_S = 600


class Remedies:
    def __init__(self, context: Context, targets: Targets, finals: Finals) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets
        self._finals = finals

    async def correct_score(self, request: api.CorrectScoreRequest) -> api.CorrectScoreResponse:
        target = await self._targets.find(request.ladder)
        board = target.board
        if not request.reason.strip():
            raise invalid("reason", "is needed")
        write = replace(
            self._write(Action.CORRECT, request.player, board.id, request.reason, request.event_id),
            ladders=(target.name,),
            score=packed_score(board, request.score, request.subscores),
        )
        amended = await ask_home(self._context, write.player, Amend(write))
        effects = amended.outcome if isinstance(amended.outcome, list) else amended.outcome.effects
        return api.CorrectScoreResponse(
            effect=format_effect(effects[0], board) if effects else None,
            revisions=await revisions_of(self._view, amended),
            others=[format_effect((ladder, b"", record), board) for ladder, record in amended.others.items()],
        )

    async def void_event(self, request: api.VoidEventRequest) -> api.VoidEventResponse:
        board = await self._targets.board(request.board)
        if not request.event_id:
            raise invalid("event_id", "is needed")
        write = self._write(Action.VOID, request.player, board.id, request.reason, request.event_id)
        voided = await ask_home(self._context, write.player, Void(write, request.dry_run), _VOID_TIMEOUT_S)
        return api.VoidEventResponse(
            effects=[format_effect(effect, board) for effect in voided.effects],
            repeated=voided.repeated,
            closed_periods=voided.closed,
            revisions=await revisions_of(self._view, voided),
        )

    async def disqualify_player(self, request: api.DisqualifyPlayerRequest) -> api.DisqualifyPlayerResponse:
        context, board = self._context, await self._targets.board(request.board)
        named = named_players(request, limits.DISQUALIFIED_AT_ONCE_MAX)
        writes = {
            one.player: one for one in (self._write(Action.DISQUALIFY, it, board.id, request.reason) for it in named)
        }
        if not request.period:
            raise invalid("period", "is needed")
        period = self._targets.period(board, pb.Ladder(period=request.period))
        name, removed, revised = period_name(board.id, period.name), {}, False
        if await is_stored(context, board, period):
            revisions.require_room(await self._finals.period(name))
            revised = await revisions.revise(context, board, name, partial(self._leaving, writes.keys()))
            # A repeat finds them too, in case the first call never got to note it in their histories.
            removed = await (latest := await self._finals.period(name)).disqualified(writes)
        if not removed:
            raise Failure(Reason.PLAYER_NOT_RANKED, f"player: has no place in {period.name} of {board.name}")

        async def note(player: bytes) -> None:
            write = replace(writes[player], ladders=(ladder_name(board.id, period.name),), position=removed[player])
            await ask_home(context, player, Note(write))

        async for _ in in_groups(note, removed):
            pass
        unknown = [player.decode() for player in writes if player not in removed]
        return api.DisqualifyPlayerResponse(revision=latest.revision, repeated=not revised, unknown_players=unknown)

    async def _leaving(self, players: Set[bytes], latest: ClosedPeriod) -> Wanted:
        """Those who have a place, and those who would get one if they were unhidden or a score were approved."""
        placed, records = await latest.records(players), defaultdict[str, dict[bytes, bytes]](dict)
        for player, own in placed.items():
            for ladder in own:
                records[ladder][player] = b""

        async def is_waiting(player: bytes) -> bool:
            values = (await ask_home(self._context, player, Inspect(player))).values
            held = values.get(held_table(latest.board.id))
            ladders = [one for score in formats.decode(held, list[Held]) for one in score.write.ladders] if held else []
            return any(one.startswith(latest.name + "/") for one in (*ladders, *map(shown_ladder, values)))

        others = sorted(players - placed.keys() - (await latest.disqualified(players)).keys())
        waiting = compress(others, [found async for found in in_groups(is_waiting, others)])
        return Wanted(records, [*placed, *waiting])

    async def merge_players(self, request: api.MergePlayersRequest) -> api.MergePlayersResponse:
        write, into = self._write(Action.MERGE_OUT, request.player, "", request.reason), player_id(request.into, "into")
        if into == write.player:
            raise invalid("into", "is the same player")
        write.event_id = self._context.new_id().encode()
        merged = await ask_home(self._context, write.player, Merge(write, into, request.dry_run))
        boards = self._view.boards_by_id
        effects = [format_effect(one, board) for one in merged.effects if (board := boards.get(board_of(one[0])))]
        return api.MergePlayersResponse(effects=effects, into_unknown=not merged.known)

    async def erase_player(self, request: api.ErasePlayerRequest) -> api.ErasePlayerResponse:
        players = named_players(request, limits.PLAYERS_AT_ONCE_MAX)
        unknown = await unknown_players(self._context, players if request.players else ())

        async def erase(player: str) -> None:
            write = self._write(Action.ERASE, player, "", "")
            while not await ask_home(self._context, write.player, Erase(write)):
                pass

        # Also those who are not known, as final standings may have them, and their events may still be on their way.
        async for _ in in_groups(erase, players):
            pass
        # So that this router's caches have let go.
        await self._view.sync()
        return api.ErasePlayerResponse(unknown_players=unknown)

    def _write(self, action: Action, player: str, board_id: str, reason: str, event_id: str = "") -> Write:
        why = short_text(reason, "reason", limits.REASON_BYTES_MAX)
        return edit(action, player_id(player), self._context.clock.now_us(), board_id, (), event_id, why)
