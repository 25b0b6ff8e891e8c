"""Calls on board definitions."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict, Unpack

from google.protobuf.field_mask_pb2 import FieldMask

from rankband.caller import Caller
from rankband.errors import RankbandError
from rankband.messages import Operator, Order, Ties, Window, enum_number, listed
from rankband.scores import Format
from rankband.v1 import admin_pb2 as pb
from rankband.v1.types_pb2 import ORDER_ASC, WINDOW_ALL, WINDOW_SEASON, Board, Column, Season, Tier

Limit = int | Literal["off"] | None
# One step copies a whole closed period.
_CLONE_STEP_TIMEOUT_S = 600.0


class Rules(TypedDict, total=False):
    """What a board holds scores back by. Scores and gains are in the smallest unit of its first column."""

    min_score: Limit
    max_score: Limit
    max_gain: Limit
    max_hourly_gain: Limit
    gain_from: Limit
    max_hourly_submissions: Limit
    max_hourly_devices: Limit
    max_hourly_addresses: Limit
    verify_keys: Sequence[bytes] | None


class Settings(Rules, total=False):
    """What a board may be created with, and have changed later. A list replaces the old one."""

    windows: Window | Sequence[Window] | None
    grace: timedelta | None
    description: str | None
    seasons: Sequence[Season] | None
    season_length: timedelta | None
    retention: timedelta | None
    segments: Iterable[str] | None
    segments_max: int | None
    exclusive: Iterable[str] | None
    public: bool | None
    cache: timedelta | None
    live_top: int | Literal["off"] | None
    announce_top: int | None
    join: bool | None
    max_entrants: int | None
    max_attempts: int | None
    tiers: Sequence[Tier] | None


class BoardCalls(Caller):
    async def create_board(
        self,
        name: str,
        *,
        operator: Operator = "best",
        order: Order | Sequence[Order] = "desc",
        decimals: int | Sequence[int] = 0,
        format: Format = "number",
        ties: Ties = "first",
        timezone: str = "UTC",
        no_global: bool = False,
        schedule: str | None = None,
        duration: timedelta | None = None,
        leagues: Sequence[str] = (),
        group_size: int | None = None,
        promote: int | None = None,
        demote: int | None = None,
        exist_ok: bool = False,
        timeout_s: float | None = None,
        **settings: Unpack[Settings],
    ) -> Board:
        """Create a board, with one column for each `order`. One `decimals` applies to every column.

        With `format="time"` the first column is seconds.
        A `schedule` is in cron's form, and `leagues` go from the lowest.
        With `exist_ok`, a board of that name is returned if it ranks in the same way.
        """
        fixed = _fixed(operator, ties, timezone, no_global, schedule, duration, leagues, group_size, promote, demote)
        wanted = Board(name=name, columns=_columns(order, decimals), **fixed, **_changes(**settings))
        if format != "number":
            wanted.columns[0].format = enum_number("format", format)
        attempts = self._attempts(timeout_s)
        try:
            return (await self._call(pb.CreateBoardRequest(board=wanted), pb.CreateBoardResponse, attempts)).board
        except RankbandError as error:
            # An attempt whose reply was lost may be what took the name.
            if error.reason != "BOARD_EXISTS" or not (exist_ok or error.maybe_applied):
                raise
            found = (await self._call(pb.GetBoardRequest(name=name), pb.GetBoardResponse, attempts)).board
            if _ranking(found) != _ranking(wanted):
                raise
            return found

    async def get_board(self, name: str, *, timeout_s: float | None = None) -> Board:
        """Return a board's definition."""
        return (await self.call(pb.GetBoardRequest(name=name), pb.GetBoardResponse, timeout_s=timeout_s)).board

    async def list_boards(self, *, timeout_s: float | None = None) -> list[Board]:
        """Return every board, by name."""
        pages = self._paged(pb.ListBoardsRequest(), pb.ListBoardsResponse, timeout_s, one_deadline=True)
        return [board async for page in pages for board in page.boards]

    async def update_board(
        self,
        name: str,
        *,
        format: Format | None = None,
        force: bool = False,
        timeout_s: float | None = None,
        **settings: Unpack[Settings],
    ) -> Board:
        """Change the parts that are given. To stop feeding a ladder with scores, or drop standings, needs `force`."""
        changes = _changes(**settings)
        board, mask = Board(name=name, **changes), FieldMask(paths=list(changes))
        if format is not None:
            board.columns.add(format=enum_number("format", format))
            mask.paths.append("columns.format")
        request = pb.UpdateBoardRequest(board=board, update_mask=mask, force=force)
        return (await self.call(request, pb.UpdateBoardResponse, timeout_s=timeout_s)).board

    async def clone_board(
        self,
        source: str,
        name: str,
        *,
        scores: bool = False,
        operator: Operator | None = None,
        order: Order | Sequence[Order] | None = None,
        decimals: int | Sequence[int] | None = None,
        format: Format | None = None,
        ties: Ties | None = None,
        timezone: str | None = None,
        no_global: bool | None = None,
        schedule: str | None = None,
        duration: timedelta | None = None,
        leagues: Sequence[str] | None = None,
        group_size: int | None = None,
        promote: int | None = None,
        demote: int | None = None,
        progress: Callable[[int, int], object] | None = None,
        timeout_s: float = _CLONE_STEP_TIMEOUT_S,
        **settings: Unpack[Settings],
    ) -> pb.CloneBoardResponse:
        """Create a board like `source` but for the parts that are given, and with `scores` copy its ladders.

        It is safe to repeat, and goes on where it stopped. `progress` is told the steps done and their number, and
        `timeout_s` is for each step.
        """
        changes = _fixed(operator, ties, timezone, no_global, schedule, duration, leagues, group_size, promote, demote)
        changes |= _changes(**settings)
        if (order, decimals, format) != (None, None, None):
            old = (await self.get_board(source)).columns
            orders = list(listed(order)) if order else ["asc" if one.order == ORDER_ASC else "desc" for one in old]
            kept = [old[n].decimals if n < len(old) else 0 for n in range(len(orders))]
            changes["columns"] = columns = _columns(orders, kept if decimals is None else decimals)
            columns[0].format = old[0].format if format is None else enum_number("format", format)
        board, mask = Board(name=name, **changes), FieldMask(paths=list(changes))
        request = pb.CloneBoardRequest(source=source, board=board, update_mask=mask, with_scores=scores)
        while not (reply := await self.call(request, pb.CloneBoardResponse, timeout_s=timeout_s)).done:
            if progress:
                progress(reply.steps_done, reply.steps)
        return reply

    async def delete_board(self, name: str, *, timeout_s: float | None = None) -> None:
        """Delete a board and all of its scores."""
        try:
            await self.call(pb.DeleteBoardRequest(name=name), pb.DeleteBoardResponse, timeout_s=timeout_s)
        except RankbandError as error:
            if error.reason != "BOARD_NOT_FOUND" or not error.maybe_applied:
                raise


