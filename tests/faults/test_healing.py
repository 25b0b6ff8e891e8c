"""Faults of real processes that cost only their own share, and mend with no operator."""

import resource
import subprocess
import sys

import pytest

from rankband import Client, RankbandError
from rankband_core.model.keys import slot_of
from tests.harness.bands import split, status
from tests.harness.cluster import Cluster
from tests.harness.up import Up, wait_for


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


@pytest.mark.parametrize(
    ("megabytes", "flags"), [(64, []), (224, ["--cluster", "--shards", "1"])], ids=["one", "cluster"]
)
def test_on_a_full_disk_up_restarts_and_frees_space(tmp_path, request, megabytes, flags):
    (disk := tmp_path / "disk").mkdir()
    small_disk = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", str(megabytes << 20), "--tmpfs", disk]
    command = [*small_disk, sys.executable, "-m", "tests.faults.full_disk", disk, tmp_path, *flags]
    ended = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr + (tmp_path / "up.log").read_text()


def test_a_node_that_cannot_write_to_the_store_is_failed_over_and_later_taken_back(tmp_path):
    with Cluster(tmp_path, nodes=2, lease_s=2) as cluster:
        client, sick = cluster.client(), cluster.nodes[1]
        client.create_board("wins", operator="add")
        slots = cluster.view().slots
        player = next(name for n in range(200) if slots[slot_of((name := f"p{n}").encode())].node == sick.name)
        client.submit("wins", player, 1)

        usual = resource.prlimit(sick.pid, resource.RLIMIT_FSIZE, (16 << 10, resource.RLIM_INFINITY))
        assert client.submit("wins", player, 1, timeout_s=60).score == 2
        warning = f"{sick.name} was failed over, because it cannot reach the store"
        wait_for(lambda: (now := status(client)).serving and warning in " ".join(now.warnings))

        resource.prlimit(sick.pid, resource.RLIMIT_FSIZE, usual)
        wait_for(lambda: not status(client).warnings)


def test_near_its_memory_limit_up_refuses_scores_as_retryable_and_serves_reads(tmp_path):
    def use(percent):
        """As either version of cgroups shows it to a container."""
        v2 = {"memory.max": 100, "memory.current": percent}
        v1 = {"memory/memory.limit_in_bytes": 100, "memory/memory.usage_in_bytes": percent}
        for name, share in (v2 | v1).items():
            (groups / name).write_text(str(share << 24))
            (groups / name).with_name("memory.stat").touch()

    ((groups := tmp_path / "cgroup") / "memory").mkdir(parents=True)
    use(50)
    up = Up(tmp_path)
    up.command_prefix = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--ro-bind", groups, "/sys/fs/cgroup"]
    with up, Client(up.address, token="") as client:
        client.create_board("wins", operator="add")
        client.submit("wins", "ann", 1)
        use(90)
        wait_for(lambda: not status(client).serving)
        with pytest.raises(RankbandError, match="short of memory") as refused:
            client.submit("wins", "ann", 1, timeout_s=1)
        assert refused.value.retryable and client.rank("wins", "ann").exact
        use(50)
        assert client.submit("wins", "ann", 1).score == 2
