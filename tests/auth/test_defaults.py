"""What refuses to start, or to send. Each refusal comes before any socket is opened."""

import pytest

from rankband import Client
from rankband_cli.main import run
from rankband_core.errors import Misconfigured, Refused
from rankband_core.server.auth.peers import PeerTrust
from rankband_core.server.auth.settings import Security
from tests.harness.tokens import SECRET, token
from tests.harness.up import clean_environment

AUTH = {"AUTH_SECRET": SECRET}


@pytest.fixture
def refusal(monkeypatch, capsys, tmp_path):
    def refuse(command, variables):
        given = {"ETCD": f"unix:{tmp_path}/missing:1", "STORE": "sqlite:///dev/null/store.db"} | variables
        monkeypatch.setattr("os.environ", clean_environment(**{f"RANKBAND_{name}": given[name] for name in given}))
        monkeypatch.setattr("sys.argv", command.split())
        monkeypatch.chdir(tmp_path)
        assert run(command.split()) == 1
        [line] = capsys.readouterr().err.splitlines()
        assert "s3cret" not in line
        return line

    return refuse


@pytest.mark.parametrize(
    ("command", "variables", "why"),
    [
        ("up --host 0.0.0.0", {}, "without auth"),
        ("up --host [::] --tls-proxy", {}, "without auth"),
        ("up --host 0.0.0.0", AUTH, "without TLS"),
        ("up --tls-proxy", {}, "need auth too"),
        ("up", {"AUTH_SECRET": "s3cret"}, "shorter than 32"),
        ("up", {"AUTH_SECRET": ""}, "shorter than 32"),
        ("up --auth-secret-file /dev/null", {}, "shorter than 32"),
        (f"up --auth-secret-file {SECRET}", {}, "cannot read"),
        ("up --auth-issuer me", {}, "need a key"),
        ("up --jwks-url http://keys.invalid/s3cret --auth-issuer me", {}, "https://"),
        ("up --jwks-url https://keys.invalid/", {}, "--auth-issuer"),
        ("up --tls-cert-file /dev/null", AUTH, "give both"),
        ("up --tls-cert-file /dev/null --tls-key-file /dev/null", AUTH, "not a certificate"),
        ("serve node --name n --redis unix://:s3cret@/missing", {}, "RANKBAND_REDIS_PASSWORD"),
        ("token create admin me", {}, "no secret"),
        ("token create admin me --board laps", AUTH, "cannot be limited"),
    ],
)
def test_an_unsafe_setting_is_refused_in_one_line(refusal, command, variables, why):
    assert why in refusal(command, variables)


@pytest.mark.parametrize("role", ["router", "coordinator", "node"])
def test_a_role_leaves_loopback_only_with_auth_and_tls(role):
    secrets = {"auth_secret": SECRET, "cluster_secret": SECRET}
    for host in ("127.0.0.1", "127.8.8.8", "[::1]", "localhost"):
        Security().port_settings_of(role).check(host)
    for host in ("0.0.0.0", "[::]", "10.0.0.1", "ranks.invalid", "127.0.0.1.invalid"):
        Security(**secrets, tls_proxy=True).port_settings_of(role).check(host)
        with pytest.raises(Misconfigured, match="without auth"):
            Security(tls_proxy=True).port_settings_of(role).check(host)
        with pytest.raises(Misconfigured, match="without TLS"):
            Security(**secrets).port_settings_of(role).check(host)
    with pytest.raises(Misconfigured, match="CLUSTER_SECRET"):
        Security(auth_secret=SECRET).port_settings_of(role)


async def test_each_kind_of_listener_checks_its_door():
    from rankband_core.server.auth.settings import OPEN_PORT_SETTINGS
    from rankband_core.server.serving import Listener
    from rankband_router.http.server import HttpListener

    for listener in (Listener, lambda host, port: HttpListener(host, port, OPEN_PORT_SETTINGS, None)):
        with pytest.raises(Misconfigured, match="without auth"):
            listener("0.0.0.0", 0)


def test_no_secret_leaves_the_machine_in_plain_text_unless_allowed(monkeypatch):
    """No call is made, and a client connects only for a call."""
    monkeypatch.setattr("os.environ", clean_environment())
    for address in ("ranks.invalid:7420", "127.0.0.1:7420,ranks.invalid:7420", "dns:///ranks.invalid:7420"):
        for given in (token("admin"), lambda: token("admin")):
            with pytest.raises(ValueError, match="plain text"):
                Client(address, token=given)
        for options in ({"token": ""}, {"token": "x", "tls": True}, {"token": "x", "allow_plaintext": True}):
            Client(address, **options).close()
    with pytest.raises(Refused, match="plain text"):
        PeerTrust(Security(cluster_secret=SECRET)).check_address("ranks.invalid:7422")


def test_settings_do_not_show_their_secrets():
    assert "s3cret" not in repr(Security(auth_secret=SECRET, cluster_secret=SECRET))
