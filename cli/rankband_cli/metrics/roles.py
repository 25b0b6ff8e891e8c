"""What each role shows at a scrape."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from prometheus_client.core import Metric

from rankband_cli.metrics.families import counter, gauge, histogram
from rankband_core.cluster.context import Context
from rankband_core.cluster.histograms import Histograms
from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.messages import Envelope
from rankband_core.peers.supervision import AskReport, AskUsage, Report, Usage

if TYPE_CHECKING:
    from rankband_node.node import Node
    from rankband_router.ingest.ingester import Ingester

_LOOK_TIMEOUT_S = 2.0
_NODE_GAUGES: tuple[tuple[str, str, Callable[[Report, Usage], float]], ...] = (
    ("slots", "Slots that it serves.", lambda report, _: len(report.serving)),
    ("records", "Records and other values in its slots.", lambda _, usage: sum(usage.slot_values.values())),
    ("keys", "Keys in its bands.", lambda report, _: report.keys),
    (
        "largest_band_keys",
        "The most keys that it holds of one ladder.",
        lambda _, usage: max(usage.ladder_keys.values(), default=0),
    ),
    ("unconfirmed_keys", "Key changes that no band has confirmed yet.", lambda report, _: report.unconfirmed_keys),
    ("delivery_lag_seconds", "How long those have waited.", lambda report, _: report.delivery_lag_s),
    ("snapshot_lag_bytes", "Journal that snapshots have yet to cover.", lambda report, _: report.snapshot_lag_bytes),
    ("refusing_writes", "1 while it refuses writes.", lambda report, _: bool(report.trouble)),
    ("redis_bytes", "Memory that its Redis uses.", lambda _, usage: usage.redis_bytes),
    ("redis_max_bytes", "The maxmemory of its Redis, or 0.", lambda _, usage: usage.redis_bytes_max),
)


async def of_router(context: Context, histograms: Histograms) -> list[Metric]:
    age_s = max(map(histograms.age_s, histograms.by_ladder), default=0)
    return [
        counter("scores_failed", "Scores that were answered with an error.", context.meters.scores_failed, "reason"),
        gauge("histograms", "Ladders whose histogram it holds.", len(histograms.by_ladder)),
        gauge("histograms_max_age_seconds", "The age of the oldest of those.", age_s),
    ]


async def of_nodes(context: Context, nodes: Sequence["Node"]) -> list[Metric]:
    """The nodes of one process share its counters, and each has its own gauges."""
    meters, view = context.meters, context.view
    looks = await asyncio.gather(*(_look(context, node) for node in nodes))
    seen = {node.name: look for node, look in zip(nodes, looks, strict=True) if look}
    bands = Counter([band.node for ladder in view.ladders.values() for band in ladder.bands])
    steps = {"done": meters.move_steps, "failed": meters.move_steps_failed}
    return [
        histogram("batch_writes", "Writes that were decided together.", meters.batch_writes),
        histogram("journal_append_seconds", "Time that the store took over an entry.", meters.append_s),
        counter("journal_bytes", "Bytes appended to the journal.", meters.journal_bytes),
        counter("moved_keys", "Keys copied to other nodes.", meters.moved_keys),
        counter("move_steps", "Steps of moves away from here.", steps, "outcome"),
        counter("lives_ended", "Times that a node lost its lease or its Redis.", meters.incarnations_ended),
        gauge(
            "node_alive",
            "1 while it has an incarnation that answers.",
            {one.name: one.name in seen for one in nodes},
            "shard",
        ),
        gauge("node_bands", "Bands that the map gives it.", {name: bands[name] for name in seen}, "shard"),
        *(
            gauge(f"node_{name}", text, {node: read(*look) for node, look in seen.items()}, "shard")
            for name, text, read in _NODE_GAUGES
        ),
    ]


async def _look(context: Context, node: "Node") -> tuple[Report, Usage] | None:
    view = context.view
    if not (incarnation := view.incarnation_of.get(node.name)):
        return None

    async def ask(call: AskReport | AskUsage) -> Any:
        return await node.receive(Envelope(view.cluster_id, view.revision, incarnation.id, call))

    try:
        async with asyncio.timeout(_LOOK_TIMEOUT_S):
            return await ask(AskReport()), await ask(AskUsage())
    except (Refused, Unreachable, TimeoutError):
        return None


async def of_ingester(ingester: "Ingester", topics: Sequence[str]) -> list[Metric]:
    lags = dict.fromkeys(topics, 0)
    for (topic, _), lag in ingester.lags.items():
        lags[topic] += lag
    return [
        counter("ingest_records", "Records that it decided.", dict(_fates(ingester.decided, topics)), "topic", "fate"),
        counter("ingest_lost_offsets", "Offsets that Kafka deleted before they were read.", ingester.lost, "topic"),
        gauge("ingest_lag_offsets", "Offsets that its whole group has yet to commit.", lags, "topic"),
    ]


def _fates(decided: Mapping[tuple[str, str], int], topics: Sequence[str]) -> Iterator[tuple[tuple[str, str], int]]:
    """Zeros too: Prometheus sees no increase in a series's first value, so one dead letter would raise no alert."""
    for topic in topics:
        counts = Counter({fate: count for (name, fate), count in decided.items() if name == topic})
        for fate in ("counted", "duplicate", "held", "erased"):
            yield (topic, fate), counts.pop(fate, 0)
        yield (topic, "dead_letter"), counts.total()
