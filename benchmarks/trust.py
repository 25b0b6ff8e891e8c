"""What auth and TLS cost on single calls, beside the same service and gRPC server with neither."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.calls import rebalance
from benchmarks.crowd import BOARD, Crowd, player
from benchmarks.figures import Figure, Options, interleaved
from benchmarks.replay import Request, replay
from benchmarks.systems import System
from rankband import Client
from rankband_core.auth.caller import Scope
from rankband_core.auth.settings import Security
from rankband_core.auth.tokens import create_token
from tests.harness.server_process import make_certificate
from tests.harness.up import Up

_OFF, _ON, _TLS = "auth off", "auth on", "auth and TLS"
_CALLS_A_SECOND = 30_000
_IN_FLIGHT = 128
_DAY_S = 86_400
_FILL_BATCH = 1_000


class _Service:
    """`rankband up`, filled with the crowd."""

    def __init__(self, stack: ExitStack, crowd: Crowd, secret: str | None, tls: bool) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._security = Security(auth_secret=secret)
        self._authority, key = map(str, make_certificate(folder)) if tls else ("", "")
        flags = ("--tls-cert-file", self._authority, "--tls-key-file", key) if tls else ()
        # With auth on, grpcio is the default. The baseline uses it too, so that only auth differs.
        variables = {"RANKBAND_AUTH_SECRET": secret} if secret else {"RANKBAND_GRPC_SERVER": "grpcio"}
        up = stack.enter_context(Up(folder, *flags, **variables))
        admin = self.token(Scope.ADMIN, "operator")
        with Client(up.address, token=admin, ca_file=self._authority) as client:
            client.create_board(BOARD, operator="add")
        self.system = System("", up.port, crowd, token=self.token(Scope.SERVER, "game", BOARD))
        arrivals = crowd.arrivals()
        batches = (arrivals[at : at + _FILL_BATCH] for at in range(0, len(arrivals), _FILL_BATCH))
        replay(up.port, (self.system.submit(batch, False) for batch in batches), 4, 3600, authority=self._authority)
        rebalance(up.address, RANKBAND_TOKEN=admin, RANKBAND_CA_FILE=self._authority)

    def token(self, scope: Scope, subject: str, *boards: str) -> str:
        """Each is new, since its lifetime is."""
        lifetime_s = _DAY_S + int.from_bytes(os.urandom(3))
        return create_token(self._security, scope, subject, lifetime_s, boards) if self._security.auth_secret else ""

    def rate(self, ask: Callable[["_Service"], Request], seconds: float) -> float:
        requests = (ask(self) for _ in range(int(seconds * _CALLS_A_SECOND)))
        return replay(self.system.port, requests, _IN_FLIGHT, seconds, authority=self._authority).rate


def run(options: Options) -> Iterator[Figure]:
    crowd, secret = Crowd(options.players), secrets.token_hex(32)

    def first_call(service: _Service) -> Request:
        [number] = crowd.anyone(1)
        return service.system.ranks([number])._replace(token=service.token(Scope.PLAYER, player(number)))

    rows = [
        ("One update with rank", lambda service: service.system.submit(crowd.updates(1), True), 0.9),
        ("One exact rank", lambda service: service.system.ranks(crowd.anyone(1)), 0.9),
        ("One exact rank, a new token each", first_call, None),
    ]
    with ExitStack() as stack:
        forms = {_OFF: (None, False), _ON: (secret, False), _TLS: (secret, True)}
        services = {name: _Service(stack, crowd, *form) for name, form in forms.items()}
        for row, ask, floor in rows:
            if options.wants(row):
                measures = {name: partial(service.rate, ask, options.seconds) for name, service in services.items()}
                rates = interleaved(options.rounds, measures)
                yield Figure(f"{row}: {_ON}", rates[_ON], "/s", _OFF, rates[_OFF], at_least=floor)
                yield Figure(f"{row}: {_TLS}", rates[_TLS], "/s", _OFF, rates[_OFF])
