"""One failure after another on one cluster, under traffic that is checked after each. Each test mends what it broke."""

import contextlib
import socket

import pytest
import redis

from rankband import RankbandError
from rankband_core.store import BUCKET_ENTRIES
from tests.coordinator.boards import call, finish
from tests.harness.bands import bands, split, status
from tests.harness.cluster import Cluster, Role
from tests.harness.history import FAILED
from tests.harness.proxy import Proxy
from tests.harness.servers import uses_cassandra
from tests.harness.traffic import BOARD, SCORE_MAX, Traffic
from tests.harness.up import wait_for

# The first test's time includes starting Cassandra and thirteen more processes.
pytestmark = [uses_cassandra, pytest.mark.timeout(480)]


@pytest.fixture(scope="module")
def store_link(cassandra):
    with Proxy(f"127.0.0.1:{cassandra.port}") as proxy:
        yield proxy


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, cassandra, store_link):
    store = cassandra.url_through(store_link)
    sizes = {"nodes": 3, "routers": 2, "coordinators": 2, "etcd_members": 3}
    with Cluster(tmp_path_factory.mktemp("failures"), store=store, lease_s=2, **sizes) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def filled(cluster):
    traffic = Traffic(cluster)
    call(traffic.client, "Pause")
    return traffic


@pytest.fixture
def traffic(cluster, filled):
    """Its board has a band on each node."""
    for number, node in enumerate(cluster.nodes):
        split(filled.client, BOARD, SCORE_MAX * (2 - number) // 3, node.name)
    yield filled
    assert "Traceback" not in (logs := cluster.logs()), logs
    for role in (stopped := [role for role in cluster.roles if not role.running]):
        role.launch()
    for role in stopped:
        role.wait_ready()
    cluster.wait_whole()


def refused(traffic, words):
    """Waits until a write is refused for that reason, with nothing done."""

    def attempt():
        made = traffic.write(traffic.new_writes(1), timeout_s=0.5, first=True)
        return made.outcome == FAILED and words in made.error.message and made.error

    return wait_for(attempt)


def test_a_killed_node_fails_over_and_meanwhile_no_answer_is_a_silent_guess(cluster, traffic):
    with traffic.running():
        cluster.nodes[1].lose_host()
        # The traffic's own readers are soon all waiting for it. These give up, and ask again.
        wait_for(lambda: traffic.read(timeout_s=0.2) and traffic.read("exact", timeout_s=0.2).kind == "exact read")
        traffic.goes_on()
        assert "node-2" not in {assignment.node for assignment in cluster.view().slots}


@pytest.mark.parametrize("end", ["source", "target"])
def test_either_end_of_a_move_is_killed(cluster, traffic, end):
    nodes, moves, killed = {node.name: node for node in cluster.nodes}, traffic.moves, []

    def kill(source, target):
        if not killed:
            killed.append(nodes[source if end == "source" else target])
            killed[0].kill()

    def cut_short():
        """A move is quick, so it may finish before the signal arrives. Then another is tried."""
        if killed:
            killed[0].start()
            killed.clear()
        cancelled, holder = moves.cancelled, bands(traffic.client, BOARD)[0].node
        with contextlib.suppress(RankbandError):  # if the target is down by then
            split(traffic.client, BOARD, SCORE_MAX * 2 // 3, min({*nodes} - {holder}))
        traffic.goes_on()
        return killed and moves.cancelled > cancelled

    with traffic.running():
        moves.on_step = kill
        wait_for(cut_short, 180)


def test_a_killed_redis_is_refilled(cluster, traffic):
    node = cluster.nodes[0]
    with traffic.running():
        node.redis.kill()
        traffic.goes_on()
        assert node.name not in cluster.view().incarnation_of
        node.redis.start()
        cluster.wait_whole()


def test_a_killed_router_and_the_leading_coordinator_are_stood_in_for(cluster, traffic):
    with traffic.running():
        # The client keeps to one router, so each is killed in turn.
        cluster.routers[0].kill()
        traffic.goes_on()
        cluster.routers[0].start()
        cluster.routers[1].kill()
        (leader := cluster.leader()).kill()
        cluster.nodes[2].redis.kill()  # which only a leader can mend
        traffic.goes_on()
        assert status(traffic.client).leader not in ("", leader.name)
        cluster.nodes[2].redis.start()


def test_the_leader_of_three_etcd_members_is_killed(cluster, traffic):
    member = wait_for(lambda: next((member for member in cluster.etcd.members if member.is_leader()), None))
    with traffic.running():
        member.kill()
        split(traffic.client, BOARD, SCORE_MAX * 2 // 3, "node-2")
    member.start()


def test_without_etcd_reads_are_marked_and_writes_wait(cluster, traffic):
    with traffic.running():
        cluster.etcd.kill()
        wait_for(lambda: traffic.read().kind == "marked read")
        wait_for(lambda: all(node.trouble for node in status(traffic.client).nodes))
        assert {traffic.read().kind for _ in range(20)} <= {"marked read", "unranked"}
        assert traffic.read("exact", timeout_s=0.3).error
        assert traffic.write(traffic.new_writes(1), timeout_s=0.3, first=True).error
        cluster.etcd.start()


def test_without_the_store_reads_go_on_and_writes_are_retryable(cluster, traffic, store_link):
    with traffic.running():
        store_link.refuse()
        try:
            assert refused(traffic, "the store takes no writes").retryable
            wait_for(lambda: traffic.read().kind == "exact read")
            assert "the store takes no writes" in " ".join(status(traffic.client).problems)
        finally:
            store_link.restore()


def test_a_full_redis_refuses_writes_until_its_node_is_drained_and_loses_none(cluster, traffic):
    with traffic.running(errors=True), redis.from_url(cluster.nodes[0].redis.url) as server:
        server.config_set("maxmemory", 1)
        try:
            assert refused(traffic, "the Redis of node-1 is full").retryable
            wait_for(lambda: traffic.read().kind == "exact read")
            finish(traffic.client, "Drain", node="node-1")
            traffic.goes_on()
        finally:
            server.config_set("maxmemory", 0)
            call(traffic.client, "Undrain", node="node-1")


def test_a_node_that_advertises_a_wrong_address_does_not_join(cluster, traffic):
    with traffic.running(), socket.socket() as unused, contextlib.ExitStack() as held:
        unused.bind(("127.0.0.1", 0))
        other, astray = cluster.nodes[0], []
        for name, address in {"nobody": f"127.0.0.1:{unused.getsockname()[1]}", "another": other.address}.items():
            astray.append(Role(cluster.folder, "node", name, [*other.flags, "--advertise", address], other.variables))
            held.callback(astray[-1].kill)
            astray[-1].launch()
        for node in astray:
            node.wait_until(lambda node=node: "check --advertise" in node.output())
        assert sorted(cluster.view().nodes) == ["node-1", "node-2", "node-3"]


def test_cassandra_alone_brings_everything_back(cluster, traffic):
    async def longest_tail(context):
        store, tails = context.store, []
        for slot in range(0, 256, 16):
            header = await store.latest_header(slot)
            tails.append(len([_ async for _ in store.read_journal(header.journal, header.position + 1)]))
        return max(tails)

    with traffic.running(errors=True):
        # Each bucket is several of the driver's pages.
        wait_for(lambda: traffic.goes_on(50) or cluster.inspect(longest_tail) > 3 * BUCKET_ENTRIES, 180)
        old, board = cluster.view(), traffic.client.get_board(BOARD)
        for role in cluster.roles:
            role.kill()
        for node in cluster.nodes:
            node.redis.kill()
            node.redis.start()
        for member in cluster.etcd.members:
            member.wipe()
        cluster.etcd.start()

        first = cluster.coordinators[0]
        first.launch()
        assert first.wait() == 1 and "start with --recover" in first.output()
        first.flags.append("--recover")
        for role in (roles := [first, *cluster.nodes, *cluster.routers]):
            role.launch()
        first.flags.pop()
        for role in roles:
            role.wait_ready()
        cluster.wait_whole()
        new = cluster.view()
        assert new.cluster_id != old.cluster_id
        assert [ladder.pins for ladder in new.ladders.values()] == [ladder.pins for ladder in old.ladders.values()]
        assert traffic.client.get_board(BOARD) == board
    assert not finish(traffic.client, "Verify", request_id="restored").findings
