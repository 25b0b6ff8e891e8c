import signal
import socket

import grpc
import pytest

from rankband import submission
from rankband_core.shardmap.entries import CLUSTER
from tests.harness.cluster import Cluster, Redis, Role
from tests.harness.ports import free_ports
from tests.harness.scraping import Scrape
from tests.harness.server_process import make_certificate
from tests.harness.up import health, run_cli, wait_for
from tests.harness.web import fetch

pytestmark = pytest.mark.xdist_group("serve")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("serve"), tls=True, auth=True) as cluster:
        yield cluster


@pytest.fixture
def unused_address():
    """Bound, so that nothing else can come to listen there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def refusal(cluster, *args):
    result = run_cli("serve", "--listen", "127.0.0.1:0", *args, **cluster.variables())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    return result.stderr


def test_separate_roles_serve_and_outlive_a_node(cluster):
    assert [health(role.address) for role in cluster.roles] == ["SERVING"] * 4
    client = cluster.client()
    client.create_board("laps", operator="add")
    first, second = ([submission("laps", f"p{number}", number) for number in range(500)] for _ in range(2))
    client.submit_many(first)

    leaver = cluster.nodes[1]
    leaver.signal(signal.SIGTERM)
    client.submit_many(first + second)
    assert leaver.wait() == 0
    assert list(cluster.view().incarnation_of) == ["node-1"], "it gave up its lease"
    assert {assignment.node for assignment in cluster.view().slots} == {"node-1"}
    assert "not emptied" not in leaver.output()
    cluster.wait_whole()
    assert [entry.score for entry in client.entries("laps")] == list(range(998, -1, -2))

    cluster.routers[0].signal(signal.SIGTERM)
    assert cluster.routers[0].wait() == 0
    assert "Traceback" not in cluster.logs()


def test_a_second_signal_ends_a_drain_that_cannot_finish(cluster):
    node = cluster.add_node()
    wait_for(lambda: node.name in cluster.view().incarnation_of)
    cluster.etcd.members[0].freeze()
    try:
        node.signal(signal.SIGTERM)
        wait_for(lambda: health(node.address) == "NOT_SERVING")
        node.signal(signal.SIGTERM)
        assert node.wait(30) == 0
    finally:
        cluster.etcd.members[0].thaw()


def test_a_drain_says_that_it_waits_for_a_coordinator_and_goes_on_with_one(tmp_path):
    with Cluster(tmp_path) as cluster:
        leaver = cluster.nodes[1]
        cluster.coordinators[0].stop()
        leaver.signal(signal.SIGTERM)
        wait_for(lambda: "no coordinator leads, so node-2 cannot be emptied" in leaver.output())
        cluster.add_coordinator()
        assert leaver.wait() == 0
        assert {assignment.node for assignment in cluster.view().slots} == {"node-1"}


def test_a_wrong_setting_is_one_line(cluster, tmp_path):
    stranger = make_certificate(tmp_path, "stranger")
    (tmp_path / "password").write_text("hunter2")
    assert "check etcd's TLS settings" in refusal(cluster, "router", "--etcd-ca-file", stranger.cert)
    assert "user and password" in refusal(cluster, "router", "--etcd-password-file", tmp_path / "password")
    assert "--redis: give" in refusal(cluster, "node", "--name", "n", "--redis", "localhost:6379")


@pytest.mark.parametrize(
    ("role", "flag", "form", "server"),
    [
        ("router", "--etcd", "{}", "etcd"),
        ("coordinator", "--store", "cassandra://{}/game", "the store"),
        ("node", "--redis", "redis://{}", "its Redis"),
        ("ingest", "--kafka", "{}", "Kafka"),
    ],
)
def test_a_role_waits_alive_and_unhealthy_until_a_signal(cluster, tmp_path, unused_address, role, flag, form, server):
    probes, metrics = (f"127.0.0.1:{port}" for port in free_ports(2))
    flags = [flag, form.format(unused_address), "--health-listen", probes, "--metrics-listen", metrics]
    waiter = Role(tmp_path, role, "waiter", [*flags, "--kafka-topics", "scores"], cluster.variables())
    waiter.launch()
    try:
        waiter.wait_until(lambda: f"waiting for {server}: " in waiter.output())
        assert health(waiter.address) == health(probes) == "NOT_SERVING"
        assert fetch(f"http://{metrics}", "/live").status == 200
        assert Scrape(metrics).total("serving") == 0
        if role == "router":
            with grpc.insecure_channel(waiter.address) as channel, pytest.raises(grpc.RpcError) as refused:
                channel.unary_unary("/rankband.v1.LeaderboardService/GetRank")(b"", timeout=20)
            assert (refused.value.code().name, "is starting" in refused.value.details()) == ("UNAVAILABLE", True)
        waiter.signal(signal.SIGTERM)
        assert waiter.wait() == 0
        assert "Traceback" not in waiter.output()
    finally:
        waiter.kill()


def test_roles_that_start_before_their_servers_serve_once_those_are_back(tmp_path):
    with Cluster(tmp_path, nodes=1, lease_s=2) as cluster:
        client, [node] = cluster.client(), cluster.nodes
        client.create_board("laps")
        client.submit("laps", "ann", 7)
        for process in (*cluster.roles, node.redis, cluster.etcd):
            process.kill()
        for role in cluster.roles:
            role.launch()
        node.wait_until(lambda: "waiting for its Redis" in node.output())
        node.redis.start()
        for role in cluster.roles:
            role.wait_until(lambda role=role: "waiting for etcd" in role.output())
        cluster.etcd.start()
        for role in cluster.roles:
            role.wait_ready()
        cluster.wait_whole()
        assert [entry.score for entry in client.entries("laps")] == [7]


def test_the_wrong_store_is_refused(cluster, tmp_path):
    assert "check --store" in refusal(cluster, "router", "--store", f"sqlite://{tmp_path}/other.db")


def test_an_evicting_redis_is_refused(cluster):
    redis = Redis(cluster.sockets, "evicting", "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru").start()
    try:
        assert "noeviction" in refusal(cluster, "node", "--name", "n", "--redis", redis.url)
    finally:
        redis.kill()


def test_a_map_of_another_format_is_refused(cluster):
    async def plant(context):
        await context.view.registry.swap({}, {f"later/{CLUSTER}": b'{"format": 99}'})

    cluster.inspect(plant)
    assert "format version 99" in refusal(cluster, "router", "--etcd-prefix", "/rankband/later/")
