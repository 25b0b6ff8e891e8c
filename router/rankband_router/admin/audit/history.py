"""The calls of AuditService that read what is held: ListHistory, ExportPlayer and GetJournal."""

from bisect import bisect_right
from collections.abc import AsyncIterator
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

from rankband.v1 import audit_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.cache import Cache
from rankband_core.cluster.final_standings.period import ClosedPeriod
from rankband_core.cluster.targets import target_named
from rankband_core.errors import invalid
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.formats import BOARDS_SHELF, BoardVersion
from rankband_core.model.names import MERGES, NAME, NAME_RULE, board_of
from rankband_core.model.writes import Action, Change, Write
from rankband_core.peers.band_queries import in_groups
from rankband_core.peers.messages import Inspect, Scan
from rankband_core.peers.positions import PositionQuery
from rankband_core.server.auth.caller import current_caller
from rankband_core.store import journals
from rankband_router.admin.audit.formatting import MERGE_ACTIONS, format_change, format_effect, format_step, steps
from rankband_router.backends.homes import ask_home
from rankband_router.codec.fields import at_most, player_id
from rankband_router.codec.page_tokens import decode_token, encode_token

PAGE_SIZE_DEFAULT = 50
# Under the 4 MiB that gRPC clients accept by default, with room for one more change.
_PAGE_BYTES = 2 << 20
_HOLDINGS_A_REPLY = 500
_SAMPLED_ENTRIES = 64


class _Token(NamedTuple):
    player: int  # a checksum of the id
    pointer: bytes
    skipped: int  # of that entry's changes, from the newest


