"""Cuts a player out of the store's journals and final standings. Every cut is a compare-and-swap, and can be repeated.

The player's slot has a snapshot past all of these changes, and no other slot's recovery applies them.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import partial
from os.path import commonprefix

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from rankband_core import finals, formats, journals, revisions
from rankband_core.boards import Board
from rankband_core.context import Context
from rankband_core.finals import FINALS_SHELF, PAGE_FENCES, Manifest, Row
from rankband_core.formats import Entry
from rankband_core.keys import END
from rankband_core.names import board_of, pointer, pointer_parts
from rankband_core.revisions import Place, in_groups
from rankband_core.shardmap.entries import Edition

# The pointers that are yet to be cut. A chain with a cut entry in it no longer leads to the earlier ones.
_PLANS_SHELF = "erasing"
_PLAN_POINTERS = 50_000
# How far the clocks of two homes may differ.
_SKEW_US = 10 * 10**6
_RETRY_S = 0.05
# What a seal has for the position confirmed, which no true entry does.
_SEALED = -1


class Cutter:
    """`still_home` raises if the erasure has passed to another home, as the player may then have started afresh."""

    def __init__(self, context: Context, player: bytes, still_home: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._store = context.store
        self._view = context.view
        self._player = player
        self._still_home = still_home

    async def cut_journals(self, head: bytes, digest: bytes) -> None:
        store, prefix = self._store, digest.hex()
        kept = await store.journals()
        await self._view.sync()
        ended = [journal for journal in kept if journal not in self._view.lives]
        await self._still_home()
        # An append whose outcome was never known may have counted for nothing, so that no chain leads to it.
        found, rest = [last async for last in in_groups(self._seal, ended)], head
        async for link in journals.chain(store, self._player, head):
            found.append(link.pointer)
            rest = link.previous
        if rest:
            found += await self._stranded(kept, rest)
        await self._still_home()
        plans = [formats.encode(found[at : at + _PLAN_POINTERS]) for at in range(0, len(found), _PLAN_POINTERS)]
        await store.shelve(_PLANS_SHELF, {prefix + xxh3_64_hexdigest(plan): plan for plan in plans})
        planned = {name: plan async for name, plan in store.read_shelf(_PLANS_SHELF, prefix)}
        for plan in planned.values():
            async for _ in in_groups(self._cut_entry, formats.decode(plan, list[bytes])):
                pass
        await store.shelve(_PLANS_SHELF, dict.fromkeys(planned))

    async def _seal(self, journal: str) -> bytes:
        """Ends the journal of an ended life for good, and points to its last true entry.

        The life's last append may be on one replica, or still on its way. A seal in its place keeps it out.
        """
        store, time_us = self._store, self._context.clock.now_us()
        position = await store.last_position(journal)
        while position and not _is_seal(entry := await store.read_entry(journal, position)):
            if entry is None:
                await store.swap_entry(journal, position, None, formats.encode(Entry(time_us, _SEALED, [])))
            else:
                # Written again, or a read that missed it would find a gap.
                await store.append(journal, position, entry)
                position, time_us = position + 1, journals.time_of(entry)
        return pointer(journal, max(position - 1, 0))

    async def _stranded(self, kept: dict[str, int], broken: bytes) -> list[bytes]:
        """Where a link of the chain has been dropped or sealed over, there may still be earlier ones."""
        retention, found = await journals.kept(self._store), []
        sealed = _is_seal(await self._store.read_entry(*pointer_parts(broken)))
        horizon_us = math.inf if sealed else retention.horizon_us if retention else 0
        for journal, first in kept.items() if horizon_us else ():
            async for position, entry in self._store.read_journal(journal, first):
                if journals.time_of(entry) > horizon_us + _SKEW_US:
                    break
                if self._player in entry:
                    found.append(pointer(journal, position))
        return found

    async def _cut_entry(self, pointer: bytes) -> None:
        where = pointer_parts(pointer)
        read, swap = partial(self._store.read_entry, *where), partial(self._store.swap_entry, *where)
        await _rewrite(read, swap, lambda entry: journals.without(entry, self._player))

    async def cut_standings(self) -> None:
        view, done = self._view, set[str]()
        while True:
            shelves = [shelf for shelf in await self._store.shelves() if shelf.startswith(FINALS_SHELF)]
            await view.sync()
            for period in [period for period, entry in view.periods.items() if entry.draft]:
                await revisions.settle_draft(self._context, period)
            editions = [
                (board, period, edition)
                for period, entry in view.periods.items()
                for edition in entry.editions
                if edition.id not in done and (board := view.boards_by_id.get(board_of(period)))
            ]
            await self._still_home()
            if not editions:
                break
            async for _ in in_groups(lambda job: self._cut_edition(*job), editions):
                pass
            done.update(edition.id for _, _, edition in editions)
        # Editions that lost, and those of deleted boards, until they are swept away.
        for shelf in shelves:
            if finals.shelf_owner(shelf)[1] not in done:
                await self._cut_unlisted(shelf)

    async def _cut_edition(self, board: Board, period: str, edition: Edition) -> None:
        # The row goes last, as it is what a later attempt finds.
        for place in await revisions.places(self._store, board, period, edition, self._player):
            await self._cut_indexes(board, place)
            await self._edit(finals.address(edition, place.ladder, "rows", place.block), self._without_row)

    async def _cut_indexes(self, board: Board, place: Place) -> None:
        """Clears the checksum, and moves on a fence that reaches into the id, as one does among equal keys."""
        address, layout = partial(finals.address, place.edition, place.ladder), board.layout(place.ladder)
        key, moved = layout.key(place.row[2], self._player), None

        def gives_away(fence: bytes) -> bool:
            return len(fence) > layout.reached_end and key.startswith(fence)

        pages = address("fences", place.block // PAGE_FENCES)
        if place.block and (data := await self._fetch(pages)):
            fence = formats.decode(data, list[bytes])[place.block % PAGE_FENCES]
            if gives_away(fence):
                following = await self._first_other_key(board, place)
                moved = fence, following[: len(commonprefix([fence, following])) + 1]  # noqa: RUF071 - not paths

        def refenced(fences: list[bytes]) -> list[bytes]:
            return [moved[1] if moved and fence == moved[0] else fence for fence in fences]

        def edit_manifest(data: bytes) -> bytes:
            manifest = formats.decode(data, Manifest)
            return formats.encode(replace(manifest, checksum="", fences=refenced(manifest.fences)))

        await self._edit(address("manifest"), edit_manifest)
        if moved:
            await self._edit(pages, lambda data: formats.encode(refenced(formats.decode(data, list[bytes]))))

    async def _first_other_key(self, board: Board, place: Place) -> bytes:
        """The least key, other than the player's, from their block on."""
        layout, block = board.layout(place.ladder), place.block
        while data := await self._fetch(finals.address(place.edition, place.ladder, "rows", block)):
            for _, player, record in filter(None, formats.decode(data, list[Row | None])):
                if player != self._player:
                    return layout.key(record, player)
            block += 1
        return END

    async def _cut_unlisted(self, shelf: str) -> None:
        """Nothing reads these, or else they are being written without the player."""
        async for name, data in self._store.read_shelf(shelf, "rows/"):
            if self._player in data:
                await self._still_home()
                await self._edit((shelf, name), self._without_row)

    def _without_row(self, data: bytes) -> bytes:
        rows = formats.decode(data, list[Row | None])
        return formats.encode([None if row and row[1] == self._player else row for row in rows])

    async def _fetch(self, address: tuple[str, str]) -> bytes | None:
        shelf, name = address
        return (await self._store.fetch(shelf, [name])).get(name)

    async def _edit(self, address: tuple[str, str], change: Callable[[bytes], bytes]) -> None:
        await _rewrite(partial(self._fetch, address), partial(self._store.swap_item, *address), change)


def _is_seal(entry: bytes | None) -> bool:
    return entry is not None and formats.decode(entry, Entry).confirmed == _SEALED


async def _rewrite(
    read: Callable[[], Awaitable[bytes | None]],
    swap: Callable[[bytes, bytes], Awaitable[None]],
    change: Callable[[bytes], bytes],
) -> None:
    """Until a read shows nothing left to change."""
    pause_s = 0.0
    while (old := await read()) and (new := change(old)) != old:
        await asyncio.sleep(pause_s)
        await swap(old, new)
        pause_s = _RETRY_S
