"""The console's reads of histories, the quarantine and hidden players. Its changes go by the Connect protocol."""

from typing import Annotated

from msgspec import Meta

from rankband import plain_audit
from rankband.v1 import audit_pb2 as audit
from rankband.v1 import moderation_pb2 as moderation
from rankband_router.http import queries
from rankband_router.http.console.files import PATH
from rankband_router.http.console.routes import BoardName
from rankband_router.http.routes import Body, Call, Route, body_of, find_board

_PAGE_SIZE = 25


class OfPlayer(queries.Query, kw_only=True):
    player: queries.Player


class History(OfPlayer, kw_only=True):
    page: queries.Token = ""


class Held(queries.Paged, kw_only=True):
    board: BoardName = ""
    player: queries.Player = ""


class Event(OfPlayer, kw_only=True):
    board: BoardName
    event_id: Annotated[str, Meta(description="As it was submitted.")]


async def get_history(call: Call, _: None, query: History) -> Body:
    reply = await call(audit.ListHistoryRequest(player=query.player, page_size=_PAGE_SIZE, page_token=query.page))
    changes = list(map(plain_audit.change_fields, reply.changes))
    return body_of({"changes": changes, "next": reply.next_page_token or None, "truncated": reply.truncated})


async def get_held(call: Call, _: None, query: Held) -> Body:
    reply = await call(
        moderation.ListHeldScoresRequest(
            board=query.board, player=query.player, page_size=_PAGE_SIZE, page_token=query.page
        )
    )
    boards = {name: await find_board(call, name) for name in {one.submission.board for one in reply.scores}}
    held = [plain_audit.held_fields(one, boards[one.submission.board]) for one in reply.scores]
    return body_of({"held": held, "next": reply.next_page_token or None})


async def get_hidden(call: Call, _: None, query: OfPlayer) -> Body:
    reply = await call(moderation.ListHiddenPlayersRequest(player=query.player))
    # With an empty id, the call lists every hidden player.
    own = (plain_audit.hidden_fields(one) for one in reply.players if one.player == query.player)
    return body_of({"hidden": next(own, None)})


async def get_void_preview(call: Call, _: None, query: Event) -> Body:
    reply = await call(
        audit.VoidEventRequest(board=query.board, player=query.player, event_id=query.event_id, dry_run=True)
    )
    return body_of({"effects": list(map(plain_audit.effect_fields, reply.effects)), "repeated": reply.repeated})


ROUTES = (
    Route(PATH + "history", get_history, History, dict, False),
    Route(PATH + "held", get_held, Held, dict, False),
    Route(PATH + "hidden", get_hidden, OfPlayer, dict, False),
    Route(PATH + "void-preview", get_void_preview, Event, dict, False),
)
