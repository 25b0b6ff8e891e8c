"""Keeps BOARD/top.json equal to the exact top of each public board.

A name joins the bucket's index before its object is written, and leaves it after the object is removed. So any later
publisher knows which objects to remove, and none touches an object that Rankband did not write.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from rankband import plain
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.context import retry_forever
from rankband_core.errors import Failure, Reason, Unreachable, as_failure
from rankband_core.model.names import NAME
from rankband_core.server.services import Handler
from rankband_core.shardmap.view import ShardMap
from rankband_router.edge.bucket import Bucket
from rankband_router.http import headers

log = logging.getLogger(__name__)
INDEX = "_boards.json"  # No board's name starts so.
LOOK_EVERY_S = 0.5
# With many public boards, looks slow down so as to read no more entries than this a second.
_ENTRIES_PER_S = 10_000
# A write that timed out, or that a former leader sent, may still land. So an object is removed again after this long.
SETTLE_S = 60.0
# The board has no top now, as between two seasons, or has none but its segments'.
_NO_TOP = (Reason.NOT_POSSIBLE, Reason.INVALID_FIELD, Reason.BOARD_NOT_FOUND, Reason.PERIOD_EXPIRED)


class _Top(NamedTuple):
    json: bytes
    cache_control: str
    players: frozenset[str]


class Publisher:
    def __init__(self, view: ShardMap, reads: Mapping[str, Handler], bucket: Bucket, size: int) -> None:
        """`reads` has the handlers of LeaderboardService."""
        self._view = view
        self._reads = reads
        self._bucket = bucket
        self._size = size
        self._failing_since_s: dict[str, float] = {}  # by board, and for the index
        self._boards: dict[str, asyncio.Task[None]] = {}

    @property
    def failing_s(self) -> float:
        """How long the object that has waited longest has not been kept current."""
        now_s = time.monotonic()
        return now_s - min(self._failing_since_s.values(), default=now_s)

    async def run(self) -> None:
        """Until cancelled."""
        self._failing_since_s = {INDEX: time.monotonic()}
        try:
            await retry_forever(self._view.sync, "read the shard map")
            listed = _names(await retry_forever(partial(self._bucket.read, INDEX), "read what is published"))
            async with asyncio.TaskGroup() as tasks:
                self._boards = {name: tasks.create_task(self._follow(name)) for name in listed}
                while True:
                    self._boards = {name: task for name, task in self._boards.items() if not task.done()}
                    wanted = {*self._boards, *filter(self._if_public, self._view.boards)}
                    if wanted != listed:
                        self._failing_since_s.setdefault(INDEX, time.monotonic())
                        index = msgspec.json.encode(sorted(wanted))
                        write = partial(self._bucket.write, INDEX, index, headers.NEVER_KEPT)
                        await retry_forever(write, "list what is published")
                    self._failing_since_s.pop(INDEX, None)
                    for name in (listed := wanted) - self._boards.keys():
                        self._boards[name] = tasks.create_task(self._follow(name))
                    await asyncio.sleep(LOOK_EVERY_S)
        finally:
            self._failing_since_s = {}

    def _if_public(self, name: str) -> pb.Board | None:
        board = self._view.boards.get(name)
        return board.definition if board and board.definition.public else None

    async def _follow(self, name: str) -> None:
        """Until the board has been private or deleted for long enough that its object is surely gone."""
        key, written_s, gone_s = f"{name}/top.json", 0.0, None
        shown: _Top | None = None
        while True:
            try:
                self._view.require_founded()
                top, board = await self._read(name), self._if_public(name)
                if top and board:
                    gone_s = None
                    due = time.monotonic() >= written_s + board.cache_s
                    if top != shown and (due or not shown or await self._must_go(name, shown, top)):
                        shown = None  # If the write fails, nobody knows what the object holds.
                        await self._bucket.write(key, top.json, top.cache_control)
                        shown, written_s = top, time.monotonic()
                elif gone_s is None or time.monotonic() >= gone_s + SETTLE_S:
                    shown = None
                    await self._bucket.remove(key)
                    if gone_s is not None and not board:
                        self._failing_since_s.pop(name, None)
                        return
                    gone_s = time.monotonic()
                self._failing_since_s.pop(name, None)
            except Exception as error:  # One board's fault must not end the coordinator.
                cause = error if isinstance(error, Unreachable) else as_failure(error)
                if name not in self._failing_since_s:
                    log.warning("could not publish the top of %s, and will keep trying: %s", name, cause)
                    self._failing_since_s[name] = time.monotonic()
            await asyncio.sleep(max(LOOK_EVERY_S, len(self._boards) * self._size / _ENTRIES_PER_S))

    async def _read(self, name: str) -> _Top | None:
        """None if there is no public top. Raises if it cannot be read exactly."""
        if not (board := self._if_public(name)):
            return None
        size = min(self._size, board.live_top or self._size)  # Nothing below the live top is exact.
        request = api.ListEntriesRequest(
            ladder=pb.Ladder(board=name), page_size=size, with_details=True, precision=api.PRECISION_EXACT
        )
        try:
            page = (await self._reads["ListEntries"](request)).page
        except Failure as failure:
            if failure.reason in _NO_TOP:
                return None
            raise
        if not page.exact or board != self._if_public(name):
            raise Failure(Reason.NOT_READY, "its top is not exact just now")
        # Page tokens are of no use without a service's token, and name the board's internal id.
        json = msgspec.json.encode(plain.page_fields(page, board) | {"next": None, "previous": None})
        return _Top(json, headers.cache_control(board, True, True), frozenset(entry.player for entry in page.entries))

    async def _must_go(self, name: str, shown: _Top, top: _Top) -> bool:
        """Whether the object names a player who is no longer ranked, as one who was hidden or erased is not."""
        if not (missing := shown.players - top.players):
            return False
        request = api.GetRanksRequest(
            ladder=pb.Ladder(board=name),
            queries=[api.RankQuery(player=player) for player in missing],
            precision=api.PRECISION_EXACT,
        )
        return not all(rank.HasField("entry") for rank in (await self._reads["GetRanks"](request)).ranks)


def _names(index: bytes | None) -> set[str]:
    try:
        return set(filter(NAME.fullmatch, msgspec.json.decode(index or b"[]", type=list[str])))
    except msgspec.DecodeError:
        log.warning("%s at --publish-url is damaged, so the tops of boards that are no longer public may stay", INDEX)
        return set()
