"""How a process is secured, and the rule that keeps an open port off the network."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from rankband.security import is_loopback
from rankband_core import limits
from rankband_core.errors import Misconfigured

DEFAULT_PARTY = "rankband"  # as issuer and as audience
SECRET_BYTES_MIN = 32
_TOKENS = "RANKBAND_AUTH_SECRET, --auth-secret-file or --jwks-url"
_CLUSTER_SECRET = "RANKBAND_CLUSTER_SECRET or --cluster-secret-file"


class PortSettings(NamedTuple):
    """What protects a port. Every listener calls `check` before it binds."""

    lacks: str = _TOKENS  # the setting that would turn auth on; empty if it is on
    cert_file: Path | None = None
    key_file: Path | None = None
    proxied: bool = False

    def check(self, host: str) -> None:
        if self.lacks and not is_loopback(host):
            raise Misconfigured(f"will not listen on {host} without auth, since it is not loopback: set {self.lacks}")
        # A browser cannot speak gRPC in plain text, which is all that keeps web pages from a port with no auth.
        if self.lacks and (self.cert_file or self.proxied):
            raise Misconfigured(f"TLS and --tls-proxy need auth too: set {self.lacks}")
        if not (self.cert_file or self.proxied or is_loopback(host)):
            raise Misconfigured(
                f"will not listen on {host} without TLS, since it is not loopback: "
                "give --tls-cert-file and --tls-key-file, or --tls-proxy if a proxy ends TLS"
            )


OPEN_PORT_SETTINGS = PortSettings()
# For a port that serves nothing but health.
HEALTH_PORT_SETTINGS = PortSettings("", proxied=True)


@dataclass(frozen=True)
class Security:
    """Each field has the variable RANKBAND_ and its name."""

    auth_secret: str | None = field(default=None, repr=False)
    auth_second_secret: str | None = field(default=None, repr=False)  # verifies, and never signs
    jwks_url: str | None = field(default=None, repr=False)
    auth_issuer: str | None = None
    auth_audience: str | None = None
    cluster_secret: str | None = field(default=None, repr=False)
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    tls_proxy: bool = False
    peer_ca_file: Path | None = None
    peer_name: str | None = None
    public_top: int = limits.PUBLIC_TOP
    rate_limit: int = limits.RATE
    player_rate_limit: int = limits.PLAYER_RATE
    public_rate_limit: int = limits.PUBLIC_RATE

    def __post_init__(self) -> None:
        secrets = {"auth": self.auth_secret, "second auth": self.auth_second_secret, "cluster": self.cluster_secret}
        for name, secret in secrets.items():
            # An empty one too: a file or a variable that was left blank must not turn auth off.
            if secret is not None and len(secret.encode()) < SECRET_BYTES_MIN:
                raise Misconfigured(
                    f"the {name} secret is shorter than {SECRET_BYTES_MIN} bytes: make one with `openssl rand -hex 32`"
                )
        if self.auth_second_secret and not self.auth_secret:
            raise Misconfigured("a second auth secret needs a first: set RANKBAND_AUTH_SECRET or --auth-secret-file")
        if self.jwks_url is not None:
            _check_jwks(self.jwks_url, self.auth_issuer)
        if (self.auth_issuer or self.auth_audience) and not self.checks_tokens:
            raise Misconfigured(f"--auth-issuer and --auth-audience need a key: set {_TOKENS}")
        if self.tls_cert_file or self.tls_key_file:
            _check_certificate(self.tls_cert_file, self.tls_key_file)

    @property
    def checks_tokens(self) -> bool:
        return bool(self.auth_secret or self.jwks_url)

    @property
    def api_port_settings(self) -> PortSettings:
        return PortSettings(
            "" if self.checks_tokens else _TOKENS, self.tls_cert_file, self.tls_key_file, self.tls_proxy
        )

    def port_settings_of(self, role: str) -> PortSettings:
        """The gRPC port of one process of a cluster."""
        if self.checks_tokens and not self.cluster_secret:
            raise Misconfigured(f"with auth on, calls between roles need a secret too: set {_CLUSTER_SECRET}")
        if role not in ("node", "coordinator"):
            return self.api_port_settings
        if self.tls_cert_file and not self.peer_ca_file:
            raise Misconfigured(f"a {role} with TLS calls its peers with TLS: give their authority as --peer-ca-file")
        if role == "coordinator":
            return self.api_port_settings
        return self.api_port_settings._replace(lacks="" if self.cluster_secret else _CLUSTER_SECRET)


NO_SECURITY = Security()


def _check_jwks(url: str, issuer: str | None) -> None:
    parts = urlsplit(url)
    if "@" in parts.netloc or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.netloc))):
        raise Misconfigured("--jwks-url must start with https://, and hold no password")
    if not issuer:
        raise Misconfigured("--jwks-url needs --auth-issuer: the `iss` of its tokens")


def _check_certificate(cert_file: Path | None, key_file: Path | None) -> None:
    """A bad pair is reported before anything starts."""
    if not (cert_file and key_file):
        raise Misconfigured("give both --tls-cert-file and --tls-key-file, or neither")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert_file, key_file, password="")  # never a prompt
    except OSError as error:
        raise Misconfigured(
            f"--tls-cert-file and --tls-key-file are not a certificate and its unencrypted key in PEM: {error.strerror}"
        ) from None
