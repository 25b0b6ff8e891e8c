"""Changes a ladder's pins."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.shardmap.entries import LADDERS, Pin


async def edit(context: Context, name: str, change: Callable[[tuple[Pin, ...]], Iterable[Pin]]) -> bool:
    """True if anything changed. The store gets the pins too, so that a restore keeps them."""
    view, changed = context.view, False
    while ladder := view.ladders.get(name):
        pins = tuple(sorted(change(ladder.pins), key=lambda pin: pin.cut))
        if pins == ladder.pins:
            if changed:
                await catalog.shelve_ladders(context.store, {name: ladder})
            break
        # A move lies within one band, which a new pin may cut.
        await view.swap({LADDERS + name: replace(ladder, pins=pins, move=None).rebanded(ladder.bands)})
        changed = True
    return changed
