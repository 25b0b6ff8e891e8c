"""Moves of bands and slots, recorded in the shard map as the coordinator records them, but at any moment."""

from msgspec import json
from msgspec.structs import replace

from rankband_core.model.keys import END
from rankband_core.shardmap.entries import LADDERS, SLOTS_KEY, Band, Ladder, Move
from tests.simulation.workload import SCORES


async def record(cluster, key, value):
    cluster.world.note("plan", key, value)
    await cluster.registry.swap({key: cluster.view.changed_at(key)}, {key: json.encode(value)})


async def move_band(cluster, name, start, end, node):
    incarnation = cluster.view.incarnation_of[node]
    await record(
        cluster, LADDERS + name, replace(cluster.view.ladders[name], move=Move(start, end, incarnation.id, node))
    )


async def move_slots(cluster, numbers, node):
    next_home, assignments = cluster.view.incarnation_of[node].id, enumerate(cluster.view.slots)
    await record(
        cluster,
        SLOTS_KEY,
        [
            replace(it, next_home=next_home) if n in numbers and it.incarnation != next_home else it
            for n, it in assignments
        ],
    )


async def refill(cluster, name, node):
    """Has a whole ladder loaded again on a node, as failover does."""
    band = Band(b"", cluster.view.incarnation_of[node].id, node, loading=True)
    await record(cluster, LADDERS + name, Ladder((band,)))


async def finish_move(cluster, name, start, end, node):
    await move_band(cluster, name, start, end, node)
    await cluster.view.until(lambda: cluster.view.moving)
    await cluster.view.until(lambda: not cluster.view.moving)


async def spread(cluster):
    """Gives each node a band of the first ladder."""
    name, ladder = next(iter(cluster.view.ladders.items()))
    low, high = sorted(map(cluster.view.layout(name).cut_before_score, (2, 7)))
    others = [node for node in cluster.view.incarnation_of if node != ladder.bands[0].node]
    for node, span in zip(others, [(b"", low), (high, END)], strict=True):
        await finish_move(cluster, name, *span, node)


async def move_any_band(cluster):
    """Starts a move, or now and then cancels one."""
    view, random = cluster.view, cluster.world.random
    names = [name for name, ladder in view.ladders.items() if not ladder.loading and view.layout(name)]
    if not names:
        return
    ladder = view.ladders[name := random.choice(names)]
    if ladder.move:
        if cluster.world.chance(0.5):
            await record(cluster, LADDERS + name, replace(ladder, move=None))
        return
    band, end = random.choice(list(ladder.spans()))
    cut = view.layout(name).cut_before_score(random.choice(SCORES))
    spans = [(band.start, cut), (cut, end)] if band.start < cut < min(end, END) else [(band.start, end)]
    if nodes := [node for node, incarnation in view.incarnation_of.items() if incarnation.id != band.incarnation]:
        await move_band(cluster, name, *random.choice(spans), random.choice(nodes))


async def move_any_slots(cluster):
    view, random = cluster.view, cluster.world.random
    if view.founded and view.incarnation_of:
        await move_slots(cluster, random.sample(range(len(view.slots)), 2), random.choice(list(view.incarnation_of)))
