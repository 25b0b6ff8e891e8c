"""A cluster with TLS on every link, a provider's keys, and a real Redis that wants a password and a certificate."""

import asyncio

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from rankband import Client
from rankband.v1.coordinator_pb2 import ListBandsRequest, ListBandsResponse
from rankband_core.errors import Misconfigured, Refused, Unreachable
from rankband_core.peers.messages import Envelope
from rankband_core.peers.supervision import AskReport
from rankband_core.peers.wire.receiving import peer_service
from rankband_core.peers.wire.transport import GrpcTransport
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.settings import Security
from rankband_core.server.serving import Listener
from rankband_core.tls import client_context
from rankband_node.redis_link import connect
from tests.harness.cluster import Cluster, Redis
from tests.harness.ports import free_ports
from tests.harness.server_process import make_certificate
from tests.harness.tokens import SECRET, Provider, token

pytestmark = pytest.mark.xdist_group("auth")
PASSWORD = "redis-s3cret"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def redis_url(certificate, tmp_path_factory):
    (cert, key), [port] = certificate, free_ports(1)
    flags = ["--bind", "127.0.0.1", "--tls-port", str(port), "--requirepass", PASSWORD]
    flags += ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert]
    redis = Redis(tmp_path_factory.mktemp("r"), "r", *flags).start()
    yield f"rediss://127.0.0.1:{port}"
    redis.kill()


def test_a_cluster_works_with_every_link_secured(tmp_path, certificate, redis_url):
    (cert, key), signer = certificate, ed25519.Ed25519PrivateKey.generate()
    with Provider() as provider, Cluster(tmp_path, nodes=0, routers=0, coordinators=0) as cluster:
        provider.publish("k", signer.public_key(), "EdDSA")
        given = {"JWKS_URL": provider.url, "AUTH_ISSUER": "studio", "CLUSTER_SECRET": SECRET, "LOG_LEVEL": "debug"}
        given |= {"TLS_CERT_FILE": cert, "TLS_KEY_FILE": key, "PEER_CA_FILE": cert, "PEER_NAME": "rankband.test"}
        given |= {"REDIS_PASSWORD": PASSWORD, "REDIS_CA_FILE": cert, "REDIS_CERT_FILE": cert, "REDIS_KEY_FILE": key}
        variables = cluster.variables() | {f"RANKBAND_{name}": str(value) for name, value in given.items()}
        cluster.variables = lambda: variables
        cluster.add_coordinator("--expect-nodes", 1, wait=False)
        cluster.add_node("--redis", redis_url, wait=False)
        cluster.add_router()
        admin = token("admin", key=signer, algorithm="EdDSA", kid="k", iss="studio")
        with Client(cluster.address, token=admin, ca_file=cert) as client:
            client.create_board("laps")
            client.submit("laps", "ann", 5)
            assert client.rank("laps", "ann", precision="exact").entry.rank == 1
            [band] = client.call(ListBandsRequest(ladder={"board": "laps"}), ListBandsResponse).bands
            assert band.count == 1
        assert "s3cret" not in cluster.logs()


async def test_redis_refusals_name_their_cause_and_no_password(certificate, redis_url):
    tls = client_context("Redis", certificate.cert, *certificate)
    for url, password, context, why in (
        (redis_url, "wrong-s3cret", tls, "WRONGPASS"),
        (redis_url, "", tls, "NOAUTH"),
        (redis_url, PASSWORD, None, "CERTIFICATE_VERIFY_FAILED"),
        (redis_url.replace("rediss", "redis"), PASSWORD, tls, "rediss://"),
        (redis_url.replace("//", "//:s3cret/x@"), "", tls, "--redis"),
    ):
        with pytest.raises((Misconfigured, Unreachable), match=why) as caught:
            await connect(url, password, context)
        assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"cluster_secret": SECRET[::-1]}, "another cluster secret"),
        ({"cluster_secret": None}, "another cluster secret"),
        ({"peer_name": "another.test"}, "TLS failed"),
        ({"peer_ca_file": None}, "cannot connect"),
    ],
)
async def test_a_peer_with_other_settings_reaches_no_role(certificate, changes, why):
    (cert, key), received = certificate, []
    settings = {"cluster_secret": SECRET, "tls_cert_file": cert, "tls_key_file": key, "peer_ca_file": cert}
    listener = Listener("127.0.0.1", 0, port_settings=Security(**settings).port_settings_of("node"))
    transport = GrpcTransport(Security(**settings | changes))
    async with listener.serving([peer_service(received.append)], None, 0, Gate(Security(**settings))):
        try:
            async with asyncio.timeout(60):
                while True:  # On a busy machine an attempt can time out first.
                    with pytest.raises(Refused) as caught:
                        await transport.send(listener.address, Envelope("", 0, "", AskReport()))
                    if why in str(caught.value):
                        break
                    await asyncio.sleep(0.05)
        finally:
            await transport.close()
    assert not received
