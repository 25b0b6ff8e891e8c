"""Finds a player in final standings, and makes a closed period's next revision without them.

A revision is a new edition. It is entered in the map as a draft, written, marked as whole, copied to the store's list
of periods, and only then read. An erasure waits for the drafts that it finds, as they may have copied its player.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from rankband_core import catalog, finals, formats
from rankband_core.boards import Board
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason, Unreachable
from rankband_core.finals import BLOCK_ROWS, FINALS_SHELF, FinalsWriter, Item, Kind, Manifest, Row
from rankband_core.shardmap.entries import PERIODS, Edition, PeriodEntry
from rankband_core.store import Store

T = TypeVar("T")
R = TypeVar("R")
_MANIFESTS = "manifest/0/"
_AT_ONCE = 16
# After this, a draft's author is taken for dead.
DRAFT_PATIENCE_S = 120


class Place(NamedTuple):
    """Where a player's row is."""

    edition: Edition
    ladder: str
    block: int
    row: Row


async def in_groups(work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> AsyncIterator[R]:
    """The results in order, a few at a time."""
    left = iter(items)
    while group := list(islice(left, _AT_ONCE)):
        for result in await asyncio.gather(*map(work, group), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            yield result


def shelves_of(period: str, edition: Edition) -> list[str]:
    return [f"{FINALS_SHELF}{period}/{edition.id}/{number}" for number in range(edition.shelves)]


async def manifests(store: Store, period: str, edition: Edition) -> dict[str, Manifest]:
    """By ladder."""
    return {
        f"{period}/{name.removeprefix(_MANIFESTS)}": formats.decode(data, Manifest)
        for shelf in shelves_of(period, edition)
        async for name, data in store.read_shelf(shelf, _MANIFESTS)
    }


async def _read(store: Store, edition: Edition, ladder: str, kind: Kind, number: int) -> bytes | None:
    shelf, name = finals.address(edition, ladder, kind, number)
    return (await store.fetch(shelf, [name])).get(name)


async def places(store: Store, board: Board, period: str, edition: Edition, player: bytes) -> list[Place]:
    """In every ladder of an edition, by two small reads of each."""
    ladders = await manifests(store, period, edition)

    async def find(ladder: str) -> Place | None:
        blocks = [0]
        if buckets := ladders[ladder].buckets:
            number, mark = finals.player_hash(board, player, buckets)
            bucket = await _read(store, edition, ladder, "players", number)
            blocks = list(finals.blocks_in(formats.decode(bucket, bytes), mark)) if bucket else []
        for block in blocks:
            data = await _read(store, edition, ladder, "rows", block)
            for row in formats.decode(data, list[Row | None]) if data and player in data else ():
                if row and row[1] == player:
                    return Place(edition, ladder, block, row)
        return None

    return [place async for place in in_groups(find, ladders) if place]


async def settle_draft(context: Context, period: str, patience_s: float = DRAFT_PATIENCE_S) -> None:
    """Returns once the draft that a period has now is in effect or given up. Anyone may, as its author may be dead."""
    view, clock = context.view, context.clock
    draft = entry.draft if (entry := view.periods.get(period)) else None
    deadline_s = clock.elapsed_s() + patience_s
    while draft and (entry := view.periods.get(period)) and entry.draft == draft:
        settled = replace(entry, draft=None, drafted=False)
        if entry.drafted and entry.state == "closed":
            settled = replace(settled, editions=(*entry.editions, draft))
            await catalog.shelve_periods(context.store, {period: settled})
        elif entry.state == "closed" and (left_s := deadline_s - clock.elapsed_s()) > 0:
            await view.changed(view.revision, left_s)
            continue
        if view.periods.get(period) == entry:
            await view.swap({PERIODS + period: settled})


async def revise(context: Context, board: Board, period: str, player: bytes) -> int:
    """Publishes a revision without a player and returns its number, or 0 if the latest one lacks them already."""
    view, store = context.view, context.store
    while True:
        await settle_draft(context, period)
        entry = view.periods.get(period)
        if entry is None or entry.state != "closed":
            raise Failure(Reason.PERIOD_EXPIRED, "period: its standings have just been dropped")
        if not await places(store, board, period, entry.editions[-1], player):
            return 0
        drafting = replace(entry, draft=replace(entry.editions[-1], id=context.new_id()))
        if entry.draft is None and view.periods.get(period) == entry:
            await view.swap({PERIODS + period: drafting})
            if view.periods.get(period) == drafting and await _publish(context, board, period, drafting, player):
                return len(entry.editions) + 1


async def _publish(context: Context, board: Board, period: str, entry: PeriodEntry, player: bytes) -> bool:
    view, store, draft = context.view, context.store, entry.draft
    assert draft
    try:
        for ladder, manifest in (await manifests(store, period, entry.editions[-1])).items():
            await _copy_ladder(store, board, ladder, manifest, entry.editions[-1], draft, player)
        if view.periods.get(period) == entry:
            await view.swap({PERIODS + period: replace(entry, drafted=True)})
    except BaseException:
        with suppress(Unreachable):
            if view.periods.get(period) == entry:
                await view.swap({PERIODS + period: replace(entry, draft=None)})
        raise
    await settle_draft(context, period)
    if (now := view.periods.get(period)) and draft in now.editions:
        return True
    for shelf in shelves_of(period, draft):
        await store.drop_shelf(shelf)
    return False


async def _copy_ladder(
    store: Store, board: Board, ladder: str, manifest: Manifest, old: Edition, new: Edition, player: bytes
) -> None:
    async def read(block: int) -> list[Row]:
        if (data := await _read(store, old, ladder, "rows", block)) is None:
            raise Unreachable("the standings were dropped while they were being revised")
        return [row for row in formats.decode(data, list[Row | None]) if row and row[1] != player]

    async def write(items: Iterable[Item]) -> None:
        async for _ in in_groups(lambda item: store.shelve(item[0], {item[1]: item[2]}), items):
            pass

    # Erasures leave gaps, so the rows are counted first.
    blocks = range(-(-manifest.count // BLOCK_ROWS))
    count = sum([len(rows) async for rows in in_groups(read, blocks)])
    writer, items = FinalsWriter(new, board, ladder, count), list[Item]()
    async for rows in in_groups(read, blocks):
        items += writer.add([writer.layout.key(record, one) for _, one, record in rows], [row[2] for row in rows])
        if len(items) >= _AT_ONCE:
            await write(items)
            items = []
    if writer.left:
        raise Failure(Reason.NOT_READY, "a player was erased from these standings meanwhile; try again")
    await write([*items, *writer.indexes(), writer.manifest()])
