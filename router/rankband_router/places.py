"""Ranks for keys, as precisely as the caller asked."""

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.context import Context
from rankband_router.bands import Bands


class Place(Struct, gc=False):
    rank: int
    total: int  # may be less than the rank, if the key is not in its band
    exact: bool


class Places:
    def __init__(self, context: Context, bands: Bands) -> None:
        self._bands = bands

    async def of(
        self, asks: list[tuple[str, bytes, int]], precision: api.Precision.ValueType, optional: bool = False
    ) -> list[Place | None]:
        """None where there is no answer in time. If they are optional, it does not wait for a band that is down."""
        spots, stale = await self._bands.ask(asks, precision == api.PRECISION_EXACT, lambda _: optional)
        return [Place(spot.before + 1, spot.total, spot.whole and not stale) if spot else None for spot in spots]
