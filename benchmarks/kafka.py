"""A backlog drained by one ingester, beside batches sent to one router of the same cluster."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from confluent_kafka import Producer

from benchmarks.calls import rebalance
from benchmarks.crowd import BOARD, Crowd, player
from benchmarks.figures import Figure, Options, interleaved
from benchmarks.systems import System
from benchmarks.work import Work, check_board
from rankband import Submission
from tests.harness.cluster import Cluster
from tests.harness.kafka import Kafka

_GROUP, _BASELINE = "bench", "batches of 1,000 over gRPC"
_POLL_S = 0.05
_FORMS: dict[str, Callable[..., bytes]] = {
    "Kafka events in protobuf": lambda **fields: Submission(**fields).SerializeToString(),
    "Kafka events in JSON": lambda **fields: json.dumps(fields).encode(),
}


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(options.players)
    with (
        tempfile.TemporaryDirectory() as folder,
        Kafka(Path(folder)) as kafka,
        Cluster(Path(folder, "c"), 3) as cluster,
    ):
        client, topic = cluster.client(), kafka.new_topic(partitions=6)
        client.create_board(BOARD, operator="add")
        system = System("Rankband", cluster.routers[0].port, crowd)
        system.fill()
        rebalance(cluster.address)
        ingester = cluster.add_ingester("--kafka", kafka.address, "--kafka-topics", topic, "--kafka-group", _GROUP)
        producer = kafka.client(Producer, compression_type="lz4", queue_buffering_max_messages=0)
        batched = partial(Work(crowd, options.seconds).updates, system, 1000, False, 8)
        count = int(batched() * options.seconds)

        def drained(encode: Callable[..., bytes]) -> float:
            """Timed from when the ingester is let go until it has committed every offset."""
            system.count(updates := crowd.updates(count))
            values = [encode(board=BOARD, player=player(n), score=s, event_id=os.urandom(16).hex()) for n, s in updates]
            ingester.freeze()
            kafka.produce(topic, values, producer)
            began_s = time.monotonic()
            ingester.thaw()
            while kafka.lag(_GROUP, topic):
                time.sleep(_POLL_S)
            return count / (time.monotonic() - began_s)

        measures = {name: partial(drained, encode) for name, encode in _FORMS.items() if options.wants(name)}
        rates = interleaved(options.rounds, {_BASELINE: batched, **measures})
        for name in measures:
            yield Figure(name, rates[name], "/s", _BASELINE, rates[_BASELINE], at_least=0.8)
        check_board(client, BOARD, system.scores)
