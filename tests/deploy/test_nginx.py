"""examples/nginx.conf, in a real nginx."""

import os
import shutil
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from rankband import Client, submission
from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess
from tests.harness.up import Up, wait_for
from tests.harness.web import fetch

TOP = "/v1/boards/laps/top"
BURST = 1_000
EXAMPLE = Path(__file__).parents[2] / "examples/nginx.conf"


class Nginx(ServerProcess):
    """Everything that it reads or writes is under its own prefix."""

    def __init__(self, prefix, origin):
        [self.port] = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        site = EXAMPLE.read_text()
        site = site.replace("/var/cache/nginx/rankband", "cache").replace("http://127.0.0.1:7421", origin)
        site = site.replace("listen 80;", f"listen 127.0.0.1:{self.port};")
        temporary = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        told = "add_header X-Cache $upstream_cache_status always; add_header X-Origin $upstream_status always;"
        (prefix / "nginx.conf").write_text(
            f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {temporary} {told} {site} }}"
        )
        program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin") or "nginx"
        super().__init__([program, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"], prefix / "nginx.log")

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def up(tmp_path):
    with Up(tmp_path, "--shards", 1) as up:
        yield up


@pytest.fixture
def client(up):
    with Client(up.address, token="") as client:
        client.create_board("laps", public=True)
        client.submit_many(submission("laps", f"p{n}", n) for n in range(200))
        yield client


@pytest.fixture
def cdn(up):
    # Started by root, its workers run as nobody, who cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="rankband-nginx-") as prefix:
        os.chmod(prefix, 0o755)
        nginx = Nginx(Path(prefix), up.url)
        nginx.launch()
        try:
            nginx.wait_until(nginx.listens)
            yield nginx.url
        finally:
            nginx.stop()


def test_the_origin_sees_little_of_a_burst(client, cdn):
    with ThreadPoolExecutor(50) as threads:
        replies = list(threads.map(lambda _: fetch(cdn, TOP, n=100), range(BURST)))
    assert {(reply.status, len(reply.json["entries"])) for reply in replies} == {(200, 100)}
    assert 0 < sum("X-Origin" in reply.headers for reply in replies) < BURST * 0.05


def test_the_top_follows_changes_and_outlives_the_origin(up, client, cdn):
    client.update_board("laps", cache=timedelta(seconds=1))
    assert fetch(cdn, TOP).json["entries"][0]["player"] == "p199"
    client.submit("laps", "winner", 1_000)
    wait_for(lambda: fetch(cdn, TOP).json["entries"][0]["player"] == "winner")
    up.kill()
    wait_for(lambda: fetch(cdn, TOP).headers["X-Cache"] != "HIT")
    reply = fetch(cdn, TOP)
    assert (reply.status, reply.headers["X-Cache"], reply.json["entries"][0]["player"]) == (200, "STALE", "winner")


def test_a_private_board_and_an_error_are_never_kept(client, cdn):
    client.update_board("laps", public=False)
    for query in ({}, {"n": 0}):
        assert [fetch(cdn, TOP, **query).headers["X-Cache"] for _ in range(2)] == ["MISS", "MISS"]
