"""Records what admins do that is in no player's history. It names no player, so erasure has nothing to cut.

An action is written before it is tried and again when it is done, so a crash can hide none. That is done at the
entry point, as only it knows the caller.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NamedTuple

from google.protobuf.text_format import MessageToString

from rankband.v1 import audit_pb2 as api
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason, Unreachable
from rankband_core.model import formats
from rankband_core.model.names import NAME
from rankband_core.server.auth.caller import current_caller
from rankband_core.server.method_table import Logged, policy_of
from rankband_core.server.services import Handler, Service
from rankband_core.store.journals import ACTIONS_SHELF, DAY_US

log = logging.getLogger(__name__)
_UNSURE = (Reason.OUTCOME_UNKNOWN, Reason.INTERNAL)
# After any other failure, a command's pin or drain may stand.
_MISTAKEN = (Reason.INVALID_FIELD, Reason.BOARD_NOT_FOUND, Reason.BOARD_EXISTS, Reason.NODE_NOT_FOUND)
_POLL_GAP_US = 30 * 10**6
_FOLLOWED_MAX = 100
_DETAILS_MAX = 500
_STORE_WAIT_S = 3.0


class _Line(NamedTuple):
    shelf: str
    name: str
    action: api.Action


class Recorder:
    def __init__(self, context: Context) -> None:
        self._context = context
        # Unfinished commands, with when they were last sent. Sending one again only follows it.
        self._followed: dict[tuple[str, str, str], tuple[_Line, int]] = {}

    def recording(self, service: Service) -> Service:
        ways: dict[str, Handler] = {}
        for method, handler in service.methods():
            if isinstance(logged := policy_of(method).audit, Logged):
                way = {"command": self._command, "stream": self._stream}.get(logged.way, self._edit)
                ways[method.name] = partial(way, method.name, logged, handler)
        return service._replace(handlers=service.handlers | ways)

    async def _edit(self, method: str, logged: Logged, handler: Handler, request: Any) -> Any:
        view, (board, period) = self._context.view, logged.about(request) or ("", "")
        if not all(NAME.fullmatch(name) for name in (board, period) if name):
            return await handler(request)  # It will say what is wrong.
        view.require_founded()
        line, edits = self._begin(method, board), logged.way == "edit"
        action = line.action
        action.period = period
        await view.sync()
        if edits and (before := view.boards.get(board)):
            action.before.CopyFrom(before.definition)
        try:
            await self._write(line)
        except Unreachable as error:
            raise Failure(Reason.NOT_READY, f"the store takes no writes ({error}); try again") from None
        try:
            reply = await handler(request)
        except Failure as failure:
            if failure.reason not in _UNSURE and not (failure.reason is Reason.NOT_READY and not edits):
                await self._strike(line)
            raise
        action.finished, action.revision = True, getattr(reply, "revision", 0)
        if edits and (after := view.boards.get(board)):
            action.after.CopyFrom(reply.board if hasattr(reply, "board") else after.definition)
        with suppress(Unreachable):
            await self._write(line)
        return reply

    async def _command(self, method: str, logged: Logged, handler: Handler, request: Any) -> Any:
        board, _ = logged.about(request) or (None, None)
        if board is None or (board and not NAME.fullmatch(board)):
            return await handler(request)
        self._context.view.require_founded()
        new = self._begin(method, board)
        new.action.details = MessageToString(request, as_one_line=True)[:_DETAILS_MAX]
        key, now_us = (new.action.caller, method, new.action.details), new.action.time_us
        line, sent_us = self._followed.pop(key, (new, now_us))
        if now_us - sent_us > _POLL_GAP_US:
            line = new
        self._followed[key] = line, now_us
        if len(self._followed) > _FOLLOWED_MAX:
            del self._followed[next(iter(self._followed))]
        if line is new:
            await self._write_if_possible(line)
        try:
            reply = await handler(request)
        except Failure as failure:
            if line is new and failure.reason in _MISTAKEN:
                self._followed.pop(key, None)
                await self._strike(line)
            raise
        if getattr(getattr(reply, "progress", reply), "done", True):
            self._followed.pop(key, None)
            line.action.finished = True
            await self._write_if_possible(line)
        return reply

    async def _stream(self, method: str, logged: Logged, handler: Handler, request: Any) -> AsyncIterator[Any]:
        self._context.view.require_founded()
        await self._write_if_possible(line := self._begin(method, ""))
        async with aclosing(handler(request)) as replies:
            async for reply in replies:
                yield reply
        line.action.finished = True
        await self._write_if_possible(line)

    def _begin(self, method: str, board: str) -> _Line:
        now_us = self._context.clock.now_us()
        action = api.Action(time_us=now_us, method=method, caller=current_caller().subject, board=board)
        # The latest has the least name.
        name = f"{DAY_US - now_us % DAY_US:011}/{self._context.new_id(8)}"
        return _Line(f"{ACTIONS_SHELF}{now_us // DAY_US}", name, action)

    async def _write(self, line: _Line) -> None:
        await self._context.store.shelve(line.shelf, {line.name: formats.encode(line.action.SerializeToString())})

    async def _write_if_possible(self, line: _Line) -> None:
        """A store that takes no writes must not keep an operator from steering the cluster, or from copying it."""
        try:
            async with asyncio.timeout(_STORE_WAIT_S):
                await self._write(line)
        except (Unreachable, TimeoutError):
            action = line.action
            log.warning("the store did not record %s {%s} by %r", action.method, action.details, action.caller)

    async def _strike(self, line: _Line) -> None:
        with suppress(Unreachable):
            await self._context.store.shelve(line.shelf, {line.name: None})
