"""How roles prove themselves to each other: a shared secret on each stream, and TLS to know who is given it."""

import hashlib
import hmac
from collections.abc import Sequence
from typing import Any

import grpc

from rankband.security import is_loopback
from rankband_core.errors import Failure, Reason, Refused
from rankband_core.server.auth.caller import LOCAL, Caller
from rankband_core.server.auth.settings import Security
from rankband_core.tls import client_context

PEER_SERVICE = "PeerService"


class PeerTrust:
    def __init__(self, security: Security) -> None:
        secret, ca_file = security.cluster_secret, security.peer_ca_file
        # Hashed only so that any secret fits in a header.
        self._proof = f"Peer {hashlib.sha256(secret.encode()).hexdigest()}" if secret else ""
        self.metadata = (("authorization", self._proof),) if secret else None
        self._loopback_only = bool(secret) and not (ca_file or security.tls_proxy)
        self._credentials = None
        if ca_file:
            client_context("other roles", ca_file, None, None)  # gRPC would report a bad file as a failure to connect
            self._credentials = grpc.ssl_channel_credentials(ca_file.read_bytes())
        self._options = [("grpc.ssl_target_name_override", security.peer_name)] if security.peer_name else []

    def check_address(self, address: str) -> None:
        if self._loopback_only and not is_loopback(address):
            raise Refused(f"the cluster's secret will not go to {address} in plain text: give --peer-ca-file")

    def channel(self, address: str, options: Sequence[tuple[str, Any]]) -> grpc.aio.Channel:
        if self._credentials:
            return grpc.aio.secure_channel(address, self._credentials, [*options, *self._options])
        return grpc.aio.insecure_channel(address, options)

    async def identify(self, authorization: str) -> Caller:
        if not (self._proof and hmac.compare_digest(authorization.encode(), self._proof.encode())):
            raise Failure(Reason.UNAUTHENTICATED, "only the roles of this cluster may call this")
        return LOCAL


def distrust(error: Exception) -> str | None:
    """What to tell the operator, if a stream failed for a wrong setting that no retry will mend."""
    if not isinstance(error, grpc.aio.AioRpcError):
        return None
    if error.code() is grpc.StatusCode.UNAUTHENTICATED:
        return "it has another cluster secret"
    if any(words in (error.details() or "") for words in ("SSL_ERROR_SSL", "peer certificate", "Verification")):
        return "TLS failed, so check its certificate against --peer-ca-file and --peer-name"
    return None
