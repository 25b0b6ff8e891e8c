"""The state of the cluster, from the shard map and the nodes' own word. It needs no coordinator."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from rankband.v1 import coordinator_pb2 as api
from rankband_core.cluster import timekeeping, topics
from rankband_core.cluster.context import Context
from rankband_core.cluster.reports import ask_all
from rankband_core.errors import Unreachable
from rankband_core.model.keys import SLOTS
from rankband_core.peers.supervision import AskReport, AskUsage, Report, Usage
from rankband_core.shardmap.entries import NodeEntry
from rankband_core.shardmap.registry import UNCOMPACTED
from rankband_core.shardmap.view import ShardMap

# The share of its maxmemory that a Redis is planned to, since it also needs room for buffers and growth.
REDIS_FILL_MAX = 0.9


async def cluster_status(context: Context) -> api.GetStatusResponse:
    reports, usages = await asyncio.gather(
        ask_all(context, AskReport(), unfit_too=True), ask_all(context, AskUsage(brief=True), unfit_too=True)
    )
    # A slot that a node has let go of is a problem unless the map shows why.
    with suppress(Unreachable):
        await context.view.catch_up(max((report.revision for report in reports.values()), default=0))
    status = status_of(context.view, reports, usages)
    topics.describe(status, context.view, context.clock.now_us())
    if webhook := context.meters.webhook:
        status.webhook.lag_s, status.webhook.trouble = webhook.lag_s(context.clock.now_us()), webhook.trouble
        if webhook.trouble:
            status.warnings.append(f"events wait for the webhook: {webhook.trouble}")
    clocks = [reading for report in reports.values() for reading in report.clocks]
    status.warnings.extend(timekeeping.warnings(context.clock, clocks))
    return status


def status_of(view: ShardMap, reports: Mapping[str, Report], usages: Mapping[str, Usage]) -> api.GetStatusResponse:
    status = api.GetStatusResponse(
        leader=view.leader.node if view.leader else "",
        paused=bool(view.cluster and view.cluster.paused),
        cluster_id=view.cluster_id,
        boards=len(view.boards),
        ladders=len(view.ladders),
        ladders_moving=len(view.moving),
        ladders_loading=len(view.loading),
        loading_keys=sum(usage.loading_keys for usage in usages.values()),
        loading_keys_total=sum(usage.loading_records for usage in usages.values()),
    )
    bands = Counter([band.incarnation for ladder in view.ladders.values() for band in ladder.bands])
    loading = Counter([band.incarnation for ladder in view.loading.values() for band in ladder.bands if band.loading])
    for name in sorted({*view.nodes, *view.incarnation_of}):
        node = status.nodes.add(id=name, state=api.NODE_STATE_DOWN)
        if incarnation := view.incarnation_of.get(name):
            node.address, node.bands, node.bands_loading = (
                incarnation.address,
                bands[incarnation.id],
                loading[incarnation.id],
            )
            epochs = {
                slot: assignment.epoch
                for slot, assignment in enumerate(view.slots)
                if assignment.incarnation == incarnation.id
            }
            node.slots, node.state = len(epochs), api.NODE_STATE_UNREACHABLE
            if (report := reports.get(incarnation.id)) and (usage := usages.get(incarnation.id)):
                node.slots_serving = len(epochs.items() & report.serving.items())
                _describe(node, report, usage, incarnation.leaving or view.nodes.get(name, NodeEntry()).draining)
    homeless = sum(count for incarnation, count in bands.items() if incarnation not in view.incarnations)
    status.problems.extend(
        _problems(status, homeless, _changing_homes(view, reports))
        if view.founded
        else ["the cluster is not founded yet"]
    )
    status.problems.extend(sorted({report.damage for report in reports.values() if report.damage}))
    status.warnings.extend(_warnings(status, view))
    if view.cluster and view.cluster.uncompacted:
        status.warnings.append(UNCOMPACTED)
    status.serving = not status.problems
    return status


def _describe(node: api.NodeStatus, report: Report, usage: Usage, draining: bool) -> None:
    node.keys, node.trouble = report.keys, report.trouble
    node.unconfirmed_keys, node.delivery_lag_s = report.unconfirmed_keys, report.delivery_lag_s
    node.snapshot_lag_bytes = report.snapshot_lag_bytes
    node.process_bytes, node.redis_bytes = usage.process_bytes, usage.redis_bytes
    node.redis_bytes_max = usage.redis_bytes_max
    if draining:
        node.state = api.NODE_STATE_DRAINING if node.slots or node.bands else api.NODE_STATE_DRAINED
    elif node.slots_serving < node.slots or node.bands_loading:
        node.state = api.NODE_STATE_LOADING
    else:
        node.state = api.NODE_STATE_UP


def _changing_homes(view: ShardMap, reports: Mapping[str, Report]) -> int:
    """How many slots are not served only because they are in the middle of a planned move."""
    return sum(
        assignment.by_plan
        for slot, assignment in enumerate(view.slots)
        if (report := reports.get(assignment.incarnation))
        and assignment.epoch not in (report.serving.get(slot), report.damaged.get(slot))
    )


def _problems(status: api.GetStatusResponse, homeless_bands: int, moving_slots: int) -> Iterator[str]:
    if unserved := SLOTS - moving_slots - sum(node.slots_serving for node in status.nodes):
        yield f"{unserved} of {SLOTS} slots are not served"
    if homeless_bands:
        yield f"bands with no node: {homeless_bands:,}"
    if loading := sum(node.bands_loading for node in status.nodes):
        yield f"bands that are loading: {loading:,}"
    for node in status.nodes:
        if node.state == api.NODE_STATE_UNREACHABLE and (node.slots or node.bands):
            yield f"{node.id} does not answer at {node.address}"
        elif node.trouble:
            yield f"{node.id} refuses writes: {node.trouble}"


def _warnings(status: api.GetStatusResponse, view: ShardMap) -> Iterator[str]:
    if not status.leader:
        yield "no coordinator leads, so nothing fails over or is balanced; start one"
    for node in status.nodes:
        if unfit := view.unfit(node.id):
            yield f"{node.id} was failed over, because {unfit}; it is given work again once that is mended"
        elif node.state == api.NODE_STATE_DOWN:
            yield f"{node.id} is down; start it, or if it is gone for good, `rankband coordinator forget {node.id}`"
        elif node.redis_bytes > REDIS_FILL_MAX * node.redis_bytes_max > 0:
            yield f"the Redis of {node.id} is {node.redis_bytes / node.redis_bytes_max:.0%} full"
    for board in view.boards.values():
        if old := view.awaited_origin(board):
            yield (
                f"{board.name} closes no period until its scores are copied; unless that is still running, "
                f"run `rankband board clone {old.name} {board.name} --scores` again, or delete {board.name}"
            )
    takers = [node for node in status.nodes if node.state in (api.NODE_STATE_UP, api.NODE_STATE_LOADING)]
    for node in takers:
        if not _could_hold([other for other in takers if other is not node], node):
            yield f"the other nodes could not hold the share of {node.id} if it were lost; add a node or memory"


def _could_hold(others: Sequence[api.NodeStatus], lost: api.NodeStatus) -> bool:
    room_bytes = sum(max(REDIS_FILL_MAX * node.redis_bytes_max - node.redis_bytes, 0) for node in others)
    return room_bytes >= lost.redis_bytes or any(not node.redis_bytes_max for node in others)
