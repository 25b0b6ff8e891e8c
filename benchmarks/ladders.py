"""Events that feed several ladders, writes spread over many, long lists of friends, and the top over HTTP."""

import asyncio
import os
import re
import ssl
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

from redis import Redis

from benchmarks.bare import bare_redis
from benchmarks.calls import filled_rankband, rebalance
from benchmarks.crowd import BOARD, REGIONS, Crowd, Update, player
from benchmarks.deployed import Service
from benchmarks.figures import Figure, Options, interleaved
from benchmarks.replay import Request
from benchmarks.systems import System
from benchmarks.work import Work, check_board
from rankband import Client
from rankband.v1 import leaderboard_pb2 as api

# Six ladders of a million players would take longer to fill than to measure.
_PLAYERS_MAX = 200_000
_TRACKS = 5_000
_FRIENDS = 10_000
_HTTP_CONNECTIONS = 32
_TOURNAMENT, _SPREAD = "Batches of 1,000 tournament events", "Writes spread over 5,000 ladders"
_MIXED, _ROLES = "Batches on a board of mixed ids and three columns", "Batches with the roles as processes"
_FRIEND_RANKS, _GLOBAL_RANKS = "10,000 friends, with friend ranks", "10,000 friends, with global ranks too"
_HTTP = "Top 100 over HTTP"


class Segmented(System):
    """A board on which each player keeps to one segment."""

    def __init__(self, board: str, up: Service, crowd: Crowd, segments: int, metadata: Callable[[], str] = str) -> None:
        super().__init__(board, up.port, crowd, board, up.access)
        self._segments = segments
        self._metadata = metadata

    def submit(self, updates: Sequence[Update], with_rank: bool) -> Request:
        request = api.SubmitScoresRequest(with_rank=with_rank)
        for number, gain in updates:
            item = request.submissions.add(board=self.name, player=player(number), score=gain)
            item.event_id, item.metadata = os.urandom(16).hex(), self._metadata()
            item.segments.append(f"track:{number % self._segments}")
        return self._call(request, "write")

    def check_first_segment(self, client: Client) -> None:
        held = {entry.player: entry.score for entry in client.entries(self.name, segment="track:0")}
        if held != {player(number): self.scores[number] for number in range(0, len(self.scores), self._segments)}:
            raise AssertionError(f"the board {self.name} differs from the updates that were sent")


class Mixed(System):
    """Ids of 2 to 60 bytes, and two subscores."""

    def submit(self, updates: Sequence[Update], with_rank: bool) -> Request:
        request = api.SubmitScoresRequest(with_rank=with_rank)
        for number, gain in updates:
            name = (f"p{number}", player(number), f"steam:7656119{number:010}", f"{number}@{'x' * (number % 50)}")
            item = request.submissions.add(board=self.name, player=name[number % 4], score=gain, subscores=[1, gain])
            item.event_id = os.urandom(16).hex()
        return self._call(request, "write")


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(min(options.players, _PLAYERS_MAX))
    work = Work(crowd, options.seconds)
    with filled_rankband(crowd) as (up, client, one):
        if options.wants(_FRIEND_RANKS) or options.wants(_GLOBAL_RANKS):
            yield from _friends(options, crowd, client)
        if options.wants(_HTTP):
            rates = [asyncio.run(_http_tops(up, options.seconds / 2)) for _ in range(options.rounds)]
            yield Figure(_HTTP, statistics.median(rates), "/s")

        def rates_beside_one(many: System) -> tuple[float, float]:
            many.fill()
            rebalance(up.address, up.access)
            rates = interleaved(options.rounds, {s: partial(work.updates, s, 1000, False, 8) for s in (many, one)})
            return rates[many], rates[one]

        if options.wants(_TOURNAMENT):
            client.create_board("cup", operator="add", windows=["all", "weekly", "daily"], max_gain=10**9)
            (cup := Segmented("cup", up, crowd, REGIONS, lambda: '{"map":"dust","hero":17,"kills":9}')).fill()
            rebalance(up.address, up.access)
            with bare_redis(crowd) as bare:
                bare.tournament(3 * crowd.size)
                measures = {"cup": partial(work.updates, cup, 1000, False, 8), "bare": bare.tournament}
                rates = interleaved(options.rounds, measures)
            check_board(client, cup.name, cup.scores)
            cup.check_first_segment(client)
            client.delete_board(cup.name)
            yield Figure(_TOURNAMENT, rates["cup"], "/s", "bare Redis", rates["bare"], at_least=0.8)
        if options.wants(_MIXED):
            client.create_board("mixed", operator="add", order=["desc", "asc", "desc"], ties="shared")
            rate, baseline = rates_beside_one(mixed := Mixed("mixed", up.port, crowd, "mixed", up.access))
            if sorted(entry.score for entry in client.entries(mixed.name)) != sorted(mixed.scores):
                raise AssertionError("the board mixed differs from the updates that were sent")
            yield Figure(_MIXED, rate, "/s", "the usual board", baseline)
        if options.wants(_ROLES):
            with filled_rankband(crowd, True, "--cluster") as (_, _, apart):
                by_port = interleaved(
                    options.rounds, {s.port: partial(work.updates, s, 1000, False, 8) for s in (apart, one)}
                )
            yield Figure(_ROLES, by_port[apart.port], "/s", "one process", by_port[one.port])
        if options.wants(_SPREAD):
            client.create_board("tracks", operator="add", no_global=True)
            rate, baseline = rates_beside_one(tracks := Segmented("tracks", up, crowd, _TRACKS))
            tracks.check_first_segment(client)
            yield Figure(_SPREAD, rate, "/s", "writes to one", baseline, at_least=0.6)
        check_board(client, BOARD, one.scores)


