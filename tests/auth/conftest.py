"""One `up --cluster` with auth and TLS. Its boards `open`, which is public, and `shut` have p1 to p150 in order."""

import contextlib
import http.client
import json
import re
import ssl
from typing import NamedTuple

import psutil
import pytest

from rankband import Client, submission
from tests.harness.server_process import make_certificate
from tests.harness.tokens import SECRET, token
from tests.harness.up import Up, health, run_cli


class Reply(NamedTuple):
    status: int
    headers: object
    json: object


class Secured(Up):
    def __init__(self, folder):
        self.ca, key = make_certificate(folder)
        flags = ("--cluster", "--shards", 1, "--log-level", "debug", "--tls-cert-file", self.ca, "--tls-key-file", key)
        super().__init__(folder, *flags, RANKBAND_AUTH_SECRET=SECRET)

    def client(self, token, **options):
        return Client(self.address, token=token, ca_file=self.ca, **options)

    def cli(self, token, *args):
        return run_cli(*args, RANKBAND_ADDRESS=self.address, RANKBAND_CA_FILE=str(self.ca), RANKBAND_TOKEN=token)

    def get(self, token, path, method="GET"):
        port = int(re.search(r"https://127.0.0.1:(\d+)", self.output())[1])
        context = ssl.create_default_context(cafile=self.ca)
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=60)) as link:
            link.request(method, path, headers={"Authorization": f"Bearer {token}"} if token else {})
            reply = link.getresponse()
            return Reply(reply.status, reply.headers, json.loads(reply.read() or "null"))

    def addresses_of(self, *words):
        """The TCP ports that a child listens on."""
        [pid] = self.child_pids(*words)
        listening = [link for link in psutil.Process(pid).net_connections() if link.status == psutil.CONN_LISTEN]
        return [f"127.0.0.1:{link.laddr.port}" for link in listening]

    def peer_address(self, role):
        """Its other port is for metrics."""
        [address] = [address for address in self.addresses_of(f"serve {role}") if health(address) == "SERVING"]
        return address


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("secured")) as up:
        _fill(up.client(token("admin")))
        yield up


@pytest.fixture(scope="session")
def behind_proxy(tmp_path_factory):
    """The same boards with no TLS, which another gRPC server takes."""
    with Up(tmp_path_factory.mktemp("plain"), "--shards", 1, "--tls-proxy", RANKBAND_AUTH_SECRET=SECRET) as up:
        _fill(Client(up.address, token=token("admin")))
        yield up


def _fill(admin):
    with admin:
        for board in ("open", "shut"):
            admin.create_board(board, public=board == "open")
            admin.submit_many(submission(board, f"p{number}", 1000 - number) for number in range(1, 151))


@pytest.fixture
def client_of(secured):
    with contextlib.ExitStack() as held:
        yield lambda token, **options: held.enter_context(secured.client(token, **options))
