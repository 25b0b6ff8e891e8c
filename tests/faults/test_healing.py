"""Faults of real processes that cost only their own share, and mend with no operator."""

import subprocess
import sys

import pytest

from rankband import RankbandError
from rankband_core.model.keys import slot_of
from tests.harness.bands import split, status
from tests.harness.cluster import Cluster
from tests.harness.up import wait_for


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # No lease runs out during a test, so whatever goes on or fails over does so without that.
    with Cluster(tmp_path_factory.mktemp("healing"), nodes=3, lease_s=300) as cluster:
        yield cluster


def test_writes_go_on_beside_a_frozen_node_and_its_exit_ends_its_lease(cluster):
    client, frozen = cluster.client(), cluster.nodes[2]
    client.create_board("laps")
    client.submit("laps", "first", 1)
    split(client, "laps", 100, "node-1")
    split(client, "laps", -1, frozen.name)
    slots = cluster.view().slots
    players = [name for n in range(200) if slots[slot_of((name := f"p{n}").encode())].node != frozen.name]

    frozen.freeze()
    for player in players[:10]:  # so that each home has keys for it
        with pytest.raises(RankbandError):
            client.submit("laps", player, 5, timeout_s=0.2)
    for player in players[10:]:
        assert client.submit("laps", player, 500, timeout_s=10).score == 500
    assert frozen.name in cluster.view().incarnation_of

    frozen.kill()
    wait_for(lambda: status(client).serving)
    assert client.top("laps", precision="exact").total == len(players) + 1


def test_on_a_full_disk_up_restarts_and_frees_space(tmp_path, request):
    (disk := tmp_path / "disk").mkdir()
    small_disk = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", str(64 << 20), "--tmpfs", disk]
    command = [*small_disk, sys.executable, "-m", "tests.faults.full_disk", disk, tmp_path]
    ended = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr + (tmp_path / "up.log").read_text()
