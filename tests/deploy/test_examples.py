"""The Go and TypeScript examples, as `make examples` builds them, against a real server."""

import subprocess

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from rankband import Client
from tests.deploy.chart import ROOT, run, succeed
from tests.harness.proxy import Proxy
from tests.harness.relay import Relay
from tests.harness.server_process import make_certificate
from tests.harness.tokens import SECRET, token
from tests.harness.up import Up, clean_environment, wait_for

EXAMPLES = {"go": [ROOT / ".cache/bin/example-go"], "typescript": ["node", ROOT / "examples/typescript/dist/match.js"]}


@pytest.fixture(params=EXAMPLES)
def example(request):
    return EXAMPLES[request.param]


@pytest.fixture
def wins(client):
    client.create_board("wins", operator="add")
    yield
    client.delete_board("wins")


def scores(client):
    return {entry.player: entry.score for entry in client.top("wins").entries}


def test_a_match_counts_once_and_a_score_keeps_all_its_bits(example, client, address, wins):
    client.submit("wins", "ann", 2**62)
    client.submit("wins", "cy", 2**63 - 1)
    for match, gain in [("match-1", 3), ("match-1", 3), ("match-2", 6)]:
        assert succeed(*example, address, match, env=clean_environment()) == f"ann is #2 of 3 with {2**62 + gain}\n"


def test_an_item_that_fails_is_sent_again(example, client, address, wins):
    with Relay(address) as relay:
        relay.away = lambda item: item.player == "bob" and len(relay.batches) < 3
        succeed(*example, relay.address, "match-1", env=clean_environment())
    assert len(relay.batches) == 3 and scores(client) == {"ann": 3, "bob": 1}


def test_a_match_whose_reply_is_lost_counts_once(example, client, address, wins):
    with Relay(address) as relay, Proxy(relay.address) as proxy:
        relay.away = lambda _: len(relay.batches) == 1 and bool(proxy.hold(requests=False))
        with subprocess.Popen([*example, proxy.address, "match-1"], env=clean_environment()) as running:
            wait_for(lambda: len(scores(client)) == 2)
            proxy.cut()
            proxy.restore()
    assert running.returncode == 0 and len(relay.batches) == 2 and scores(client) == {"ann": 3, "bob": 1}


def test_a_refusal_is_reported_and_not_retried(example, address):
    with Relay(address) as relay:
        done = run(*example, relay.address, "match-1", env=clean_environment())
    assert done.returncode and "BOARD_NOT_FOUND" in done.stderr and len(relay.batches) == 1


def test_they_show_a_token_under_tls(tmp_path):
    cert, key = make_certificate(tmp_path, also=["DNS:localhost"])
    with Up(tmp_path, "--shards", 1, "--tls-cert-file", cert, "--tls-key-file", key, RANKBAND_AUTH_SECRET=SECRET) as up:
        with Client(up.address, token=token("admin"), ca_file=cert) as client:
            client.create_board("wins", operator="add")
        trust = {"SSL_CERT_FILE": str(cert), "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(cert)}
        environment = clean_environment(RANKBAND_TOKEN=token("server"), **trust)
        for example in EXAMPLES.values():
            assert succeed(*example, f"localhost:{up.port}", "match-1", env=environment) == "ann is #1 of 2 with 3\n"


def test_every_public_file_names_the_same_packages(tmp_path):
    succeed("buf", "build", "--path=protos/rankband/v1", "--exclude-imports", "-o", tmp_path / "api.binpb", cwd=ROOT)
    [options] = {str(file.options) for file in FileDescriptorSet.FromString((tmp_path / "api.binpb").read_bytes()).file}
    assert all(name in options for name in ("go_package", "java_package", "java_multiple_files", "csharp_namespace"))


def test_the_baseline_catches_a_change_that_would_break_callers(tmp_path):
    succeed("cp", "-R", ROOT / "buf.yaml", ROOT / "protos", tmp_path)
    changed = tmp_path / "protos/rankband/v1/leaderboard.proto"
    changed.write_text(changed.read_text().replace("sint64 score = 3;", "double score = 3;"))
    done = run("buf", "breaking", "--against", "protos/baseline.binpb", cwd=tmp_path)
    assert done.returncode and 'changed type from "sint64" to "double"' in done.stdout


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (ROOT / "examples/typescript/package-lock.json").read_text()
