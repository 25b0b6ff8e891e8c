"""An incarnation's one connection to its Redis. It is never reopened, so commands run once and in order.

redis-py's clients reconnect and re-send unasked, and read each reply in Python. This keeps only hiredis, which
parses in C.
"""

import asyncio
import re
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeVar, cast
from urllib.parse import parse_qsl, unquote, urlsplit

import hiredis
from msgspec import Struct

from rankband_core.errors import Denied, Misconfigured, Unreachable, cause_of
from rankband_core.shardmap.lease import IncarnationEnded

T = TypeVar("T")
_CONNECT_TIMEOUT_S = 3
_SILENT_SECONDS_MAX = 5
_VERSION_MIN = (7, 0)
_NOT_YET = ("LOADING", "BUSY", "ERR max number of clients")


class ForEach(Struct, gc=False):
    """A command for each name: the verb, the name and, if keys are given, the words around the key beside that name."""

    verb: bytes
    names: Sequence[bytes]  # all of one length
    keys: Sequence[bytes] = ()
    before: tuple[bytes, ...] = ()
    prefix: bytes = b""  # of the key
    after: tuple[bytes, ...] = ()
    counts: Sequence[int] = ()  # if given, each name takes so many keys, with the words of `before` for each


Command = tuple[bytes | int, ...] | ForEach


class Link(Protocol):
    def send(self, commands: Sequence[Command], read: Callable[[list[Any]], T]) -> asyncio.Future[T]:
        """Queues commands at once. `read` gets their replies, in the order of sending, even if nobody waits.

        An error reply is a `hiredis.ReplyError` value. If `read` raises `IncarnationEnded`, the link breaks.
        """

    async def keep(self) -> None:
        """Raises `IncarnationEnded` when the link breaks or times out. Futures that are still waiting never finish."""

    def close(self) -> None: ...


class _Waiter(NamedTuple):
    replies: int
    read: Callable[[list[Any]], Any]
    future: asyncio.Future[Any]


class RedisLink(asyncio.Protocol):
    def __init__(self) -> None:
        self._reader = hiredis.Reader(notEnoughData=...)
        self._waiters: deque[_Waiter] = deque()
        self._replies: list[Any] = []
        self._silent_seconds = 0
        self._loop = asyncio.get_running_loop()
        self._broken: asyncio.Future[Exception] = self._loop.create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._break(IncarnationEnded("the connection to its Redis broke"))

    def data_received(self, data: bytes) -> None:
        self._silent_seconds = 0
        try:
            self._reader.feed(data)
            self._replies += iter(self._reader.gets, ...)
            while self._waiters and len(self._replies) >= self._waiters[0].replies:
                count, read, future = self._waiters.popleft()
                result = read(self._replies[:count])
                del self._replies[:count]
                if not future.cancelled():
                    future.set_result(result)
        except Exception as error:  # Raised again by `keep`.
            self._break(error)

    def send(self, commands: Sequence[Command], read: Callable[[list[Any]], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self._loop.create_future()
        if not self._broken.done():
            replies = sum([len(command.names) if type(command) is ForEach else 1 for command in commands])
            self._waiters.append(_Waiter(replies, read, future))
            self._transport.write(b"".join(map(_pack, commands)))
        return future

    async def keep(self) -> None:
        # Counts its own turns rather than time, so that a pause of this process is not blamed on Redis.
        while not (await asyncio.wait([self._broken], timeout=1))[0]:
            self._silent_seconds += 1
            if self._silent_seconds > _SILENT_SECONDS_MAX:
                self._break(IncarnationEnded("its Redis stopped answering"))
            elif not self._waiters:
                self.send([(b"PING",)], len)
        raise self._broken.result()

    def close(self) -> None:
        self._break(IncarnationEnded("it was stopped"))

    def _break(self, cause: Exception) -> None:
        if not self._broken.done():
            self._broken.set_result(cause)
            self._transport.abort()


def _pack(command: Command) -> bytes:
    """Joining many commands takes a small part of the time that hiredis does over each."""
    if isinstance(command, tuple):
        return cast(bytes, hiredis.pack_command(command))  # type: ignore[arg-type]
    names, keys, counts = command.names, command.keys, command.counts
    end, verb = b"\r\n" + _words(command.after), b"%b$%d\r\n" % (_words((command.verb,)), len(names[0]))
    if not keys:
        return (b"%b*2\r\n%b" % (end, verb)).join([b"", *names])[len(end) :] + end
    before, prefix = _words(command.before), command.prefix
    words, each = 2 + len(command.after), 1 + len(command.before)
    starts = {count: b"%b*%d\r\n%b" % (end, words + count * each, verb) for count in {1, *counts}}
    middles = {size: b"\r\n%b$%d\r\n%b" % (before, len(prefix) + size, prefix) for size in set(map(len, keys))}
    pieces = [b"" if len(names) < len(keys) else starts[1], b"", middles[len(keys[0])], b""] * len(keys)
    if len(names) < len(keys):
        at = 0
        for name, count in zip(names, counts, strict=True):
            pieces[at], pieces[at + 1], at = starts[count], name, at + 4 * count
    else:
        pieces[1::4] = names
    pieces[0], pieces[3::4] = pieces[0][len(end) :], keys
    if len(middles) > 1:
        pieces[2::4] = map(middles.__getitem__, map(len, keys))
    pieces.append(end)
    return b"".join(pieces)


@lru_cache(256)
def _words(words: tuple[bytes, ...]) -> bytes:
    return b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])


