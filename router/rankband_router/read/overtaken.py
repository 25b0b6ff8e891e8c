"""The players that a request's scores overtook: those who stood ahead or level before it, and now stand behind."""

from collections.abc import Sequence
from contextlib import suppress

from rankband_core.cluster.targets import Target
from rankband_core.errors import Failure, Unreachable
from rankband_core.model.keys import END
from rankband_core.model.leagues import group_bounds, is_seated
from rankband_core.peers.band_queries import in_groups
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.bands import Bands
from rankband_router.read.page_reader import Walk

OVERTAKEN_MAX = 10


async def find_overtaken(
    bands: Bands, target: Target, moves: Sequence[tuple[bytes, bytes, bytes]]
) -> dict[bytes, list[bytes]]:
    """By player, the nearest first. `moves` has each write's player, and their record before and after it, in order."""
    layout, firsts, lasts = target.layout, dict[bytes, bytes](), dict[bytes, bytes]()
    for player, before, after in moves:
        firsts.setdefault(player, before and layout.key(before, player))
        lasts[player] = after and layout.key(after, player)

    def past(key: bytes) -> bytes:
        """The least key of those that rank behind it."""
        return target.place(key) + END if target.place_end else key + b"\0"

    async def of(player: bytes) -> tuple[bytes, list[bytes]]:
        old, new = firsts[player], lasts[player]
        if not new or (target.board.leagues and not is_seated(new)):
            return player, []
        start, last = past(new), group_bounds(new)[1] if target.board.leagues else END
        end = min(past(old), last) if old else last
        # The bands know only where the request's other players stand now.
        keys = [key for other, key in lasts.items() if start <= key < last and b"" < firsts[other] < end]
        keys += await _read(bands, Walk(target, start, OVERTAKEN_MAX, False, set(lasts)), end)
        return player, list(map(layout.player, sorted(keys)[:OVERTAKEN_MAX]))

    return {player: found async for player, found in in_groups(of, lasts)}


async def _read(bands: Bands, walk: Walk, end: bytes) -> list[bytes]:
    """As many as can be read exactly, and at once. The writes have counted, so nothing here may fail them."""
    with suppress(Failure, Unreachable):
        while not walk.done and walk.cursor < end:
            [found], stale = await bands.ask([PositionQuery(walk.target.name, [], [walk.scan()])], False, False)
            if stale or (run := found.runs[0]) is None or any(age_s is not None for age_s in found.ages_s):
                break
            walk.take(run)
    return [key for key in walk.keys if key < end]
