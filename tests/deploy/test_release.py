"""Real processes, started from the chart's own commands and variables."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from rankband import Client, RankbandError, submission
from rankband.v1.leaderboard_pb2 import GetRankRequest, Submission
from rankband.v1.leaderboard_pb2_grpc import LeaderboardServiceStub
from tests.deploy.chart import CHART, ROOT, succeed
from tests.deploy.release import Release
from tests.harness.kafka import Kafka
from tests.harness.scraping import Scrape
from tests.harness.tokens import token
from tests.harness.traffic import BOARD, Traffic
from tests.harness.up import wait_for

pytestmark = pytest.mark.timeout(600)
SERVICE_CONFIG = (ROOT / "examples/service-config.json").read_text()
# h2corn logs these when a caller leaves between its taking a reply and its writing it. No application can prevent that.
CALLER_LEFT = ("connection writer was closed", "stream channel was closed")


@pytest.fixture(scope="module")
def release(cassandra, tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as kafka, Release(cassandra, kafka) as release:
        release.install()
        yield release
        for pod in release.every_pod:
            print(f"== {pod.name}\n{pod.main.log.read_text()}")


def channel_to(release, routers, *options):
    trust = grpc.ssl_channel_credentials(release.certificate.cert.read_bytes())
    fixed = [("grpc.ssl_target_name_override", "rankband"), ("grpc.enable_http_proxy", 0)]
    return grpc.secure_channel("ipv4:" + ",".join(pod.address("grpc") for pod in routers), trust, [*fixed, *options])


@contextmanager
def plain_reads(release):
    """By a generated stub, with no retries but those of the service config."""
    stop, request = threading.Event(), GetRankRequest(ladder={"board": BOARD}, player="still-1")

    def read(stub):
        while not stop.wait(0.05):
            assert stub.GetRank(request, metadata=[("authorization", f"Bearer {token('service')}")]).rank.entry.rank

    config = ("grpc.service_config", SERVICE_CONFIG)
    with channel_to(release, release.of("router"), config) as channel, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read, LeaderboardServiceStub(channel))
        try:
            yield
        finally:
            stop.set()
        reading.result()


def test_it_needs_a_token(release):
    address = release.of("router")[0].address("grpc")
    with Client(address, token="", ca_file=release.certificate.cert) as client, pytest.raises(RankbandError) as refusal:
        client.list_boards()
    assert refusal.value.reason == "UNAUTHENTICATED"


def test_a_router_has_its_clients_connect_again(release):
    states = []
    with channel_to(release, release.of("router")[:1]) as channel:
        channel.subscribe(states.append, try_to_connect=True)
        wait_for(lambda: [state.name for state in states[-2:]] == ["READY", "IDLE"])
        channel.unsubscribe(states.append)


def test_every_pod_is_replaced_under_load_and_no_request_fails(release):
    traffic, events = Traffic(release, crowd=12_000), 0
    traffic.client.create_board("fed", operator="add")
    with traffic.running(writes_min=100, readings_min=100), plain_reads(release):
        for pod in release.pods[::-1]:
            release.kafka.produce(release.topic, [Submission(board="fed", player="ann", score=1)] * 10)
            events += 10
            release.replace(pod)
            traffic.goes_on()
    release.wait_whole()
    wait_for(lambda: (rank := traffic.client.rank("fed", "ann")) and rank.entry.score == events)

    lines = [json.loads(line) for pod in release.every_pod for line in pod.main.log.read_text().splitlines()]
    lines = [line for line in lines if line.get("detail") not in CALLER_LEFT]
    errors = [line for line in lines if line["level"] == "error"]
    assert not errors, json.dumps(errors, indent=1)
    # Each node was emptied before it went. A failover would have hidden behind the client's retries.
    assert sum("hands its share" in line["message"] for line in lines) == 3
    assert sum("no living" in line["message"] for line in lines) == 1, "only the cluster's first start"


def test_the_dashboard_the_rules_and_the_manual_name_real_metrics(release):
    client = release.client()
    client.create_board("seen")
    client.submit("seen", "ann", 1)
    with pytest.raises(RankbandError):
        client.submit("seen", "ann", 1, subscores=[1, 2])
    with pytest.raises(RankbandError):
        client.submit_many([submission("none", "ann", 1)])
    release.kafka.produce(release.topic, [b"not an event"])
    wait_for(lambda: release.total("ingest", "ingest_records_total", fate="dead_letter") == 1)
    wait_for(lambda: release.total("coordinator", "topic_behind_seconds"))
    assert release.total("coordinator", "coordinator_leading") == 1

    scrapes = [Scrape(pod.address("metrics")) for pod in release.pods]
    for scrape in scrapes:
        succeed("promtool", "check", "metrics", input=scrape.text)
    real = {sample.name for scrape in scrapes for sample in scrape.samples}
    rules, manual = (CHART / "files/alerts.yaml").read_text(), (ROOT / "docs/operators/monitoring.md").read_text()
    for text in (rules, (CHART / "files/dashboard.json").read_text()):
        used = set(re.findall(r"\b(?:rankband|process)_\w+", text))
        assert len(used) > 10 and used <= real
    ours = {re.sub(r"_(bucket|count|sum)$", "", name) for name in real if name.startswith("rankband_")}
    assert set() < set(re.findall(r"^\| `(rankband_\w+)`", manual, re.M)) <= ours