def checked(replies: list[Any]) -> list[Any]:
    """Returns the replies. Raises `IncarnationEnded` if any is an error."""
    if hiredis.ReplyError in map(type, replies):
        error = next(reply for reply in replies if isinstance(reply, hiredis.ReplyError))
        raise IncarnationEnded(f"its Redis failed: {error}")
    return replies


def facts_of(info: bytes) -> dict[str, str]:
    """Reads the reply to INFO."""
    return dict(line.split(":", 1) for line in info.decode(errors="replace").splitlines() if ":" in line)


class _Server(NamedTuple):
    socket: str
    host: str
    port: int
    user: str
    password: str
    database: int


def _server(url: str) -> _Server:
    """redis-py would read the URL, but takes 7 MB to import."""
    # The text of an error can hold a piece of the password.
    with suppress(ValueError):
        parts = urlsplit(url)
        query, socket = dict(parse_qsl(parts.query)), unquote(parts.path) if parts.scheme == "unix" else ""
        if socket or url.startswith(("redis://", "rediss://")):
            user = unquote(parts.username or "") or query.get("username", "")
            password = unquote(parts.password or "") or query.get("password", "")
            host, port = unquote(parts.hostname or "localhost"), parts.port or int(query.get("port", 6379))
            database = int(query.get("db") or (not socket and parts.path.strip("/")) or 0)
            return _Server(socket, host, port, user, password, database)
    raise Misconfigured("--redis: give redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH")


async def connect(url: str, password: str = "", tls: ssl.SSLContext | None = None) -> Link:
    """Takes redis://, rediss:// and unix:// URLs. `tls` is for rediss://, and defaults to the system's authorities."""
    server = _server(url)
    if tls and not url.startswith("rediss:"):
        raise Misconfigured("certificates for Redis were given, so --redis must start with rediss://")
    loop = asyncio.get_running_loop()
    name = server.socket or f"{server.host}:{server.port}"
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            if server.socket:
                _, link = await loop.create_unix_connection(RedisLink, server.socket)
            else:
                secure = (tls or True) if url.startswith("rediss:") else None
                _, link = await loop.create_connection(RedisLink, server.host, server.port, ssl=secure)
            try:
                await _greet(link, server.user, password or server.password, server.database)
            except BaseException:
                link.close()
                raise
    except ssl.SSLCertVerificationError as error:
        raise Denied(f"the Redis at {name} is not trusted: check --redis-ca-file ({error})") from None
    except OSError as error:  # Timeouts too, which have no text.
        raise Unreachable(f"no Redis answers at {name}: {cause_of(error)}") from None
    return link


async def _greet(link: Link, user: str, password: str, database: int) -> None:
    commands: list[Command] = [(b"AUTH", *([user.encode()] if user else []), password.encode())] if password else []
    if database:
        commands.append((b"SELECT", database))
    for reply in (replies := await link.send([*commands, (b"PING",), (b"INFO", b"server")], list)):
        if isinstance(reply, hiredis.ReplyError):
            kind = Unreachable if str(reply).startswith(_NOT_YET) else Misconfigured
            # A Redis with no AUTH command repeats its arguments.
            raise kind(f"Redis refused this node: {str(reply).partition(', with args')[0]}")
    version = facts_of(replies[-1]).get("redis_version", "unknown")
    if tuple(map(int, re.findall(r"\d+", version))) < _VERSION_MIN:
        raise Misconfigured(f"this node's Redis has version {version}: use Redis 7.0 or later, or Valkey")
