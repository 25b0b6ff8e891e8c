"""The two clients. A call is written once, as a coroutine; the blocking client gets it by one line here."""

import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import grpc

from rankband.audit import AuditCalls
from rankband.contests import ContestCalls
from rankband.entries import EntryCalls
from rankband.events import EventCalls
from rankband.labels import LabelCalls
from rankband.messages import listed
from rankband.moderation import ModerationCalls
from rankband.reads import ReadCalls
from rankband.security import File, Token, check_plaintext, chosen_credentials, chosen_token
from rankband.transport import AsyncTransport, BlockingTransport, Transport, finish
from rankband.watching import WatchCalls
from rankband.writes import WriteCalls

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_ADDRESS = "127.0.0.1:7420"
# Long enough for a dead node's lease to end and its players to be loaded elsewhere.
DEFAULT_TIMEOUT_S = 30.0


class AsyncClient(
    AuditCalls, EventCalls, ContestCalls, ReadCalls, WatchCalls, LabelCalls, ModerationCalls, EntryCalls, WriteCalls
):
    """Rankband for asyncio. Share one between the tasks of a loop.

    `address` is "host:port", or several in a list or between commas; the default is RANKBAND_ADDRESS, then
    127.0.0.1:7420. `timeout_s` covers a call with all of its retries. Without `wait_for_service`, calls fail at once
    until some router has been reached.

    `token` is text, or a function that gives the current one; the default is RANKBAND_TOKEN. `tls`, `ca_file` or
    `credentials` turn on TLS. Without it, a token leaves this machine only with `allow_plaintext`.
    """

    _transport_type: type[Transport] = AsyncTransport

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: Token | None = None,
        tls: bool | None = None,
        ca_file: File | None = None,
        allow_plaintext: bool | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        wait_for_service: bool = True,
    ) -> None:
        if address is None:
            address = os.environ.get("RANKBAND_ADDRESS") or DEFAULT_ADDRESS
        addresses, token = _addresses(address), chosen_token(token)
        credentials = credentials or chosen_credentials(tls, ca_file)
        if token and not credentials:
            check_plaintext(addresses, allow_plaintext)
        super().__init__(self._transport_type(token, credentials), addresses, timeout_s, wait_for_service)

    async def close(self) -> None:
        """Close the connections. Calls in flight are cancelled."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _addresses(given: str | Sequence[str]) -> list[str]:
    addresses = [part.strip() for text in listed(given) for part in text.split(",") if part.strip()]
    for address in addresses or [""]:
        host, _, port = address.rpartition(":")
        # gRPC would take a missing port for 443, and a URL for a host name.
        if not address.startswith(("unix:", "dns:")) and not (host and "/" not in host and _is_port(port)):
            raise ValueError(f"the address {address!r} is not host:port, such as {DEFAULT_ADDRESS}")
    return list(dict.fromkeys(addresses))


def _is_port(text: str) -> bool:
    return text.isdecimal() and 0 < int(text) < 65536


class _NeverSuspending(AsyncClient):
    _transport_type = BlockingTransport


def _blocking(
    call: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(call(self._calls, *args, **kwargs))

    return method


def _iterating(
    call: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = call(self._calls, *args, **kwargs)
        try:
            while True:
                yield finish(items.asend(None))
        except StopAsyncIteration:
            return
        finally:
            finish(items.aclose())

    return method


class Client:
    """Rankband for blocking code, with the arguments and calls of AsyncClient. Share one between threads."""

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: Token | None = None,
        tls: bool | None = None,
        ca_file: File | None = None,
        allow_plaintext: bool | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        wait_for_service: bool = True,
    ) -> None:
        self._calls = _NeverSuspending(
            address,
            token=token,
            tls=tls,
            ca_file=ca_file,
            allow_plaintext=allow_plaintext,
            credentials=credentials,
            timeout_s=timeout_s,
            wait_for_service=wait_for_service,
        )

    close = _blocking(AsyncClient.close)

    call = _blocking(AsyncClient.call)
    stream = _iterating(AsyncClient.stream)

    create_board = _blocking(AsyncClient.create_board)
    get_board = _blocking(AsyncClient.get_board)
    list_boards = _blocking(AsyncClient.list_boards)
    update_board = _blocking(AsyncClient.update_board)
    clone_board = _blocking(AsyncClient.clone_board)
    delete_board = _blocking(AsyncClient.delete_board)

    periods = _blocking(AsyncClient.periods)
    segments = _blocking(AsyncClient.segments)
    close_season = _blocking(AsyncClient.close_season)
    standings = _iterating(AsyncClient.standings)

    submit = _blocking(AsyncClient.submit)
    submit_many = _blocking(AsyncClient.submit_many)
    delete_score = _blocking(AsyncClient.delete_score)

    rank = _blocking(AsyncClient.rank)
    ranks = _blocking(AsyncClient.ranks)
    ranks_across = _blocking(AsyncClient.ranks_across)
    rank_for_score = _blocking(AsyncClient.rank_for_score)
    top = _blocking(AsyncClient.top)
    pages = _iterating(AsyncClient.pages)
    entries = _iterating(AsyncClient.entries)
    around = _blocking(AsyncClient.around)
    friends = _blocking(AsyncClient.friends)
    player_entries = _blocking(AsyncClient.player_entries)
    watch_top = _iterating(AsyncClient.watch_top)
    watch_around = _iterating(AsyncClient.watch_around)

    league = _blocking(AsyncClient.league)
    watch_league = _iterating(AsyncClient.watch_league)
    join = _blocking(AsyncClient.join)
    tournament = _blocking(AsyncClient.tournament)
    grant_attempts = _blocking(AsyncClient.grant_attempts)
    tiers = _blocking(AsyncClient.tiers)

    events = _iterating(AsyncClient.events)
    watch_events = _iterating(AsyncClient.watch_events)

    held_scores = _iterating(AsyncClient.held_scores)
    approve = _blocking(AsyncClient.approve)
    reject = _blocking(AsyncClient.reject)
    hide = _blocking(AsyncClient.hide)
    unhide = _blocking(AsyncClient.unhide)
    hidden_players = _iterating(AsyncClient.hidden_players)

    set_name = _blocking(AsyncClient.set_name)
    set_names = _blocking(AsyncClient.set_names)
    names = _blocking(AsyncClient.names)
    update_metadata = _blocking(AsyncClient.update_metadata)

    history = _iterating(AsyncClient.history)
    actions = _iterating(AsyncClient.actions)
    correct = _blocking(AsyncClient.correct)
    void = _blocking(AsyncClient.void)
    disqualify = _blocking(AsyncClient.disqualify)
    merge = _blocking(AsyncClient.merge)
    erase = _blocking(AsyncClient.erase)
    holdings = _blocking(AsyncClient.holdings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
