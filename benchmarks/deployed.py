"""`rankband up` as any port off loopback must be: with TLS, and with a token for each of many game servers."""

import secrets
from pathlib import Path
from typing import NamedTuple

from rankband import Client
from rankband_core.server.auth.caller import Scope
from rankband_core.server.auth.settings import Security
from rankband_core.server.auth.tokens import create_token
from tests.harness.server_process import make_certificate
from tests.harness.up import Up

_GAME_SERVERS = 50
_DAY_S = 86_400


class Access(NamedTuple):
    """What a caller needs. The default is for a service with neither TLS nor tokens."""

    authority: str = ""
    admin: str = ""
    servers: tuple[str, ...] = ("",)


NO_ACCESS = Access()


class Service(Up):
    def __init__(self, folder: Path, deployed: bool = True, *more: str) -> None:
        self._security = Security(auth_secret=secrets.token_hex(32) if deployed else None)
        self.access, flags, variables = NO_ACCESS, (), {}
        if deployed:
            cert, key = make_certificate(folder)
            flags = ("--tls-cert-file", cert, "--tls-key-file", key)
            variables = {"RANKBAND_AUTH_SECRET": self._security.auth_secret}
            servers = tuple(self.token(Scope.SERVER, f"game-{number}") for number in range(_GAME_SERVERS))
            self.access = Access(str(cert), self.token(Scope.ADMIN, "operator"), servers)
        super().__init__(folder, *flags, *more, **variables)

    def token(self, scope: Scope, subject: str) -> str:
        """Each is new, since its lifetime is."""
        lifetime_s = _DAY_S + secrets.randbits(24)
        return create_token(self._security, scope, subject, lifetime_s) if self._security.auth_secret else ""

    def client(self) -> Client:
        return Client(self.address, token=self.access.admin, ca_file=self.access.authority)
