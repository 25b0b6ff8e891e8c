"""Stories for the fences that matter only when something outside the cluster goes wrong, or several things at once."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from rankband.v1 import coordinator_pb2 as coordinator
from rankband_coordinator.retention import Retention
from rankband_core.cluster.context import Settings
from rankband_core.errors import Refused
from rankband_core.model.keys import END, slot_of
from rankband_core.peers.messages import Copy, Envelope, Forward
from rankband_core.peers.supervision import AskReport
from rankband_core.shardmap.entries import SLOTS_KEY
from tests.simulation.cluster import NODES
from tests.simulation.model import Attempt
from tests.simulation.moves import move_band, record, refill
from tests.simulation.network import SimulatedTransport
from tests.simulation.stage import TAKEOVER_S, story
from tests.simulation.workload import BOARD, PLAYERS


@story
async def delivery_to_another_node(stage):
    stage.cluster.network.misdirect(stage.holder, stage.third, 1)
    await stage.write()


@story
async def order_from_another_cluster(stage):
    """Its coordinator once had the address that ours has now. No score is at stake, so the story is the judge."""
    order = Forward("Drain", coordinator.DrainRequest(node=stage.home).SerializeToString())
    transport = SimulatedTransport(stage.cluster.network, stage.world.loop.nobody)
    with suppress(Refused):
        await transport.send(stage.view.leader.address, Envelope("another", 1, "its leader", order))
    if stage.view.nodes[stage.home].draining:
        stage.run.findings["stray order"] = f"another cluster drained {stage.home}"


@story
async def map_from_a_backup(stage):
    """The epochs in etcd go back, and so a new home's snapshots would rank below those that the store has."""
    saved = stage.view.slots
    for _ in range(3):
        stage.cluster.redis[stage.home].hang_up()
        await asyncio.sleep(1)
    stage.cluster.crash(*NODES)
    await record(stage.cluster, SLOTS_KEY, saved)
    stage.cluster.start(*NODES)
    await asyncio.sleep(TAKEOVER_S)


@story
async def tail_dropped_during_a_recovery(stage):
    """A dead home's last header is on one replica. The next home misses it, and retention drops what it covers."""
    cluster, replicas, leader = stage.cluster, stage.cluster.replicas, stage.view.leader.node
    await stage.leave_one_slot()
    replicas.unsure_share = 1
    replicas.fate = lambda name, table: "partial" if (name, table[0]) == (stage.home, "headers") else None
    latest_header = partial(cluster.contexts[leader].store.latest_header, slot_of(stage.player.encode()))
    missed = await latest_header()
    while await latest_header() == missed:
        await stage.write()
        await asyncio.sleep(0.5)
    cluster.crash(stage.home)
    affirming, affirm = stage.hold_up(leader, "affirm_header")
    replays = [stage.hold_up(next_home, "read_snapshot")[1] for next_home in (stage.holder, stage.third)]
    context = replace(cluster.contexts[leader], settings=Settings(journal_retention_s=1))
    retention = cluster.processes[leader].spawn(Retention(context).run())
    await affirming.wait()
    replicas.unsure_share, replicas.fate = 0, lambda name, table: None
    await asyncio.sleep(TAKEOVER_S)
    affirm.set()
    await asyncio.sleep(0.5)
    retention.cancel()
    for replay in replays:
        replay.set()
    cluster.start(stage.home)


@story
async def refill_that_its_node_never_hears_of(stage):
    """Within one round of reports a band leaves a node, is emptied, and comes back. The node still has its old key."""
    cluster, callers = stage.cluster, stage.callers
    await stage.run.workload.create("laps")
    await stage.run.workload.fill("laps")
    for node in (stage.holder, stage.third):
        await stage.take_slots_from(node)
    for player in PLAYERS[1:]:
        await callers.delete(BOARD, player, Attempt("delete"))
    stage.delay(Copy, 0.3)
    await move_band(cluster, stage.ladder, b"", END, stage.third)
    await asyncio.sleep(0.1)
    stage.delay(AskReport, 1.5, times=10, to=stage.home)
    [other] = stage.view.ladders.keys() - {stage.ladder}
    await refill(cluster, other, stage.home)  # which begins the round
    await asyncio.sleep(0.1)
    stage.world.skipped_share = 1
    stage.world.cut("watch", stage.holder, 4)
    await stage.view.until(lambda: not stage.view.moving)
    await callers.delete(BOARD, PLAYERS[0], Attempt("delete"))
    await refill(cluster, stage.ladder, stage.holder)
    stage.delay(AskReport, 0)
