"""ModerationService: the quarantine, and hidden players."""

import re
from collections.abc import Sequence
from typing import Any

from rankband.v1 import moderation_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets
from rankband_core.errors import invalid
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.formats import Held, Hiding
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.names import HIDDEN, held_table, is_ladder
from rankband_core.model.writes import Action, Effect, Evidence, Write, WriteBatch
from rankband_core.peers.messages import Amend, Amended, Duplicate, Ruling, Scan, Scanned, Unhide
from rankband_core.server.auth.caller import current_caller
from rankband_router.admin.players import ask_homes, named_players, unknown_players
from rankband_router.backends.all_slots import ask_slots
from rankband_router.backends.edits import accepted, edit, revisions_of
from rankband_router.backends.homes import Homes, ask_home
from rankband_router.codec.fields import at_most, player_id, short_text
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.write.rulings import held_score, write_ruling

_PAGE_DEFAULT = 100
_UNHIDE_TIMEOUT_S = 30
# With one more score, still under the 4 MiB that gRPC clients accept by default.
_PAGE_BYTES = 3 << 20
_HELD_ID = re.compile(r"[0-9a-f]{14}")


class Moderation:
    def __init__(self, context: Context, targets: Targets, homes: Homes) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets
        self._homes = homes

    async def list_held_scores(self, request: api.ListHeldScoresRequest) -> api.ListHeldScoresResponse:
        size, held_id = _page_size(request.page_size), request.id and _held_id(request.id)
        # The last score that was listed: its board, its player, and when it was held.
        after = ("", b"", 0)
        if request.page_token:
            after = decode_token(request.page_token, tuple[str, bytes, int])
        self._view.require_founded()
        chosen = [await self._targets.board(request.board)] if request.board else self._view.boards.values()
        allowed = (board for board in chosen if board.name >= after[0] and current_caller().may_use(board.name))
        boards = sorted(allowed, key=lambda board: board.name)
        player = player_id(request.player) if request.player else b""
        slots = [slot_of(player)] if player else [int(held_id[:2], 16)] if held_id else range(SLOTS)
        start = after[1] if boards and boards[0].name == after[0] else b""
        tables = [held_table(board.id) for board in boards]
        # One more, as the first player's scores may all have been listed.
        found = await self._scan(slots, tables, start, size + 1, player, held_id.encode())

        reply, reply_bytes = api.ListHeldScoresResponse(), 0
        for index, player, value in found.rows:
            board = boards[index]
            for held in formats.decode(value, list[Held]):
                place = (board.name, player, held.held_us)
                if place > after and held_id in ("", held.id):
                    if len(reply.scores) == size or reply_bytes > _PAGE_BYTES:
                        reply.next_page_token = encode_token(after)
                        return reply
                    reply.scores.append(held_score(board, held))
                    reply_bytes += reply.scores[-1].ByteSize()
                after = max(after, place)
        if found.more:
            reply.next_page_token = encode_token(after)
        return reply

    async def list_hidden_players(self, request: api.ListHiddenPlayersRequest) -> api.ListHiddenPlayersResponse:
        [start] = decode_token(request.page_token, tuple[bytes]) if request.page_token else [b""]
        self._view.require_founded()
        player = player_id(request.player) if request.player else b""
        slots = [slot_of(player)] if player else range(SLOTS)
        found = await self._scan(slots, [HIDDEN], start, _page_size(request.page_size), player)
        reply = api.ListHiddenPlayersResponse()
        for _, player, value in found.rows:
            hiding = formats.decode(value, Hiding)
            reply.players.add(
                player=player.decode(), reason=hiding.reason, hidden_us=hiding.time_us, caller=hiding.caller
            )
        if found.more:
            reply.next_page_token = encode_token((found.rows[-1][1] + b"\0",))
        return reply

    async def approve_score(self, request: api.ApproveScoreRequest) -> api.ApproveScoreResponse:
        board = await self._targets.board(request.board)
        write = self._verdict(Action.APPROVE, board, request)
        amended = await ask_home(self._context, write.player, Amend(write))
        reply, outcome = api.ApproveScoreResponse(revisions=await revisions_of(self._view, amended)), amended.outcome
        write_ruling(reply.result, board, outcome if isinstance(outcome, Ruling) else Ruling(duplicate=True))
        return reply

    async def reject_score(self, request: api.RejectScoreRequest) -> api.RejectScoreResponse:
        outcome = await self._homes.edit(
            self._verdict(Action.REJECT, await self._targets.board(request.board), request)
        )
        return api.RejectScoreResponse(duplicate=not isinstance(outcome, Ruling) or outcome.duplicate)

    async def hide_player(self, request: api.HidePlayerRequest) -> api.HidePlayerResponse:
        players = named_players(request, limits.PLAYERS_AT_ONCE_MAX)
        writes = WriteBatch.of([self._move(Action.HIDE, player, request) for player in players])
        unknown = await unknown_players(self._context, players if request.players else ())
        outcomes = map(accepted, await self._homes.write(writes))
        return api.HidePlayerResponse(**_moved(dict(zip(players, outcomes, strict=True))), unknown_players=unknown)

    async def unhide_player(self, request: api.UnhidePlayerRequest) -> api.UnhidePlayerResponse:
        context, named = self._context, named_players(request, limits.PLAYERS_AT_ONCE_MAX)
        unknown = dict.fromkeys(await unknown_players(context, named if request.players else ()))
        writes = {player: self._move(Action.UNHIDE, player, request) for player in named if player not in unknown}

        async def unhide(home: str, own: list[str]) -> list[Amended]:
            return await context.peers.call(home, Unhide([writes[player] for player in own]), _UNHIDE_TIMEOUT_S)

        each = await ask_homes(context, list(writes), unhide)
        latest = dict(sorted(revision for amended in each for revision in amended.revisions.items()))
        return api.UnhidePlayerResponse(
            **_moved({player: amended.outcome for player, amended in zip(writes, each, strict=True)}),
            revisions=await revisions_of(self._view, Amended([], latest)),
            unknown_players=unknown,
        )

    def _verdict(
        self, action: Action, board: Board, request: api.ApproveScoreRequest | api.RejectScoreRequest
    ) -> Write:
        # With the held id as its event id, whoever repeats a verdict is told that it is a duplicate.
        held_id, reason = _held_id(request.id), short_text(request.reason, "reason", limits.REASON_BYTES_MAX)
        return self._write(action, request.player, board.id, held_id, reason, held_id)

    def _move(self, action: Action, player: str, request: api.HidePlayerRequest | api.UnhidePlayerRequest) -> Write:
        reason = short_text(request.reason, "reason", limits.REASON_BYTES_MAX)
        return self._write(action, player, "", request.event_id, reason)

    def _write(
        self, action: Action, player: str, board_id: str, event_id: str, reason: bytes = b"", held_id: str = ""
    ) -> Write:
        now_us = self._context.clock.now_us()
        write = edit(action, player_id(player), now_us, board_id, (), event_id, reason)
        write.evidence = Evidence(now_us, held_id=held_id)
        return write

    async def _scan(
        self, slots: Sequence[int], tables: list[str], start: bytes, count: int, player: bytes = b"", text: bytes = b""
    ) -> Scanned:
        """The first rows over all of these slots."""
        parts = await ask_slots(self._context, lambda own: Scan(own, tables, start, count, player, text), slots)
        rows = sorted(row for part in parts for row in part.rows)
        # Past the end of a part that was cut short, rows may be missing.
        ends = [part.rows[-1] for part in parts if part.more]
        whole = rows[: rows.index(min(ends)) + 1] if ends else rows
        return Scanned(whole[:count], more=bool(ends) or len(whole) > count)


def _moved(outcomes: dict[str, list[Effect] | Duplicate | Ruling]) -> dict[str, Any]:
    changed = {player: outcome for player, outcome in outcomes.items() if outcome and isinstance(outcome, list)}
    return {
        "changed": bool(changed),
        "changed_players": list(changed),
        "ladders": sum(is_ladder(table) for effects in changed.values() for table, _, _ in effects),
        "duplicate": not all(isinstance(outcome, list) for outcome in outcomes.values()),
    }


def _page_size(given: int) -> int:
    return at_most(given, "page_size", limits.MODERATION_PAGE_MAX) or _PAGE_DEFAULT


def _held_id(text: str) -> str:
    if not _HELD_ID.fullmatch(held_id := text.strip().lower()):
        raise invalid("id", "must be the 14 hexadecimal digits of a held score")
    return held_id