class _Boards:
    """By id, for one call. A deleted board's changes outlast it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._deleted: dict[str, Board | None] = {"": None}

    async def get(self, board_id: str) -> Board | None:
        if board := self._context.view.boards_by_id.get(board_id):
            return board
        if board_id not in self._deleted:
            versions = [data async for _, data in self._context.store.read_shelf(BOARDS_SHELF, board_id + "/")]
            self._deleted[board_id] = Board(formats.decode(versions[-1], BoardVersion)) if versions else None
        return self._deleted[board_id]

    async def tell(self, change: Change, time_us: int, only: str) -> api.Change | None:
        """One with no board of its own, such as hiding, can have effects in several."""
        if change.write.action in (Action.PUBLISH, Action.MERGE_STEP):
            return None
        caller = current_caller()

        def is_wanted(board: Board | None) -> bool:
            return board is not None and only in ("", board.name) and caller.may_use(board.name)

        if board := await self.get(change.write.board):
            if not is_wanted(board):
                return None
            told = format_change(change, time_us, board)
            if change.write.action in MERGE_ACTIONS:
                told.other_player = await self._other_player(change.write)
            return told
        effects = [(effect, await self.get(board_of(effect[0]))) for effect in steps(change)]
        if (only or caller.boards is not None) and not any(is_wanted(board) for _, board in effects):
            return None
        told = format_change(change, time_us, None)
        del told.effects[:]
        told.effects.extend([format_step(one, board) for one, board in effects if not board or is_wanted(board)])
        return told

    async def _other_player(self, merge: Write) -> str:
        """A merge stores only their slot, so that none is found once they are erased."""
        call = Scan([merge.position], [MERGES], b"", 2, containing=merge.event_id)
        rows = (await ask_home(self._context, merge.position, call)).rows
        return "".join(player.decode() for _, player, _ in rows if player != merge.player)


class History:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view
        self._store = context.store

    async def list_history(self, request: api.ListHistoryRequest) -> api.ListHistoryResponse:
        player = player_id(request.player)
        size = at_most(request.page_size, "page_size", limits.HISTORY_PAGE_MAX) or PAGE_SIZE_DEFAULT
        if request.board and not NAME.fullmatch(request.board):
            raise invalid("board", NAME_RULE)
        pointer, skipped = (await ask_home(self._context, player, Inspect(player))).head, 0
        if request.page_token:
            checksum, pointer, skipped = decode_token(request.page_token, _Token)
            if checksum != crc32(player) or len(pointer) != 13 or skipped < 0:
                raise invalid("page_token", "belongs to another player")
        reply, boards = api.ListHistoryResponse(), _Boards(self._context)
        entries = size_bytes = 0
        async for link in journals.chain(self._store, player, pointer):
            entries += 1
            for at, change in enumerate(link.changes[::-1][skipped:], skipped):
                if len(reply.changes) == size or size_bytes > _PAGE_BYTES or entries > limits.HISTORY_ENTRIES_MAX:
                    reply.next_page_token = encode_token(_Token(crc32(player), link.pointer, at))
                    return reply
                if told := await boards.tell(change, link.time_us, request.board):
                    reply.changes.append(told)
                    size_bytes += told.ByteSize()
            pointer, skipped = link.previous, 0
        reply.truncated = bool(pointer)
        return reply

    async def export_player(self, request: api.ExportPlayerRequest) -> AsyncIterator[api.ExportPlayerResponse]:
        reply = api.ExportPlayerResponse()
        async for holding in self._holdings(player_id(request.player)):
            reply.holdings.append(holding)
            if len(reply.holdings) == _HOLDINGS_A_REPLY:
                yield reply
                reply = api.ExportPlayerResponse()
        yield reply

    async def _holdings(self, player: bytes) -> AsyncIterator[api.Holding]:
        view, boards = self._view, _Boards(self._context)

        def holding(table: str, value: bytes, board: Board | None, revision: int = 0, rank: int = 0) -> api.Holding:
            told = format_effect((table, b"", value), board)
            return api.Holding(board=board.name if board else "", value=told, revision=revision, rank=rank)

        held = await ask_home(self._context, player, Inspect(player))
        for table, value in sorted(held.values.items()):
            yield holding(table, value, await boards.get(board_of(table)))
        if held.erased:
            yield holding(":erased", held.erased, None)
        # The home may have dropped a period that this router does not yet know to be closed.
        await view.sync()

        async def finals_of(period: str) -> list[api.Holding]:
            board, entry = view.boards_by_id.get(board_of(period)), view.periods.get(period)
            if not (board and entry and entry.state == "closed"):
                return []
            latest, found = await ClosedPeriod.open(Cache(self._store, view), board, period, entry), []
            for standings in map(latest.at, latest.revisions_of(player)):
                for name, record in (await standings.records([player])).get(player, {}).items():
                    place = (target := target_named(board, name)).place(target.layout.key(record, player))
                    [positions] = await (await standings.ladder(name)).positions([PositionQuery(name, [place])])
                    found.append(holding(name, record, board, standings.revision, (positions.before[0] or 0) + 1))
            return found

        async for found in in_groups(finals_of, sorted(view.periods)):
            for one in found:
                yield one

    async def get_journal(self, request: api.GetJournalRequest) -> api.GetJournalResponse:
        store = self._store
        firsts = await store.journals()
        lasts = [last async for last in in_groups(store.last_position, firsts)]
        spans = [
            (journal, range(first, last + 1)) for (journal, first), last in zip(firsts.items(), lasts, strict=True)
        ]
        starts = list(accumulate((len(span) for _, span in spans), initial=0))
        total, samples = starts[-1], min(starts[-1], _SAMPLED_ENTRIES)

        async def size_of(sample: int) -> int:
            index = (2 * sample + 1) * total // (2 * samples)
            journal, span = spans[at := bisect_right(starts, index) - 1]
            return len(await store.read_entry(journal, span[index - starts[at]]) or b"")

        sampled_bytes = sum([size async for size in in_groups(size_of, range(samples))])
        kept = await journals.kept(store)
        return api.GetJournalResponse(
            retention_s=kept.retention_s if kept else self._context.settings.journal_retention_s,
            entries=total,
            size_bytes=sampled_bytes * total // max(samples, 1),
        )
