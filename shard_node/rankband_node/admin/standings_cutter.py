"""Cuts a player out of every edition of final standings. Every cut is a compare-and-swap, and can be repeated."""

from collections.abc import Awaitable, Callable
from functools import partial
from os.path import commonprefix
from typing import NamedTuple

from msgspec.structs import replace

from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings import amendments, finals, revisions
from rankband_core.cluster.final_standings.finals import BLOCK_ROWS, FINALS_SHELF, PAGE_FENCES, Manifest, Row
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.keys import END
from rankband_core.model.names import board_of
from rankband_core.peers.band_queries import in_groups
from rankband_core.shardmap.entries import StandingsVersion
from rankband_node.admin.rewriting import rewrite


class Place(NamedTuple):
    """Where a player's row is in a whole copy."""

    edition: StandingsVersion
    ladder: str
    position: int
    record: bytes

    @property
    def block(self) -> int:
        return self.position // BLOCK_ROWS


class StandingsCutter:
    """`still_home` raises if the erasure has passed to another home, as the player may then have started afresh."""

    def __init__(self, context: Context, player: bytes, still_home: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._store = context.store
        self._view = context.view
        self._player = player
        self._still_home = still_home

    async def cut(self) -> None:
        view, done = self._view, set[StandingsVersion]()
        while True:
            shelves = [shelf for shelf in await self._store.shelves() if shelf.startswith(FINALS_SHELF)]
            await view.sync()
            for period in [period for period, entry in view.periods.items() if entry.draft]:
                await revisions.settle_draft(self._context, period)
            editions = [
                (board, period, edition)
                for period, entry in view.periods.items()
                for edition in entry.editions
                if edition not in done and (board := view.boards_by_id.get(board_of(period)))
            ]
            await self._still_home()
            if not editions:
                break
            async for _ in in_groups(lambda job: self._cut_edition(*job), editions):
                pass
            done.update(edition for _, _, edition in editions)
        # Editions that lost, and those of deleted boards, until they are swept away.
        listed = {edition.id for edition in done}
        for shelf in shelves:
            if finals.shelf_owner(shelf)[1] not in listed:
                await self._cut_unlisted(shelf)

    async def _cut_edition(self, board: Board, period: str, edition: StandingsVersion) -> None:
        # The row goes last, as it is what a later attempt finds.
        manifests = await finals.manifests(self._store, period, edition)
        async for place in in_groups(lambda name: self._find(board, edition, name, manifests[name]), manifests):
            if place:
                await self._cut_indexes(board, place)
                without_row = partial(self._without_row, seat_end=board.columns.seat_end)
                await self._edit(finals.address(edition, place.ladder, "rows", place.block), without_row)
        await self._cut_amendments(amendments.shelf_of(period, edition))

    async def _find(self, board: Board, edition: StandingsVersion, ladder: str, manifest: Manifest) -> Place | None:
        """By two small reads. Items may be missing, as expired standings are dropped meanwhile."""
        player, blocks = self._player, [0]
        if manifest.buckets:
            number, mark = finals.player_hash(board, player, manifest.buckets)
            bucket = await self._fetch(finals.address(edition, ladder, "players", number))
            blocks = list(finals.blocks_in(formats.decode(bucket, bytes), mark)) if bucket else []
        for block in blocks:
            data = await self._fetch(finals.address(edition, ladder, "rows", block))
            for offset, row in enumerate(formats.decode(data, list[Row | None]) if data and player in data else ()):
                if row and row[1] == player:
                    return Place(edition, ladder, block * BLOCK_ROWS + offset, row[2])
        return None

    async def _cut_amendments(self, shelf: str) -> None:
        async for name, data in self._store.read_shelf(shelf):
            if self._player in data:
                await self._still_home()
                await self._edit((shelf, name), partial(amendments.without, player=self._player))

    async def _cut_indexes(self, board: Board, place: Place) -> None:
        """Notes the gap, clears the checksum, and moves on a fence that reaches into the id, as among equal keys."""
        address, layout = partial(finals.address, place.edition, place.ladder), board.layout(place.ladder)
        key, moved = layout.key(place.record, self._player), None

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
            known = manifest.checksum or manifest.gaps is not None
            gaps = sorted({*(manifest.gaps or ()), place.position}) if known else None
            return formats.encode(replace(manifest, checksum="", fences=refenced(manifest.fences), gaps=gaps))

        await self._edit(address("manifest"), edit_manifest)
        if moved:
            await self._edit(pages, lambda data: formats.encode(refenced(formats.decode(data, list[bytes]))))

    async def _first_other_key(self, board: Board, place: Place) -> bytes:
        """The least key, other than the player's, from their block on."""
        layout, block = board.layout(place.ladder), place.block
        while data := await self._fetch(finals.address(place.edition, place.ladder, "rows", block)):
            for _, player, record in filter(None, formats.decode(data, list[Row | None])):
                if player not in (b"", self._player):
                    return layout.key(record, player)
            block += 1
        return END

    async def _cut_unlisted(self, shelf: str) -> None:
        """Nothing reads these, or else they are being written without the player."""
        if shelf.endswith(amendments.SHELF_END):
            await self._cut_amendments(shelf)
        async for name, data in self._store.read_shelf(shelf, "rows/"):
            if self._player in data:
                await self._still_home()
                await self._edit((shelf, name), self._without_row)

    def _without_row(self, data: bytes, seat_end: int = 0) -> bytes:
        rows = formats.decode(data, list[Row | None])
        for index, row in enumerate(rows):
            if row and row[1] == self._player:
                rows[index] = (row[0], b"", row[2][:seat_end]) if seat_end else None
        return formats.encode(rows)

    async def _fetch(self, address: tuple[str, str]) -> bytes | None:
        shelf, name = address
        return (await self._store.fetch(shelf, [name])).get(name)

    async def _edit(self, address: tuple[str, str], change: Callable[[bytes], bytes]) -> None:
        await rewrite(partial(self._fetch, address), partial(self._store.swap_item, *address), change)
