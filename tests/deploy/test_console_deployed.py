"""The console as it is deployed: over TLS, and on a cluster with Cassandra and Kafka."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from rankband import Client
from tests.deploy.browser import confirm, look, sign_in, visit
from tests.harness.cassandra import Cassandra
from tests.harness.cluster import Cluster
from tests.harness.kafka import Kafka
from tests.harness.server_process import make_certificate
from tests.harness.tokens import SECRET, token
from tests.harness.up import Up
from tests.kafka.feeding import Feed

NEVER_MS = 86_400_000


def test_both_ports_serve_it_over_tls(page, tmp_path):
    cert, key = make_certificate(tmp_path)
    with (
        Up(tmp_path, "--shards", 1, "--tls-cert-file", cert, "--tls-key-file", key, RANKBAND_AUTH_SECRET=SECRET) as up,
        Client(up.address, token=token("admin"), ca_file=cert) as admin,
    ):
        admin.create_board("laps", public=True)
        admin.submit("laps", "ann", 5, suspect="Odd")
        visit(page, f"https://{up.address}", view="quarantine")
        sign_in(page, token("support"))
        page.get_by_role("button", name="Approve").click()
        confirm(page, "Fine")
        expect(page.locator("#outcome")).to_contain_text("Approved 5 by ann")
        assert up.url.startswith("https://")
        visit(page, up.url, board="laps")
        expect(page.locator("#top li")).to_have_text(["1ann5"])
    page.writes = ["ApproveScore"]


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    """Kafka starts while Cassandra and the cluster do. Both are on threads, as Playwright has this one's event loop."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("cassandra", "cluster", "kafka")}

    def start_cluster():
        cassandra = Cassandra(folders["cassandra"])
        stack.callback(cassandra.kill)
        cassandra.start()
        # A long lease, so that a busy machine makes no node fail over.
        return stack.enter_context(Cluster(folders["cluster"], store=cassandra.url(), lease_s=20))

    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            started = [pool.submit(stack.enter_context, Kafka(folders["kafka"])), pool.submit(start_cluster)]
        yield stack.enter_context(Feed(*(one.result() for one in started)))


def test_a_cluster_on_cassandra_shows_its_nodes_a_history_and_final_standings(page, feed):
    feed.client.create_board("cup", windows=["season"])
    for player, score in (("ann", 3), ("bob", 5), ("ann", 8)):
        feed.client.submit("cup", player, score)
    feed.client.close_season("cup", "S1", skip_grace=True)
    visit(page, f"http://{feed.cluster.address}", board="cup", period="S1", player="ann")
    expect(page.locator("#nodes tbody tr")).to_have_text([re.compile("node-1up"), re.compile("node-2up")])
    expect(page.locator("#nodes")).to_contain_text("leader: coordinator-1")
    expect(page.locator("#top li")).to_have_text(["1ann8", "2bob5"])
    page.get_by_text("Open the player's page").click()
    expect(page.locator("#history .effects li")).to_have_text(["S1: 3 → 8", "S1: none → 3"])


def test_kafkas_lag_is_shown_until_it_is_made_up(page, feed):
    feed.send(1_200)
    # Lag counts what is not committed, so this one's lag holds still.
    lagging = feed.ingester(auto_commit_interval_ms=NEVER_MS)
    visit(page, f"http://{feed.cluster.address}", board=feed.board)
    cells = page.locator("#topics td")
    expect(cells).to_have_text([feed.topic, "reading", "1,200", "0"])
    look(page, "kafka")
    lagging.stop()
    feed.ingester()
    expect(cells).to_have_text([feed.topic, "reading", "0", "0"])