def _columns(order: str | Sequence[str], decimals: int | Sequence[int]) -> list[Column]:
    orders = list(listed(order))
    places = [decimals] if isinstance(decimals, int) else list(decimals)
    if len(places) == 1:
        places *= len(orders)
    if len(places) != len(orders):
        raise ValueError(f"{len(places)} decimals were given for {len(orders)} orders: give one, or one for each order")
    return [Column(order=enum_number("order", o), decimals=d) for o, d in zip(orders, places, strict=True)]


def _fixed(
    operator: str | None,
    ties: str | None,
    timezone: str | None,
    no_global: bool | None,
    schedule: str | None,
    duration: timedelta | None,
    leagues: Sequence[str] | None,
    group_size: int | None,
    promote: int | None,
    demote: int | None,
) -> dict[str, Any]:
    if duration is not None and not timedelta(seconds=1) <= duration <= timedelta(seconds=2**32 - 1):
        raise ValueError("a round's duration must be at least a second, and at most a century")
    fields = {
        "operator": None if operator is None else enum_number("operator", operator),
        "ties": None if ties is None else enum_number("ties", ties),
        "timezone": timezone,
        "no_global": no_global,
        "schedule": schedule,
        "duration_s": None if duration is None else duration // timedelta(seconds=1),
        "leagues": None if leagues is None else list(listed(leagues)),
        "group_size": group_size,
        "promote": promote,
        "demote": demote,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _changes(
    windows: str | Sequence[str] | None = None,
    grace: timedelta | None = None,
    description: str | None = None,
    seasons: Sequence[Season] | None = None,
    season_length: timedelta | None = None,
    retention: timedelta | None = None,
    segments: Iterable[str] | None = None,
    segments_max: int | None = None,
    exclusive: Iterable[str] | None = None,
    public: bool | None = None,
    cache: timedelta | None = None,
    live_top: int | Literal["off"] | None = None,
    announce_top: int | None = None,
    join: bool | None = None,
    max_entrants: int | None = None,
    max_attempts: int | None = None,
    tiers: Sequence[Tier] | None = None,
    **rules: Unpack[Rules],
) -> dict[str, Any]:
    if unknown := rules.keys() - Rules.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}; what is fixed changes only by clone_board")
    if season_length and season_length % timedelta(days=1):
        raise ValueError("a season's length must be whole days")
    if cache is not None and cache < timedelta(seconds=1):
        raise ValueError("the cache time must be at least a second")
    fields = {
        "windows": None if windows is None else [enum_number("window", window) for window in listed(windows)],
        "grace_s": None if grace is None else grace // timedelta(seconds=1),
        "description": description,
        "seasons": seasons,
        "season_days": None if season_length is None else season_length.days,
        "retention_s": None if retention is None else -(-retention // timedelta(seconds=1)),
        "segments": None if segments is None else list(listed(segments)),
        "segments_max": segments_max,
        "public": public,
        "cache_s": None if cache is None else cache // timedelta(seconds=1),
        "live_top": 0 if live_top == "off" else live_top,
        "announce_top": announce_top,
        "exclusive_dimensions": None if exclusive is None else list(listed(exclusive)),
        "join_required": join,
        "max_entrants": max_entrants,
        "max_attempts": max_attempts,
        "tiers": tiers,
    }
    # A rule that is off is named, and left unset.
    return {
        name: None if value == "off" and name in rules else value
        for name, value in {**fields, **rules}.items()
        if value is not None
    }


def _ranking(board: Board) -> tuple[object, ...]:
    seasonal = board.seasons or board.season_days or board.schedule
    windows = set(board.windows) or {WINDOW_SEASON if seasonal else WINDOW_ALL}
    columns = [(column.order, column.decimals) for column in board.columns]
    contest = board.schedule.split(), board.duration_s, list(board.leagues)
    return board.operator, columns, board.ties, windows, board.timezone.lower(), board.no_global, contest
