"""AdminService: board definitions."""

from bisect import insort
from collections.abc import Callable
from copy import copy
from functools import partial
from heapq import nlargest

from msgspec.structs import replace

from rankband.v1 import admin_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.catalog import IMPORTS_SHELF, edit_board
from rankband_core.cluster.context import Context
from rankband_core.cluster.stranding import losses
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model import formats
from rankband_core.model.boards import CHANGEABLE, Board, check_seasons_fed, completed, merge_fields
from rankband_core.model.formats import BoardVersion
from rankband_core.model.names import NAME, NAME_RULE, period_name
from rankband_core.model.periods import Calendar
from rankband_core.model.seasons import check_recut, end_season, fix_past_seasons
from rankband_core.model.segments import dimension_of
from rankband_core.peers.messages import CountHeld
from rankband_core.server.auth.caller import current_caller
from rankband_core.shardmap.entries import PERIODS
from rankband_router.admin.cloning import Clones
from rankband_router.admin.new_boards import add_board
from rankband_router.backends.all_slots import count, count_held
from rankband_router.codec.fields import at_most, short_text
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.read.periods import describe

_BOARDS_PAGE_MAX = 1_000
_IMPORTS_LISTED_MAX = 10_000
_IMPORTED_FILE_BYTES_MAX = 512
_SERIES_BYTES_MAX = 32
_CLONE = "`rankband board clone` makes a copy that differs"


