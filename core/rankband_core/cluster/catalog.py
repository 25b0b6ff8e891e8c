"""Boards and ladders are kept twice: in the map to be used, and in the store so that the map can be rebuilt."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from zlib import crc32

from msgspec.structs import astuple, replace

from rankband_core.cluster.context import Context
from rankband_core.errors import Misconfigured
from rankband_core.model import formats
from rankband_core.model.formats import BOARDS_SHELF, CLAIM_SHELF, LADDERS_SHELF, PERIODS_SHELF, BoardVersion
from rankband_core.model.names import board_of, period_of
from rankband_core.shardmap import entries
from rankband_core.shardmap.entries import Band, BoardEntry, Ladder, PeriodEntry
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import Store

# A shelf that belongs to a board is named KIND/BOARD_ID..., and goes with it.
IMPORTS_SHELF = "imports/"  # + board id: when each import began
_CLAIM = "cluster"
SHELVES_AT_ONCE = 64
# Epochs, and the numbers of boards' versions, have the era as their high part.
ERA_SHIFT = 32


async def edit_board(
    context: Context, name: str, edit: Callable[[BoardVersion | None], BoardVersion], also: Iterable[str] = ()
) -> None:
    """Wins an edit in the map, copies it to the store, and only then puts it into effect.

    `edit` is run again if the board, or a key that is in `also` when it returns, changed meanwhile.
    """
    view = context.view
    await view.sync()
    while True:
        await settle_board(context, name)
        view.require_founded()
        current = view.board_entries.get(name, BoardEntry()).current
        version = of_era(edit(current), view.cluster.era if view.cluster else 0)
        if await view.swap({entries.BOARDS + name: BoardEntry(current, version)}, also=[entries.CLUSTER, *also]):
            break
        # A swap that was sent twice reports that it lost to itself.
        await view.sync()
        if version in astuple(view.board_entries.get(name, BoardEntry())):
            break
    await settle_board(context, name)


async def settle_board(context: Context, name: str) -> None:
    """Puts a board's pending edit into effect, if it has one. Anyone may, as its author may have died."""
    view = context.view
    while (entry := view.board_entries.get(name)) and (version := entry.pending):
        await _shelve_boards(context.store, [version])
        if view.board_entries.get(name) == entry:
            await view.swap({entries.BOARDS + name: None if version.deleted else BoardEntry(current=version)})


def of_era(version: BoardVersion, era: int) -> BoardVersion:
    """Numbered above every version of an earlier era."""
    return replace(version, number=max(version.number, era << ERA_SHIFT))


async def settle_era(context: Context, era: int) -> None:
    """Stores the map that a bootstrap has built, before it is used.

    A write that failed in an earlier era may be on one replica, where one restore sees it and the next does not.
    So what was seen is written again, and then a version with no id voids every board that was not.
    """
    view, store = context.view, context.store
    boards = [entry.current for entry in view.board_entries.values() if entry.current]
    ladders, periods = dict(view.ladders), dict(view.periods)
    await _shelve_boards(store, boards)
    await _shelve_boards(store, [of_era(BoardVersion("", 0, 0, b""), era)])
    await shelve_periods(store, periods)
    await shelve_ladders(store, ladders)


async def _shelve_boards(store: Store, versions: Iterable[BoardVersion]) -> None:
    await store.shelve(BOARDS_SHELF, {f"{it.id}/{it.number:020}": formats.encode(it) for it in versions})


async def stored_boards(store: Store) -> list[BoardVersion]:
    return [version for version in await _latest_versions(store) if not version.deleted]


async def deleted_boards(store: Store) -> set[str]:
    return {version.id for version in await _latest_versions(store) if version.deleted}


async def _latest_versions(store: Store) -> Iterable[BoardVersion]:
    return latest_of([formats.decode(data, BoardVersion) async for _, data in store.read_shelf(BOARDS_SHELF)])


