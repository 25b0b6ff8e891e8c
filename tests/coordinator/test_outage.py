from functools import partial

import pytest

from rankband import Client, RankbandError, submission
from rankband.v1 import coordinator_pb2 as pb
from tests.coordinator.boards import PLAYERS, call, fill
from tests.harness.bands import bands, split, status
from tests.harness.cluster import Cluster
from tests.harness.up import wait_for


def test_histograms_stand_in_for_a_dead_band_even_under_a_new_leader_and_router(tmp_path):
    # The long lease keeps the band down for as long as the test needs.
    with Cluster(tmp_path, nodes=2, coordinators=2, lease_s=200) as cluster:
        client = cluster.client()
        call(client, "Pause")
        fill(client, "big")
        split(client, "big", 100, "node-1")
        split(client, "big", -1, "node-2")
        true = {score: client.rank_for_score("big", score).entry.rank for score in (500, 50, 0)}
        last = partial(client.rank_for_score, "big", 0, precision="approximate")
        wait_for(lambda: last().estimate.rank_min == PLAYERS + 1)
        cluster.nodes[1].lose_host()
        leader = cluster.leader()
        leader.stop()
        wait_for(lambda: status(client).leader not in ("", leader.name))

        with Client(cluster.add_router().address, token="") as client:
            wait_for(lambda: client.top("big").total == PLAYERS)
            assert not client.top("big").exact
            ranks = {score: client.rank_for_score("big", score) for score in true}
            assert [(rank.exact, rank.total) for rank in ranks.values()] == [(False, PLAYERS + 1)] * 3
            assert ranks[500].entry.rank == true[500], "its band is up, and above the dead one"
            assert all(
                ranks[score].estimate.rank_min <= true[score] <= ranks[score].estimate.rank_max for score in (50, 0)
            )
            with pytest.raises(RankbandError):
                client.rank_for_score("big", 0, precision="exact", timeout_s=1)
            assert [band.HasField("count") for band in bands(client, "big")][:2] == [True, False]

            cluster.leader().stop()
            report = wait_for(lambda: not (report := status(client)).leader and report)
            assert [node.state for node in report.nodes] == [pb.NODE_STATE_UP, pb.NODE_STATE_UNREACHABLE]
            assert "no coordinator" in report.warnings[0]
            assert not client.rank_for_score("big", 0).exact
        result = cluster.cli("status")
        assert result.returncode == 1 and "node-2 does not answer" in result.stderr


def test_a_new_node_takes_its_share_and_gives_it_back_when_told_to_stop(tmp_path):
    with Cluster(tmp_path, nodes=1) as cluster:
        client = cluster.client()
        ranked = fill(client, "big")
        assert "could not hold the share of node-1" in status(client).warnings[0]
        with pytest.raises(RankbandError, match="no other is up"):
            call(client, "Drain", node="node-1")
        node = cluster.add_node()
        wait_for(lambda: (new := status(client).nodes[-1]).id == "node-2" and new.slots_serving >= 115)
        assert status(client).nodes[1].keys == pytest.approx(PLAYERS / 2, rel=0.1)

        node.stop()
        report = status(client)
        assert report.serving and (report.nodes[0].slots_serving, report.nodes[0].keys) == (256, PLAYERS)
        assert "no living" not in cluster.coordinators[0].output().partition("the balancer will")[2]
        wait_for(lambda: status(client).nodes[1].state == pb.NODE_STATE_DOWN)
        call(client, "ForgetNode", node="node-2")
        wait_for(lambda: len(status(client).nodes) == 1)
        assert [entry.player for entry in client.entries("big")] == ranked


def test_a_pin_fails_over_with_its_dead_node_and_goes_back_when_it_returns(tmp_path):
    def pinned():
        band = bands(client, "b")[0]
        return band.pinned_to, band.node, band.count

    with Cluster(tmp_path, nodes=2, lease_s=2) as cluster:
        client = cluster.client()
        call(client, "Pause")
        client.create_board("b")
        client.submit_many(submission("b", f"p{score}", score) for score in range(100))
        split(client, "b", 69, "node-2")
        cluster.nodes[1].lose_host()
        client.submit("b", "p100", 100)
        wait_for(lambda: pinned() == ("node-2", "node-1", 31))
        cluster.nodes[1].start()
        wait_for(lambda: pinned() == ("node-2", "node-2", 31))
        assert [entry.player for entry in client.entries("b")] == [f"p{score}" for score in range(100, -1, -1)]
