"""Three nodes, a router and a coordinator as processes, on etcd and Cassandra: rebalancing, starting, failing over."""

import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.bare import bare_redis
from benchmarks.calls import filled_rankband
from benchmarks.crowd import BOARD, Crowd, player
from benchmarks.doors import timed
from benchmarks.figures import Figure, Options, interleaved
from benchmarks.systems import System
from benchmarks.work import Work, check_board
from rankband import Client, submission
from tests.coordinator.boards import call, finish
from tests.harness.cassandra import Cassandra
from tests.harness.cluster import Cluster

_NODES = 3
_REBALANCE_MAX_S = 120
_UPDATES_A_SECOND = _READS_A_SECOND = 1000
_BARE = "a bare bulk ZADD"


@contextmanager
def on_cassandra(nodes: int) -> Iterator[tuple[Cluster, Cassandra]]:
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        cassandra = Cassandra(folder, tuned=True)
        held.callback(cassandra.kill)
        cassandra.start()
        yield held.enter_context(Cluster(folder, nodes=nodes, store=cassandra.url())), cassandra


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(options.players)
    with on_cassandra(_NODES) as (cluster, _):
        client = cluster.client(timeout_s=120)

        # One node stays empty for now, so that the rebalance is that of a cluster which has grown.
        call(client, "Pause")
        finish(client, "Drain", node=cluster.nodes[-1].name)
        client.create_board(BOARD, operator="add")
        ours = System("cluster", cluster.routers[0].port, crowd)
        ours.fill()
        finish(client, "Rebalance")
        call(client, "Undrain", node=cluster.nodes[-1].name)
        if options.wants(name := "Read p99 during a rebalance"):
            yield from _rebalancing(name, client, ours, crowd)
        finish(client, "Rebalance")
        call(client, "Resume")

        if options.wants("Cold start") or options.wants("Back after a node's death"):
            with bare_redis(crowd) as bare:
                bare_rate = statistics.median(bare.load() for _ in range(options.rounds))
            cold_s, loading_s = _cold_start_s(cluster)
            yield Figure("Cold start of the cluster", crowd.size / cold_s, "/s", _BARE, bare_rate, at_least=0.5)
            yield Figure("Cold start, once the processes are up", crowd.size / loading_s, "/s", _BARE, bare_rate)

        if options.wants(name := "Batches of 1,000 updates on Cassandra"):
            yield _batches(name, options, ours, crowd)

        if options.wants(name := "Back after a node's death"):
            allowed_s = cluster.lease_s + cold_s / _NODES
            back_s = timed(partial(_fail_over, cluster, client, ours, crowd))
            yield Figure(name, back_s, "s", "a lease and a cold start of its share", allowed_s, at_most=1)
        check_board(client, BOARD, ours.scores)


def _rebalancing(name: str, client: Client, ours: System, crowd: Crowd) -> Iterator[Figure]:
    """One p99 over the whole rebalance, and one over as long a time after it."""
    paced = partial(Work(crowd, _REBALANCE_MAX_S).paced, ours, _UPDATES_A_SECOND, _READS_A_SECOND)
    moving = paced(during=partial(finish, client, "Rebalance"))
    still = paced(during=partial(time.sleep, moving.seconds))
    yield Figure("Rebalancing from two nodes to three", moving.seconds, "s")
    yield Figure(name, moving.p99_ms["read"], "ms", "without one", still.p99_ms["read"], at_most=2)
    yield Figure("Write p99 during a rebalance", moving.p99_ms["write"], "ms", "without one", still.p99_ms["write"])


def _cold_start_s(cluster: Cluster) -> tuple[float, float]:
    """Until no band is loading, with every Redis empty: from launching the processes, and from their having joined."""
    roles = [*cluster.coordinators, *cluster.nodes]
    for role in roles:
        role.signal(signal.SIGINT)
        role.wait()
    for node in cluster.nodes:
        node.redis.kill()
        node.redis.start()

    began = time.monotonic()
    for role in roles:
        role.launch()
    for role in roles:
        role.wait_ready()
    loading_s = timed(cluster.wait_whole)
    return time.monotonic() - began, loading_s


def _batches(name: str, options: Options, ours: System, crowd: Crowd) -> Figure:
    updates = partial(Work(crowd, options.seconds).updates, size=1000, with_rank=False, in_flight=8)
    with filled_rankband(crowd, deployed=False) as (_, _, embedded):
        rates = interleaved(options.rounds, {name: partial(updates, ours), "embedded": partial(updates, embedded)})
    return Figure(name, rates[name], "/s", "embedded", rates["embedded"], at_least=0.5)


def _fail_over(cluster: Cluster, client: Client, ours: System, crowd: Crowd) -> None:
    """Until players of every slot, as near as chance gives, have been written and then ranked exactly."""
    updates = crowd.updates(1000)
    cluster.nodes[1].kill()
    client.submit_many(submission(BOARD, player(number), gain) for number, gain in updates)
    client.ranks(BOARD, [player(number) for number, _ in updates], precision="exact")
    ours.count(updates)