def latest_of(versions: Iterable[BoardVersion]) -> list[BoardVersion]:
    """Each board's, from all of the shelf's in order. One that a later era left out counts as deleted."""
    latest = {version.id: version for version in versions}
    least = latest.pop("").number if "" in latest else 0
    return [version if version.number >= least else replace(version, deleted=True) for version in latest.values()]


async def create_ladders(context: Context, names: Iterable[str]) -> None:
    """Tries to give each ladder an entry, whole on one node. The caller looks at the map to see which have one."""
    await add_ladders(context, placed(context.view, names))


def placed(view: ShardMap, names: Iterable[str]) -> dict[str, Ladder]:
    """A first entry for each ladder, or none if no node is up."""
    whole = [Ladder((Band(b"", incarnation.id, incarnation.node),)) for incarnation in view.willing_incarnations()]
    return {name: whole[crc32(name.encode()) % len(whole)] for name in names} if whole else {}


async def add_ladders(context: Context, ladders: dict[str, Ladder]) -> None:
    """Enters empty ladders in the store, then the map, so no key is confirmed in one that a restore would miss."""
    view = context.view
    await shelve_ladders(context.store, ladders)
    new = {name: ladder for name, ladder in ladders.items() if name not in view.ladders and not view.dropped(name)}
    await view.swap_each({entries.LADDERS + name: ladder for name, ladder in new.items()})


async def shelve_ladders(store: Store, ladders: dict[str, Ladder]) -> None:
    items = ((LADDERS_SHELF + period_of(name), name, formats.encode(ladder)) for name, ladder in ladders.items())
    await shelve_items(store, items)


async def shelve_items(store: Store, items: Iterable[tuple[str, str, bytes]]) -> None:
    """Each is a shelf, a name and data."""
    shelves: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for shelf, name, data in items:
        shelves[shelf][name] = data
    pending = list(shelves.items())
    for at in range(0, len(pending), SHELVES_AT_ONCE):
        await asyncio.gather(*(store.shelve(shelf, own) for shelf, own in pending[at : at + SHELVES_AT_ONCE]))


async def shelve_periods(store: Store, periods: dict[str, PeriodEntry]) -> None:
    # By name, a later revision comes after an earlier one, and "expired" after both.
    items = (
        (PERIODS_SHELF + board_of(name), f"{name}/{entry.state}{entry.revision:06}", formats.encode(entry))
        for name, entry in periods.items()
    )
    await shelve_items(store, items)


async def stored_periods(store: Store, boards: Iterable[BoardVersion]) -> dict[str, PeriodEntry]:
    return {
        name.rpartition("/")[0]: formats.decode(data, PeriodEntry)
        for board in boards
        async for name, data in store.read_shelf(PERIODS_SHELF + board.id)
    }


async def stored_ladders(store: Store) -> dict[str, Ladder]:
    shelves = [shelf for shelf in await store.shelves() if shelf.startswith(LADDERS_SHELF)]
    return {name: formats.decode(data, Ladder) for shelf in shelves async for name, data in store.read_shelf(shelf)}


async def claim(store: Store, cluster_id: str) -> None:
    await store.shelve(CLAIM_SHELF, {_CLAIM: formats.encode(cluster_id)})


async def claimant(store: Store) -> str:
    """The id of the cluster that uses a store, or ""."""
    found = await store.fetch(CLAIM_SHELF, [_CLAIM])
    return formats.decode(found[_CLAIM], str) if found else ""


async def join(context: Context) -> None:
    """Waits for a founded cluster. A process with the wrong store would find every slot empty, so it must not go on."""
    view = context.view
    while True:
        await view.until(lambda: view.founded)
        cluster_id = view.cluster_id
        if await claimant(context.store) == cluster_id:
            return
        if view.cluster_id == cluster_id:
            raise Misconfigured("this store is not the one that the cluster in the shard map uses: check --store")
