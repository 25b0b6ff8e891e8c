"""What a coordinator shows at a scrape: while it leads, the cluster's status. So each such series exists once."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client.core import Metric

from rankband.v1 import coordinator_pb2 as api
from rankband_cli.metrics.families import gauge
from rankband_core.cluster.context import Context
from rankband_core.cluster.status import cluster_status
from rankband_core.model.keys import SLOTS

if TYPE_CHECKING:
    from rankband_coordinator.coordinator import Coordinator


async def of_coordinator(context: Context, coordinator: "Coordinator") -> list[Metric]:
    leading = coordinator.leading
    found = [gauge("coordinator_leading", "1 while it leads.", leading)]
    if leading:
        status = await cluster_status(context)
        found += [*_of_cluster(status), *_of_topics(status, context.clock.now_us())]
        uncompacted = bool(context.view.cluster and context.view.cluster.uncompacted)
        found.append(gauge("etcd_uncompacted", "1 while etcd's history grows and may not be compacted.", uncompacted))
    return found


def _of_cluster(status: api.GetStatusResponse) -> Iterator[Metric]:
    counts = Counter([node.state for node in status.nodes])
    states = {name.removeprefix("NODE_STATE_").lower(): counts[state] for name, state in api.NodeState.items() if state}
    unserved = SLOTS - sum(node.slots_serving for node in status.nodes)
    yield gauge("cluster_serving", "1 when `rankband status` would exit 0.", status.serving)
    yield gauge("cluster_warnings", "Warnings that `rankband status` would show.", len(status.warnings))
    yield gauge("cluster_paused", "1 while balancing is paused.", status.paused)
    yield gauge("cluster_nodes", "Nodes in each state.", states, "state")
    yield gauge("cluster_slots_unserved", "Slots that no home serves.", unserved)
    yield gauge("cluster_boards", "Boards.", status.boards)
    yield gauge("cluster_ladders", "Open ladders.", status.ladders)
    yield gauge("cluster_ladders_moving", "Ladders with a move under way.", status.ladders_moving)
    yield gauge("cluster_ladders_loading", "Ladders with a band that is being filled.", status.ladders_loading)


def _of_topics(status: api.GetStatusResponse, now_us: int) -> Iterator[Metric]:
    topics, labels = {(one.topic, one.kafka_cluster_id): one for one in status.ingests}, ("topic", "kafka_cluster")
    running = {key: one.running for key, one in topics.items()}
    behind_s = {key: (now_us - one.read_through_us) / 1e6 for key, one in topics.items() if one.read_through_us}
    held = {key: one.periods_held for key, one in topics.items()}
    yield gauge("topic_has_ingester", "1 while some ingester reports on it.", running, *labels)
    yield gauge("topic_behind_seconds", "Time since all that it held had been decided.", behind_s, *labels)
    yield gauge("topic_periods_held", "Periods that cannot close until it is read.", held, *labels)
