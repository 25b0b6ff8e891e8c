"""Calls to an etcd cluster over its generated stubs: one channel an endpoint, failover, TLS and a token kept fresh.

An endpoint may be a load balancer, such as a Kubernetes Service. Its connection stays with one member, even a frozen
one, so a channel that goes silent is replaced by a new one.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import grpc
import msgspec
from aetcd import rpc

from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.hedging import hedged
from rankband_core.tls import client_context

ATTEMPT_TIMEOUT_S = 2.0
# An urgent call is sent on up to so many new channels, this far apart: all within the default lease.
HEDGES = 6
HEDGE_AFTER_S = 0.5
# Longer than any call. Closing a channel would raise `CancelledError` in the callers that still wait on it.
_CLOSE_GRACE_S = 10.0
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # etcd hangs up on a client that pings more often than every 5 s.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.max_receive_message_length", 256 << 20),
]
_SILENCE = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED}

T = TypeVar("T")


class EtcdSettings(msgspec.Struct, frozen=True):
    endpoints: tuple[str, ...]  # host:port, http://host:port or https://host:port
    prefix: str = "/rankband/"
    user: str | None = None
    password: str | None = None
    ca_file: Path | None = None  # any of these files turns TLS on, as https:// does
    cert_file: Path | None = None
    key_file: Path | None = None

    def __repr__(self) -> str:
        return f"EtcdSettings({self.endpoints}, {self.prefix!r})"


class Rejected(Unreachable):
    """etcd answered that it will not do this."""

    def __init__(self, error: grpc.aio.AioRpcError) -> None:
        super().__init__(f"etcd refused: {error.details()}")
        self.code = error.code()


class Member:
    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None) -> None:
        self.address = address
        self.channel = (
            grpc.aio.secure_channel(address, credentials, _OPTIONS)
            if credentials
            else grpc.aio.insecure_channel(address, _OPTIONS)
        )
        self.auth = rpc.AuthStub(self.channel)
        self.kv = rpc.KVStub(self.channel)
        self.lease = rpc.LeaseStub(self.channel)
        self.watch = rpc.WatchStub(self.channel)
        self.opened_s = time.monotonic()
        self.retired: asyncio.Future[None] = asyncio.get_running_loop().create_future()


# Starts a call on a member, with the given keyword arguments for gRPC.
Request = Callable[[Member, dict[str, Any]], Awaitable[T]]


class EtcdClient:
    def __init__(self, settings: EtcdSettings, probe_key: bytes) -> None:
        if not settings.endpoints or any("@" in endpoint for endpoint in settings.endpoints):
            raise Misconfigured("give etcd's endpoints as host:port, and any user and password as their own settings")
        if bool(settings.user) != bool(settings.password):
            raise Misconfigured("give both a user and a password for etcd, or neither")
        self._credentials = _credentials(settings)
        self._settings = settings
        self._probe = rpc.RangeRequest(key=probe_key)
        self._members = [Member(_address(endpoint), self._credentials) for endpoint in settings.endpoints]
        self._current = 0
        self._closing: dict[Member, asyncio.Task[None]] = {}
        self._token = ""
        self._signing_in = asyncio.Lock()
        self._closed = False

    async def call(self, request: Request[T], repeatable: bool = True, timeout_s: float = ATTEMPT_TIMEOUT_S) -> T:
        """Tries each member in turn. A request that is not repeatable is never sent again once it may have arrived."""
        problems = []
        for place in self._places(len(self._members)):
            member, sent = self._members[place], False
            try:
                if not repeatable and member.channel.get_state() != grpc.ChannelConnectivity.READY:
                    await self.call_member(member, self.probe)
                sent = True
                return await self.call_member(member, request, timeout_s)
            except Rejected:
                raise
            except Unreachable as error:
                problems.append(str(error))
                if sent and not repeatable:
                    break
        raise Unreachable(f"no answer from etcd ({'; '.join(problems)})")

    async def call_urgently(self, request: Request[T]) -> T:
        """For a repeatable request that cannot wait for a timeout. A new channel that answers first is kept."""
        usual = self._members[self._current]

        async def attempt(place: int | None) -> T:
            if place is None:
                return await self.call_member(usual, request)
            member = Member(self._members[place].address, self._credentials)
            try:
                result = await self.call_member(member, request)
            except BaseException:
                await member.channel.close()
                raise
            self._replace(place, member)
            self._avoid(usual)  # which moves a watch too
            self._current = place
            return result

        return await hedged(attempt, [None, *self._places(1 + max(HEDGES, len(self._members)))[1:]], HEDGE_AFTER_S)

    async def call_member(self, member: Member, request: Request[T], timeout_s: float = ATTEMPT_TIMEOUT_S) -> T:
        try:
            token = self._token or await self._sign_in(member, stale="")
            try:
                return await self._send(member, request, timeout_s)
            except grpc.aio.AioRpcError as error:
                if not (token and _token_is_stale(error)):
                    raise
            await self._sign_in(member, stale=token)
            return await self._send(member, request, timeout_s)
        except grpc.aio.AioRpcError as error:
            if error.code() not in _SILENCE and error.code() != grpc.StatusCode.UNKNOWN:
                raise Rejected(error) from None
            self._avoid(member)
            raise Unreachable(f"{member.address}: {error.details()}") from None

    async def probe(self, member: Member, options: dict[str, Any]) -> Member:
        """A request that succeeds only on a member that is part of a quorum."""
        await member.kv.Range(self._probe, **options)
        return member

    def metadata(self) -> list[tuple[str, str]]:
        # Without `hasleader`, a member that is cut off from the others leaves a watch silent.
        return [("hasleader", "true")] + [("token", self._token)] * bool(self._token)

    async def close(self) -> None:
        self._closed = True
        for closing in self._closing.values():
            closing.cancel()
        for member in [*self._members, *self._closing]:
            await member.channel.close()

    async def _send(self, member: Member, request: Request[T], timeout_s: float) -> T:
        self._require_open(member)
        return await request(member, {"metadata": self.metadata(), "timeout": timeout_s})

    def _require_open(self, member: Member) -> None:
        if self._closed or member.retired.done():
            raise Unreachable(f"{member.address}: the channel was closed")

    def _places(self, count: int) -> list[int]:
        """Indexes of endpoints, round and round from the current one."""
        return [(self._current + turn) % len(self._members) for turn in range(count)]

    def _avoid(self, member: Member) -> None:
        if member in self._members and not self._closed:
            place = self._members.index(member)
            # Calls that fail at once must not open a channel each.
            if time.monotonic() - member.opened_s > HEDGE_AFTER_S:
                self._replace(place, Member(member.address, self._credentials))
            if place == self._current:
                self._current = (place + 1) % len(self._members)

    def _replace(self, place: int, member: Member) -> None:
        old, self._members[place] = self._members[place], member

        async def close() -> None:
            await asyncio.sleep(_CLOSE_GRACE_S)
            await old.channel.close()
            del self._closing[old]

        old.retired.set_result(None)
        self._closing[old] = asyncio.create_task(close())

    async def _sign_in(self, member: Member, stale: str) -> str:
        if not self._settings.user:
            return ""
        async with self._signing_in:
            if self._token == stale:
                self._require_open(member)
                # A Kubernetes secret that was made from a file ends in that file's newline.
                user = self._settings.user.rstrip("\r\n")
                request = rpc.AuthenticateRequest(name=user, password=self._settings.password)
                self._token = (await member.auth.Authenticate(request, timeout=ATTEMPT_TIMEOUT_S)).token
            return self._token


def _token_is_stale(error: grpc.aio.AioRpcError) -> bool:
    details = error.details() or ""
    return error.code() == grpc.StatusCode.UNAUTHENTICATED or "auth token" in details or "store is old" in details


def _address(endpoint: str) -> str:
    address = endpoint.strip().removeprefix("http://").removeprefix("https://").rstrip("/")
    return address if address.rpartition(":")[2].isdigit() else f"{address}:2379"


def _credentials(settings: EtcdSettings) -> grpc.ChannelCredentials | None:
    files = (settings.ca_file, settings.key_file, settings.cert_file)
    if not any(files) and not any(endpoint.strip().startswith("https://") for endpoint in settings.endpoints):
        return None
    # gRPC would report a bad file only as a failure to connect.
    client_context("etcd", settings.ca_file, settings.cert_file, settings.key_file)
    ca, key, cert = (Path(file).read_bytes() if file else None for file in files)
    return grpc.ssl_channel_credentials(ca, key, cert)
