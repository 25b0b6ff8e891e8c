"""Fixes the moment that a backup shows: where each journal ends, and what the small shelves held then.

Nothing here waits for the backup's reader. The periods are exactly those of the moment: a later close would hold
writes that the journals lack, and an earlier list would lack a revision that the journals say is published. Boards and
ladders may be a little later, as each is on its shelf before any write mentions it. A clone that is
marked as copied must have been so before the moment.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from rankband_core.cluster.backup.ends import Ends, causal_ends, read_ends
from rankband_core.cluster.backup.pieces import ShelfItems, shelf_pieces
from rankband_core.cluster.catalog import latest_of
from rankband_core.cluster.final_standings.finals import FINALS_SHELF
from rankband_core.errors import Damaged, Unreachable
from rankband_core.model import formats
from rankband_core.model.formats import BOARDS_SHELF, CLAIM_SHELF, LADDERS_SHELF, PERIODS_SHELF, BoardVersion
from rankband_core.model.keys import SLOTS
from rankband_core.model.names import BOARD_ID_LENGTH, board_of
from rankband_core.peers.band_queries import in_groups
from rankband_core.shardmap.entries import PeriodEntry
from rankband_core.store import Header, Store
from rankband_core.store.journals import ACTIONS_SHELF, EVENTS_SHELF, RETENTION_SHELF

ATTEMPTS_MAX = 50
# These explain and list what has happened, so they must not be earlier than anything else in the backup.
LATE_SHELVES = (ACTIONS_SHELF, RETENTION_SHELF)


class Catalog(NamedTuple):
    boards: set[str]  # the ids of those that exist
    deleted: set[str]
    periods: dict[str, PeriodEntry]  # the closed and the expired
    board_items: list[ShelfItems]
    period_items: dict[str, list[ShelfItems]]  # by board

    def is_closed(self, period: str) -> bool:
        """Whether its final standings are kept."""
        return board_of(period) in self.boards and period in self.periods and self.periods[period].state == "closed"

    def is_open(self, period: str) -> bool:
        return board_of(period) in self.boards and period not in self.periods


class Moment(NamedTuple):
    ends: Ends
    headers: list[Header | None]  # by slot, as of just after
    catalog: Catalog
    items: list[ShelfItems]  # of every shelf but final standings and the late ones
    finals: dict[str, list[str]]  # the shelves of each closed period


def item_name(shelf: str, name: str) -> str:
    return f"item {name} of the store's shelf {shelf}"


async def read_moment(store: Store) -> Moment:
    for _ in range(ATTEMPTS_MAX):
        if moment := await _attempt(store):
            return moment
    raise Unreachable("periods kept closing or being revised faster than the backup could list them")


async def _attempt(store: Store) -> Moment | None:
    before = await read_catalog(store)
    readings = await read_ends(store)
    during = await read_catalog(store)
    if any(before.period_items.get(board, []) != items for board, items in during.period_items.items()):
        return None
    # The rest is read outside that window, which must be short if it is ever to be quiet.
    ends = await causal_ends(store, readings, {one.id: one.seed for one in _versions(during.board_items)})
    headers = [header async for header in in_groups(store.latest_header, range(SLOTS))]
    shelves = await store.shelves()
    small = [shelf for shelf in shelves if _is_small(shelf, during)]
    items = [piece async for pieces in in_groups(partial(_read, store), small) for piece in pieces]
    after = await read_catalog(store)
    if _copied_clones(after) - _copied_clones(before):
        return None
    for period in after.periods.keys() - during.periods.keys():
        # It has closed since. If its ladders are gone by now, they may have gone before they were read.
        if not await _read(store, LADDERS_SHELF + period):
            return None
    _require_named(shelves, after)
    catalog = during._replace(boards=after.boards, deleted=after.deleted, board_items=after.board_items)
    items += [*catalog.board_items, *(piece for pieces in catalog.period_items.values() for piece in pieces)]
    finals: dict[str, list[str]] = {}
    for shelf in shelves:
        if shelf.startswith(FINALS_SHELF) and catalog.is_closed(period := _period(shelf)):
            finals.setdefault(period, []).append(shelf)
    return Moment(ends, headers, catalog, items, finals)


async def read_catalog(store: Store) -> Catalog:
    periods: dict[str, PeriodEntry] = {}

    async def read_periods(board: str) -> list[ShelfItems]:
        pieces = []
        async for piece in shelf_pieces(store, PERIODS_SHELF + board):
            pieces.append(piece)
            for name, item in piece.items.items():
                periods[name.rpartition("/")[0]] = formats.decode(item, PeriodEntry, item_name(piece.shelf, name))
        return pieces

    ids = sorted(standing_boards(_versions(await _read(store, BOARDS_SHELF)))[0])
    period_items = dict(zip(ids, [pieces async for pieces in in_groups(read_periods, ids)], strict=True))
    # Again, or a board that was deleted meanwhile would seem to have lost its periods.
    board_items = await _read(store, BOARDS_SHELF)
    return Catalog(*standing_boards(_versions(board_items)), periods, board_items, period_items)


def _versions(pieces: list[ShelfItems]) -> list[BoardVersion]:
    items = (item for piece in pieces for item in piece.items.items())
    return [formats.decode(item, BoardVersion, item_name(BOARDS_SHELF, name)) for name, item in items]


def _copied_clones(catalog: Catalog) -> set[str]:
    return {one.id for one in _versions(catalog.board_items) if one.origin and one.origin.copied}


def standing_boards(versions: Iterable[BoardVersion]) -> tuple[set[str], set[str]]:
    """The ids of the boards that exist and of those that are deleted."""
    latest = latest_of(versions)
    return {one.id for one in latest if not one.deleted}, {one.id for one in latest if one.deleted}


async def _read(store: Store, shelf: str) -> list[ShelfItems]:
    return [piece async for piece in shelf_pieces(store, shelf)]


def _period(shelf: str) -> str:
    """Of a shelf of ladders or of final standings."""
    return "/".join(shelf.split("/")[1:3])


def _board(shelf: str) -> str:
    return shelf.partition("/")[2][:BOARD_ID_LENGTH]


def _is_small(shelf: str, catalog: Catalog) -> bool:
    """What is only waiting to be swept away is left out. So is the feed, which a restored cluster makes again."""
    if shelf.startswith((BOARDS_SHELF, PERIODS_SHELF, FINALS_SHELF, CLAIM_SHELF, EVENTS_SHELF, *LATE_SHELVES)):
        return False
    if shelf.startswith(LADDERS_SHELF) and _period(shelf) in catalog.periods:
        return False
    return _board(shelf) not in catalog.deleted


def _require_named(shelves: Iterable[str], later: Catalog) -> None:
    """A board's shelves come after its item, and a period's ladders go only after its item has come."""
    listed = set(shelves)
    for shelf in listed:
        if shelf.startswith((LADDERS_SHELF, PERIODS_SHELF, FINALS_SHELF)):
            board, period = _board(shelf), _period(shelf)
            if board not in later.boards and board not in later.deleted:
                raise Damaged(f"the store's board {board}", "it is missing")
            if shelf.startswith(FINALS_SHELF) and later.is_open(period) and LADDERS_SHELF + period not in listed:
                raise Damaged(f"the store's period {period}", "it is missing")