def _friends(options: Options, crowd: Crowd, client: Client) -> Iterator[Figure]:
    """One read at a time, from a list of ids to a decoded reply, in each system's Python client."""
    ids = [player(number) for number in dict.fromkeys(crowd.anyone(2 * _FRIENDS))][:_FRIENDS]
    read = partial(client.friends, BOARD, ids[0], ids)
    with bare_redis(crowd) as bare, Redis(unix_socket_path=str(bare.socket)) as redis:
        if {e.player: e.score for e in read().entries} != dict(zip(ids, redis.zmscore(BOARD, ids), strict=True)):
            raise AssertionError("the friends' scores differ from Redis's")
        reads = {
            _FRIEND_RANKS: partial(read, friend_ranks_only=True),
            _GLOBAL_RANKS: partial(read, precision="exact"),
            "ZMSCORE": partial(redis.zmscore, BOARD, ids),
        }
        measures = {name: partial(_median_ms, one, options.seconds / 4) for name, one in reads.items()}
        times = interleaved(options.rounds, measures)
    yield Figure(_FRIEND_RANKS, times[_FRIEND_RANKS], "ms", "a bare ZMSCORE", times["ZMSCORE"], at_most=2)
    yield Figure(_GLOBAL_RANKS, times[_GLOBAL_RANKS], "ms", "a bare ZMSCORE", times["ZMSCORE"])


def _median_ms(read: Callable[[], object], seconds: float) -> float:
    times_s: list[float] = []
    while sum(times_s) < seconds:
        began = time.perf_counter()
        read()
        times_s.append(time.perf_counter() - began)
    return 1000 * statistics.median(times_s)


async def _http_tops(up: Service, seconds: float) -> float:
    """Replies a second while no score changes. An HTTP library would cost more than the server does."""
    address, began = urlsplit(up.url), time.monotonic()
    tls = ssl.create_default_context(cafile=up.access.authority)
    headers = f"Host: {address.netloc}\r\nAuthorization: Bearer {up.access.servers[0]}"
    request = f"GET /v1/boards/{BOARD}/top?n=100 HTTP/1.1\r\n{headers}\r\n\r\n".encode()

    async def ask() -> int:
        count, (reader, writer) = 0, await asyncio.open_connection(address.hostname, address.port, ssl=tls)
        with closing(writer):
            while time.monotonic() - began < seconds:
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                if not head.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"the top was refused: {head!r}")
                await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
                count += 1
        return count

    return sum(await asyncio.gather(*(ask() for _ in range(_HTTP_CONNECTIONS)))) / (time.monotonic() - began)
