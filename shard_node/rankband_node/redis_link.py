"""An incarnation's one connection to its Redis. It is never reopened, so commands run once and in order.

redis-py's clients reconnect and re-send unasked, and read each reply in Python. This keeps only hiredis, which
parses in C.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar, cast
from urllib.parse import parse_qsl, unquote, urlsplit

import hiredis
from msgspec import Struct

from rankband_core.errors import Denied, Misconfigured, Unreachable, cause_of
from rankband_core.shardmap.lease import IncarnationEnded

T = TypeVar("T")
_CONNECT_TIMEOUT_S = 3
_SILENT_SECONDS_MAX = 5
_JOINED_MIN = 8
_NOT_YET = ("LOADING", "BUSY", "ERR max number of clients")


class WithAll(Struct, gc=False):
    """One command: the words, and then each key after the words in `each`."""

    words: tuple[bytes, ...]
    each: tuple[bytes, ...]
    keys: Sequence[bytes]


class ForEach(Struct, gc=False):
    """A command for each key: the words, and then the key with a prefix."""

    words: tuple[bytes, ...]
    prefix: bytes
    keys: Sequence[bytes]


Command = tuple[bytes | int, ...] | WithAll | ForEach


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
        self._unsent: list[bytes] = []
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
            replies = sum([len(command.keys) if type(command) is ForEach else 1 for command in commands])
            self._waiters.append(_Waiter(replies, read, future))
            if not self._unsent:
                self._loop.call_soon(self._flush)
            self._unsent += map(_pack, commands)
        return future

    def _flush(self) -> None:
        """One write for a whole turn of the loop, since each wakes Redis, which may take this core."""
        data, self._unsent = b"".join(self._unsent), []
        if not self._broken.done():
            self._transport.write(data)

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
    """Joining many keys takes a small part of the time that hiredis does over each."""
    if isinstance(command, tuple):
        return cast(bytes, hiredis.pack_command(command))  # type: ignore[arg-type]
    if isinstance(command, ForEach):
        return _keys(b"*%d\r\n" % (len(command.words) + 1) + _words(command.words), command.prefix, command.keys)
    if len(command.keys) < _JOINED_MIN:
        words = command.words
        for key in command.keys:
            words += (*command.each, key)
        return cast(bytes, hiredis.pack_command(words))  # type: ignore[arg-type]
    count = len(command.words) + (len(command.each) + 1) * len(command.keys)
    return b"*%d\r\n" % count + _words(command.words) + _keys(_words(command.each), b"", command.keys)


def _words(words: Sequence[bytes]) -> bytes:
    return b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])


def _keys(before: bytes, prefix: bytes, keys: Sequence[bytes]) -> bytes:
    """At least one, each after `before`."""
    heads = {size: b"\r\n%b$%d\r\n%b" % (before, len(prefix) + size, prefix) for size in set(map(len, keys))}
    if len(heads) == 1:
        return b"".join([(head := heads.popitem()[1])[2:], head.join(keys), b"\r\n"])
    pieces = [*keys, *keys, b"\r\n"]
    pieces[:-1:2], pieces[1::2] = map(heads.__getitem__, map(len, keys)), keys
    return b"".join(pieces)[2:]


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
    for reply in await link.send([*commands, (b"PING",)], list):
        if isinstance(reply, hiredis.ReplyError):
            kind = Unreachable if str(reply).startswith(_NOT_YET) else Misconfigured
            # A Redis with no AUTH command repeats its arguments.
            raise kind(f"Redis refused this node: {str(reply).partition(', with args')[0]}")
