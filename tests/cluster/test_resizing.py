import signal

from tests.coordinator.boards import finish
from tests.harness.bands import status
from tests.harness.cluster import Cluster
from tests.harness.traffic import Traffic


def test_it_grows_to_four_nodes_and_shrinks_again_with_no_failed_request(tmp_path):
    def shares():
        return {node.id: (node.slots, node.keys) for node in status(client).nodes}

    with Cluster(tmp_path, nodes=2) as cluster, Traffic(cluster, 44_000).running(moves_min=3) as traffic:
        client = traffic.client
        for node in [cluster.add_node(wait=False) for _ in range(2)]:
            node.wait_ready()
        finish(client, "Rebalance")
        assert len(shares()) == 4 and all(slots >= 56 and keys >= 8_000 for slots, keys in shares().values()), shares()
        traffic.goes_on()

        finish(client, "Drain", node="node-1")
        assert shares()["node-1"] == (0, 0)
        cluster.nodes[0].kill()
        traffic.goes_on()

        leaver = cluster.nodes[1]
        leaver.signal(signal.SIGTERM)
        assert leaver.wait(120) == 0
        assert "not emptied" not in leaver.output()
        assert {assignment.node for assignment in cluster.view().slots} == {"node-3", "node-4"}
