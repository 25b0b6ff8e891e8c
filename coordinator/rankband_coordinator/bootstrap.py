"""Builds the shard map from the store alone. A new cluster is the case where the store is empty."""

import asyncio
import logging

from msgspec.structs import replace

from rankband_core.cluster import catalog, topics
from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged, Misconfigured
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.formats import ERAS_SHELF
from rankband_core.model.keys import SLOTS
from rankband_core.model.names import period_of
from rankband_core.shardmap.entries import (
    BOARDS,
    CLUSTER,
    INGESTS,
    LADDERS,
    PERIODS,
    SLOTS_KEY,
    Assignment,
    BoardEntry,
    Cluster,
    Ladder,
)

log = logging.getLogger(__name__)


async def bootstrap(context: Context, recover_after_s: float | None) -> None:
    """Returns once the map is founded. Any coordinator can finish what another began.

    A store that a cluster has claimed is taken over only if `recover_after_s` is given, and after that wait.
    """
    view, store = context.view, context.store
    while not view.founded:
        if cluster := view.cluster:
            await store.shelve(ERAS_SHELF, {f"{cluster.era:010}": formats.encode(cluster.id)})
            await catalog.claim(store, cluster.id)
            try:
                await _fill(context, cluster)
            except Damaged as error:
                raise Misconfigured(str(error)) from None
            continue
        if await catalog.claimant(store):
            if recover_after_s is None:
                raise Misconfigured(
                    "the store belongs to a cluster that this shard map does not know: check --etcd, or if that "
                    "cluster and its etcd are gone for good, start with --recover"
                )
            await asyncio.sleep(recover_after_s)
        era = 1 + max([int(name) async for name, _ in store.read_shelf(ERAS_SHELF)], default=0)
        if view.cluster is None:
            await view.swap({CLUSTER: Cluster(context.new_id(), era)})
    await catalog.join(context)
    # Any process of an earlier release then stops, before it meets a value that it cannot read.
    while (cluster := view.cluster) and cluster.format < formats.VERSION:
        await view.swap({CLUSTER: replace(cluster, format=formats.VERSION)})


async def _fill(context: Context, cluster: Cluster) -> None:
    view = context.view
    boards, ladders = await catalog.stored_boards(context.store), await catalog.stored_ladders(context.store)
    wanted: dict[str, object] = {SLOTS_KEY: [Assignment(cluster.era << catalog.ERA_SHIFT)] * SLOTS}
    wanted |= {BOARDS + Board(version).name: BoardEntry(catalog.of_era(version, cluster.era)) for version in boards}
    periods = await catalog.stored_periods(context.store, boards)
    wanted |= {PERIODS + name: entry for name, entry in periods.items()}
    wanted |= {INGESTS + name: ingest for name, ingest in (await topics.stored(context.store)).items()}
    # No incarnation is named, so failover gives each band a node and has it filled.
    wanted |= {
        LADDERS + name: Ladder(
            tuple(replace(band, incarnation="") for band in ladder.bands), pins=ladder.pins, tail=ladder.tail
        )
        for name, ladder in ladders.items()
        if period_of(name) not in periods
    }
    missing = {key: value for key, value in wanted.items() if not view.changed_at(key)}
    if view.cluster == cluster and await view.swap_each(missing, also=[CLUSTER]) and view.cluster == cluster:
        await catalog.settle_era(context, cluster.era)
        if view.cluster == cluster and await view.swap({CLUSTER: replace(cluster, founded=True)}):
            log.info("founded cluster %s with %d boards from the store", cluster.id, len(boards))