class Admin:
    def __init__(self, context: Context, targets: Targets) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets
        self.clone_board = Clones(context, targets).clone_board

    async def create_board(self, request: api.CreateBoardRequest) -> api.CreateBoardResponse:
        check_seasons_fed(request.board, board := completed(request.board, self._context.clock.now_us()))
        await add_board(self._context, board)
        return api.CreateBoardResponse(board=board)

    async def get_board(self, request: api.GetBoardRequest) -> api.GetBoardResponse:
        return api.GetBoardResponse(board=(await self._targets.board(request.name)).definition)

    async def list_boards(self, request: api.ListBoardsRequest) -> api.ListBoardsResponse:
        size = at_most(request.page_size, "page_size", _BOARDS_PAGE_MAX) or _BOARDS_PAGE_MAX
        [after] = decode_token(request.page_token, tuple[str]) if request.page_token else [""]
        self._view.require_founded()
        names = sorted(name for name in self._view.boards if name > after and current_caller().may_use(name))
        return api.ListBoardsResponse(
            boards=[self._view.boards[name].definition for name in names[:size]],
            next_page_token=encode_token((names[size - 1],)) if len(names) > size else "",
        )

    async def update_board(self, request: api.UpdateBoardRequest) -> api.UpdateBoardResponse:
        name, paths = (await self._targets.board(request.board.name)).name, request.update_mask.paths
        if not paths or not set(paths) <= set(CHANGEABLE):
            raise invalid("update_mask", f"must name some of {', '.join(CHANGEABLE)}; the rest is fixed, but {_CLONE}")

        def update(board: pb.Board, now_us: int) -> None:
            if "season_days" in paths and "seasons" not in paths and request.board.season_days != board.season_days:
                fix_past_seasons(board, now_us)
            merge_fields(board, request.board, paths)
            check_seasons_fed(request.board, board)

        if not request.force:
            await self._check_dropped_seasons(self._targets.known_board(name), update)
        return api.UpdateBoardResponse(board=await self._edit(name, update, request.force))

    async def close_season(self, request: api.CloseSeasonRequest) -> api.CloseSeasonResponse:
        name = (board := await self._targets.board(request.board)).name
        if not NAME.fullmatch(request.season):
            raise invalid("season", NAME_RULE)
        # Its caller would wait without end for the final standings.
        if old := self._view.awaited_origin(board):
            finish = f"`rankband board clone {old.name} {name} --scores`"
            raise Failure(Reason.NOT_POSSIBLE, f"board: closes no period until its scores are copied; finish {finish}")
        await self._edit(name, lambda board, now_us: end_season(board, request.season, now_us, request.skip_grace))
        board = self._targets.known_board(name)
        periods = (
            board.calendar.named(request.season),
            board.calendar.at(pb.WINDOW_SEASON, self._context.clock.now_us()),
        )
        ended, current = (describe(self._context, board, period) if period else None for period in periods)
        held = await count_held(self._context, period_name(board.id, request.season))
        return api.CloseSeasonResponse(ended=ended, current=current, held=held)

    async def _edit(self, name: str, change: Callable[[pb.Board, int], None], force: bool = False) -> pb.Board:
        """`change` is given a copy of the definition, and the time."""
        edited = pb.Board()
        guards: list[str] = []

        def edit(current: BoardVersion | None) -> BoardVersion:
            old, now_us = self._targets.known_board(name), self._context.clock.now_us()
            edited.CopyFrom(old.definition)
            change(edited, now_us)
            edited.CopyFrom(completed(edited, now_us))
            self._check_exclusive(old, edited)
            if edited.max_entrants and not old.definition.max_entrants:
                raise Failure(
                    Reason.NOT_POSSIBLE, f"board.max_entrants: cannot be added, as entrants were not counted; {_CLONE}"
                )
            if old.leagues and edited.windows != old.definition.windows:
                raise Failure(Reason.NOT_POSSIBLE, f"board.windows: is fixed on a board with leagues, but {_CLONE}")
            guards[:] = self._check_seasons(old, Calendar(edited), now_us)
            if not force and (lost := " and ".join(losses(old, edited, self._view, now_us))):
                raise _unconfirmed(lost)
            assert current
            return replace(current, number=current.number + 1, definition=edited.SerializeToString())

        await edit_board(self._context, name, edit, guards)
        return edited

    async def _check_dropped_seasons(self, old: Board, change: Callable[[pb.Board, int], None]) -> None:
        """A season whose scores are all held or hidden has no ladder in the map, so only the homes know of them."""
        new, now_us = copy(old.definition), self._context.clock.now_us()
        change(new, now_us)
        calendar = Calendar(completed(new, now_us))
        for season in filter(None, dict.fromkeys([*old.calendar.listed, old.calendar.at(pb.WINDOW_SEASON, now_us)])):
            name = period_name(old.id, season.name)
            is_known = calendar.named(season.name) or name in self._view.ladders_of or name in self._view.periods
            if not is_known and await count(self._context, partial(CountHeld, period=name, hidden=True)):
                raise _unconfirmed(f"drop {season.name}, which has held or hidden scores")

    def _check_seasons(self, old: Board, new: Calendar, now_us: int) -> list[str]:
        """Returns the map's keys for the seasons that are re-cut, which must not begin to close meanwhile."""
        prefix = period_name(old.id, "")
        live, shut = (
            {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
            for names in (self._view.ladders_of, self._view.periods)
        )
        recut = check_recut(old.calendar, new, sorted(live | shut), shut, now_us)
        return [PERIODS + period_name(old.id, name) for name in recut]

    def _check_exclusive(self, old: Board, new: pb.Board) -> None:
        in_use = set(map(dimension_of, self._view.segments.get(old.id, ())))
        if late := in_use.intersection(new.exclusive_dimensions) - old.segments.exclusive:
            raise Failure(
                Reason.NOT_POSSIBLE,
                f"board.exclusive_dimensions: {min(late)} has scores already, so a player may be in several",
            )

    async def delete_board(self, request: api.DeleteBoardRequest) -> api.DeleteBoardResponse:
        name = (await self._targets.board(request.name)).name

        def delete(current: BoardVersion | None) -> BoardVersion:
            self._targets.known_board(name)
            assert current
            return replace(current, number=current.number + 1, deleted=True)

        await edit_board(self._context, name, delete)
        return api.DeleteBoardResponse()

    async def begin_import(self, request: api.BeginImportRequest) -> api.BeginImportResponse:
        shelf, store = IMPORTS_SHELF + (await self._targets.board(request.board)).id, self._context.store
        name = short_text(request.import_id, "import_id", limits.EVENT_ID_BYTES_MAX).hex()
        if not name:
            raise invalid("import_id", "is needed")
        if request.HasField("file"):
            if request.file.ByteSize() > _IMPORTED_FILE_BYTES_MAX:
                raise invalid("file", f"is longer than {_IMPORTED_FILE_BYTES_MAX} bytes")
            # First, since an import that has begun with no file is taken to be a source of its own.
            item = _series_prefix(request.file.series) + name
            while not await store.fetch(shelf, [item]):
                await store.swap_item(shelf, item, None, formats.encode(request.file.SerializeToString()))
        while not (found := await store.fetch(shelf, [name])):
            await store.swap_item(shelf, name, None, formats.encode(self._context.clock.now_us()))
        return api.BeginImportResponse(began_us=formats.decode(found[name], int))

    async def list_imports(self, request: api.ListImportsRequest) -> api.ListImportsResponse:
        shelf, store = IMPORTS_SHELF + (await self._targets.board(request.board)).id, self._context.store
        if not (request.series or request.import_id):
            return api.ListImportsResponse(files=await self._imports_without_files(shelf))
        prefix = _series_prefix(request.series)
        if name := short_text(request.import_id, "import_id", limits.EVENT_ID_BYTES_MAX).hex():
            begun = bool(await store.fetch(shelf, [name]))
            found = await store.fetch(shelf, [prefix + name])
            return api.ListImportsResponse(files=map(_imported_file, found.values()), begun=begun)
        files: list[api.ImportedFile] = []
        async for _, item in store.read_shelf(shelf, prefix):
            insort(files, _imported_file(item), key=lambda file: -file.rows)
            del files[_IMPORTS_LISTED_MAX:]
        return api.ListImportsResponse(files=files)

    async def _imports_without_files(self, shelf: str) -> list[api.ImportedFile]:
        """The latest that began with an id alone, as all of the first release did."""
        began_us: dict[str, int] = {}
        # Names in hexadecimal come before those of the series.
        async for name, item in self._context.store.read_shelf(shelf, ""):
            if "/" in name:
                began_us.pop(name.rpartition("/")[2], None)
            else:
                began_us[name] = formats.decode(item, int)
        latest = nlargest(_IMPORTS_LISTED_MAX, began_us, key=began_us.__getitem__)
        return [api.ImportedFile(source=bytes.fromhex(name).decode()) for name in latest]


def _series_prefix(series: bytes) -> str:
    if not 0 < len(series) <= _SERIES_BYTES_MAX:
        raise invalid("series", f"must be 1 to {_SERIES_BYTES_MAX} bytes")
    return f"series/{series.hex()}/"


def _imported_file(item: bytes) -> api.ImportedFile:
    return api.ImportedFile.FromString(formats.decode(item, bytes))


def _unconfirmed(loss: str) -> Failure:
    return Failure(Reason.CONFIRMATION_NEEDED, f"force: is needed, as this update would {loss}")
