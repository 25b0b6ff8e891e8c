"""The log of what admins do that is in no player's history. It names no player, so erasure has nothing to cut.

An action is written before it is tried and again when it is done, so a crash can hide none.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from rankband.v1 import audit_pb2 as api
from rankband_core import formats, journals, limits
from rankband_core.auth.caller import current_caller
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason, Unreachable
from rankband_core.journals import ACTIONS_SHELF, DAY_US
from rankband_core.names import NAME
from rankband_core.services import Handler, Service
from rankband_router.audit.history import PAGE_SIZE_DEFAULT
from rankband_router.fields import at_most
from rankband_router.tokens import decode_token, encode_token

# The board and the period that each is about.
_LOGGED: dict[str, Callable[[Any], tuple[str, str]]] = {
    "CreateBoard": lambda request: (request.board.name, ""),
    "UpdateBoard": lambda request: (request.board.name, ""),
    "DeleteBoard": lambda request: (request.name, ""),
    "CloseSeason": lambda request: (request.board, request.season),
    "DisqualifyPlayer": lambda request: (request.board, request.period),
    "ErasePlayer": lambda _: ("", ""),
}
# These edit no board, and may have taken effect even if they fail as "not ready".
_LONG = ("DisqualifyPlayer", "ErasePlayer")
_UNSURE = (Reason.OUTCOME_UNKNOWN, Reason.INTERNAL)
_PAGE_BYTES = 2 << 20
_READ_MAX = 20_000


class ActionLog:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store

    def recording(self, service: Service) -> Service:
        logged = {name: partial(self._record, name, one) for name, one in service.handlers.items() if name in _LOGGED}
        return service._replace(handlers={**service.handlers, **logged})

    async def _record(self, method: str, handler: Handler, request: Any) -> Any:
        context, (board, period) = self._context, _LOGGED[method](request)
        if not all(NAME.fullmatch(name) for name in (board, period) if name):
            return await handler(request)  # It will say what is wrong.
        context.view.require_founded()
        now_us, edits = context.clock.now_us(), method not in _LONG
        action = api.Action(time_us=now_us, method=method, caller=current_caller().subject, board=board, period=period)
        await context.view.sync()
        if edits and (before := context.view.boards.get(board)):
            action.before.CopyFrom(before.definition)
        # The latest has the least name.
        shelf, name = f"{ACTIONS_SHELF}{now_us // DAY_US}", f"{DAY_US - now_us % DAY_US:011}/{context.new_id(8)}"
        try:
            await self._store.shelve(shelf, {name: formats.encode(action.SerializeToString())})
        except Unreachable as error:
            raise Failure(Reason.NOT_READY, f"the store takes no writes ({error}); try again") from None
        try:
            reply = await handler(request)
        except Failure as failure:
            if failure.reason not in _UNSURE and not (failure.reason is Reason.NOT_READY and not edits):
                with suppress(Unreachable):
                    await self._store.shelve(shelf, {name: None})
            raise
        action.finished, action.revision = True, getattr(reply, "revision", 0)
        if edits and (after := context.view.boards.get(board)):
            action.after.CopyFrom(reply.board if hasattr(reply, "board") else after.definition)
        with suppress(Unreachable):
            await self._store.shelve(shelf, {name: formats.encode(action.SerializeToString())})
        return reply

    async def list_actions(self, request: api.ListActionsRequest) -> api.ListActionsResponse:
        size = at_most(request.page_size, "page_size", limits.HISTORY_PAGE_MAX) or PAGE_SIZE_DEFAULT
        start = decode_token(request.page_token, tuple[int, str]) if request.page_token else None
        reply, read, size_bytes = api.ListActionsResponse(), 0, 0
        for day, shelf in sorted((await journals.action_shelves(self._store)).items(), reverse=True):
            if start and -day < start[0]:
                continue
            async for name, data in self._store.read_shelf(shelf):
                if start and (-day, name) < start:
                    continue
                if len(reply.actions) == size or size_bytes > _PAGE_BYTES or read == _READ_MAX:
                    reply.next_page_token = encode_token((-day, name))
                    return reply
                read += 1
                action = api.Action.FromString(formats.decode(data, bytes))
                if request.board in ("", action.board):
                    reply.actions.append(action)
                    size_bytes += len(data)
        return reply
