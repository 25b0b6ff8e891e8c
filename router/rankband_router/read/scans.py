"""LeaderboardService's ScanEntries: a whole open ladder, read from the players' homes.

Pages go by score, so a player who climbs past the reader is missed. A player never changes slots, so reading slot by
slot meets each once, and needs nothing to be kept between calls.
"""

from collections.abc import AsyncIterator
from functools import partial
from itertools import repeat

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Target, Targets
from rankband_core.errors import Failure, Reason
from rankband_core.model.keys import SLOTS
from rankband_core.peers.messages import NO_BOARD, Dump
from rankband_router.backends.group_ranks import write_labels
from rankband_router.codec.fields import write_details, write_score
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.scheduler.retry import home_not_ready, retrying

_Row = tuple[bytes, bytes, bytes]  # player, record, display name


class Scans:
    def __init__(self, context: Context, targets: Targets) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets

    async def scan_entries(self, request: api.ScanEntriesRequest) -> AsyncIterator[api.ScanEntriesResponse]:
        target, left = await self._targets.find(request.ladder), list(range(SLOTS))
        if request.resume_token:
            name, flags = decode_token(request.resume_token, tuple[str, bytes])
            target = self._targets.continued(target, request.ladder, name)
            left = [slot for slot, is_left in zip(left, flags, strict=False) if is_left]
        while left:
            rows, done = await retrying(self._context, partial(self._read, target, left, request.with_details))
            left = [slot for slot in left if slot not in done]
            starts = range(0, len(rows) or 1, limits.PAGE_SIZE_MAX)
            for start in starts:
                reply = _reply(target, rows[start : start + limits.PAGE_SIZE_MAX], request.with_details)
                if start == starts[-1]:
                    reply.resume_token = encode_token((target.name, bytes(map(set(left).__contains__, range(SLOTS)))))
                yield reply

    async def _read(self, target: Target, left: list[int], names: bool, _: float) -> tuple[list[_Row], list[int]]:
        """The rows of some whole slots, and which those are."""
        if target.board.id not in self._view.boards_by_id:
            raise Failure(NO_BOARD.reason, NO_BOARD.message)
        if self._view.dropped(target.name):
            raise Failure(Reason.PERIOD_CLOSED, f"ladder.period: {target.message.period} has closed")
        incarnation, slots = next(iter(self._view.slots_by_home(left).items()))
        # By player, as one who is erased and comes back meanwhile has two rows.
        rows: dict[bytes, _Row] = {}
        asked, resume, done = slots, (0, 0), 0
        while part := await self._context.peers.attempt(incarnation, Dump(target.name, asked, resume, names)):
            columns = zip(part.players, part.records, part.names or repeat(b""), strict=False)
            rows.update(zip(part.players, columns, strict=True))
            done, resume = done + part.slots, part.resume
            if not resume[1]:
                return list(rows.values()), slots[:done]
            asked = slots[done : done + 1]
        raise home_not_ready()


def _reply(target: Target, rows: list[_Row], details: bool) -> api.ScanEntriesResponse:
    layout, reply = target.layout, api.ScanEntriesResponse(ladder=target.message, shared_ties=target.board.shared_ties)
    reply.sort_keys.extend([layout.key(record, player) for player, record, _ in rows])
    for player, record, name in rows:
        entry = reply.entries.add(player=player.decode())
        write_score(entry, layout, record)
        if target.board.leagues:
            write_labels(entry, target.board, record, 0, 0)
        if details:
            write_details(entry, layout, record, name)
    return reply
