"""CPU time by role for each update and read, as one cluster on Cassandra grows from one node to eight.

A role's time is all that its processes used while the calls ran, so it includes snapshots and housekeeping.
"""

import statistics
from collections.abc import Callable, Iterator

from benchmarks.calls import rebalance
from benchmarks.cluster import on_cassandra
from benchmarks.crowd import BOARD, Crowd
from benchmarks.figures import Figure, Options, listed
from benchmarks.systems import System
from benchmarks.usage import cpu_s
from benchmarks.work import Step, Work, check_board
from rankband_core import limits
from tests.coordinator.boards import call

_NODE_COUNTS = (1, 2, 4, 8)
# Cassandra's time falls as Java warms up, which would hide any growth in these.
_TOTALLED = ("router", "nodes", "Redis")


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(options.players)
    work = Work(crowd, options.seconds)
    with on_cassandra(nodes=1) as (cluster, cassandra):
        client = cluster.client(timeout_s=120)
        call(client, "Pause")  # So that no move is charged to the calls.
        client.create_board(BOARD, operator="add")
        ours = System("cluster", cluster.routers[0].port, crowd)
        ours.fill()
        # Items in a call, calls in flight for each node, and how to make one.
        kinds: dict[str, tuple[int, int, Callable[[], Step]]] = {
            "an update in a batch of 1,000": (1000, 8, lambda: work.update(ours, 1000, False)),
            "an update in a match of 20, with ranks": (20, 64, lambda: work.update(ours, 20, True)),
            "one exact rank": (1, 128, lambda: (ours.ranks(crowd.anyone(1)), [])),
        }
        with_one: dict[str, float] = {}
        for count in _NODE_COUNTS:
            for node in [cluster.add_node(wait=False) for _ in range(count - len(cluster.nodes))]:
                node.wait_ready()
            cluster.wait_whole()
            rebalance(cluster.address)
            roles = {
                "router": cluster.routers,
                "nodes": cluster.nodes,
                "Redis": [node.redis for node in cluster.nodes],
                "Cassandra": [cassandra],
                "coordinator and etcd": [*cluster.coordinators, *cluster.etcd.members],
            }
            ids = {role: [server.pid for server in servers] for role, servers in roles.items()}
            for kind in filter(options.wants, kinds):
                size, in_flight, step = kinds[kind]
                in_flight = min(count * in_flight, limits.ITEMS_IN_FLIGHT_MAX // size - 1)
                rounds = [_costs_us(work, ours, ids, size, in_flight, step) for _ in range(options.rounds)]
                costs = {role: statistics.median(one[role] for one in rounds) for role in ids}
                total = sum(costs[role] for role in _TOTALLED)
                first = with_one.setdefault(kind, total)
                yield Figure(
                    f"CPU for {kind}; nodes: {count}", total, "µs", "one node", first, at_most=1.5, note=listed(costs)
                )
        check_board(client, BOARD, ours.scores)


def _costs_us(
    work: Work, system: System, ids: dict[str, list[int]], size: int, in_flight: int, step: Callable[[], Step]
) -> dict[str, float]:
    steps = [step() for _ in range(work.calls(size))]
    before = {role: cpu_s(*own) for role, own in ids.items()}
    items = size * work.run(system, steps, in_flight).sent
    return {role: 1e6 * (cpu_s(*own) - before[role]) / items for role, own in ids.items()}
