"""Every kind of call, on Rankband as deployed beside bare Redis, the plain service and any peers."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.bare import BareRedis, bare_redis
from benchmarks.ceiling import ceilings
from benchmarks.crowd import BOARD, Crowd
from benchmarks.deployed import NO_ACCESS, Access, Service
from benchmarks.figures import Figure, Options, interleaved, listed
from benchmarks.systems import Nakama, Podium, System
from benchmarks.usage import bytes_a_player, cpu_by_part_s
from benchmarks.work import Work, check_board
from rankband import Client
from rankband.v1 import coordinator_pb2 as cluster
from tests.harness.up import RANKBAND, Up, clean_environment, wait_for

_OURS, _BARE, _PLAIN, _PODIUM, _NAKAMA = "Rankband", "bare Redis", "the plain service", "Podium", "Nakama"
_PEERS = "each peer"


class Row(NamedTuple):
    name: str
    measure: Callable[[System], float]
    floors: dict[str, float]  # by baseline
    batch: bool = False


class _Profiled:
    """A measure of Rankband that also notes where the CPU went."""

    def __init__(self, measure: Callable[[], float], up: Up, work: Work) -> None:
        self._measure, self._up, self._work = measure, up, work
        self._parts_s: Counter[str] = Counter()
        self._calls = 0

    def __call__(self) -> float:
        before_s, sent = cpu_by_part_s(self._up), self._work.sent
        value = self._measure()
        self._parts_s += cpu_by_part_s(self._up) - before_s
        self._calls += self._work.sent - sent
        return value

    def figure(self, name: str) -> Figure:
        parts_us = {part: 1e6 * spent_s / self._calls for part, spent_s in self._parts_s.items()}
        return Figure(f"{name}: CPU", sum(parts_us.values()), "µs/call", note=listed(parts_us))


def rows(work: Work) -> list[Row]:
    return [
        Row("Batches of 1,000 updates", lambda s: work.updates(s, 1000, False, 8), {_BARE: 0.8}, True),
        Row("Batches of 1,000 updates, with ranks", lambda s: work.updates(s, 1000, True, 8), {_PEERS: 2.5}, True),
        Row("Matches of 20 updates, with ranks", lambda s: work.updates(s, 20, True, 64), {_PEERS: 2}, True),
        Row("One update with rank", lambda s: work.updates(s, 1, True, 128), {_PEERS: 1.2}),
        Row("One exact rank", lambda s: work.reads(s, s.ranks, 1, 128), {_PEERS: 1}),
        Row("100 exact ranks a call", lambda s: work.reads(s, s.ranks, 100, 16), {_PEERS: 1.3}),
        Row("Top 100 while scores change", lambda s: work.tops(s, 100, 128), {_PEERS: 3}),
        Row(
            "Around a player, five each side",
            lambda s: work.reads(s, lambda numbers: s.around(numbers[0], 5), 1, 128),
            {_PEERS: 1.3},
        ),
    ]


@contextmanager
def filled_rankband(crowd: Crowd, deployed: bool = True, *flags: str) -> Iterator[tuple[Service, Client, System]]:
    """`rankband up`, with the crowd spread over its shards."""
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder), deployed, *flags) as up, up.client() as client:
        client.create_board(BOARD, operator="add")
        system = System(_OURS, up.port, crowd, access=up.access)
        system.fill()
        rebalance(up.address, up.access)
        try:
            yield up, client, system
        finally:
            up.stop()


def rebalance(address: str, access: Access = NO_ACCESS) -> None:
    environment = clean_environment(
        RANKBAND_ADDRESS=address, RANKBAND_TOKEN=access.admin, RANKBAND_CA_FILE=access.authority
    )
    subprocess.run([*RANKBAND, "coordinator", "rebalance"], env=environment, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def _plain_service(crowd: Crowd, bare: BareRedis) -> Iterator[System]:
    with subprocess.Popen([sys.executable, "-m", "benchmarks.plain", bare.socket], stdout=subprocess.PIPE) as process:
        try:
            yield System(_PLAIN, int(process.stdout.readline()), crowd)
        finally:
            process.kill()


def _peers(options: Options, crowd: Crowd) -> Iterator[System]:
    ports = ((Podium, options.podium_port, ""), (Nakama, options.nakama_port, options.nakama_key))
    for peer in [kind(kind.__name__, port, crowd, access=Access(admin=key)) for kind, port, key in ports if port]:
        peer.count(crowd.arrivals()) if options.peers_filled else peer.fill()
        yield peer


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(options.players)
    work = Work(crowd, options.seconds)
    with bare_redis(crowd) as bare, filled_rankband(crowd) as (up, client, ours), _plain_service(crowd, bare) as plain:
        yield from _memory(up, bare, crowd.size)
        systems = [ours, plain, *_peers(options, crowd)]

        for row in rows(work):
            if options.wants(row.name):
                measures = {s.name: partial(row.measure, s) for s in systems if s.batches or not row.batch}
                measures[_OURS] = profile = _Profiled(measures[_OURS], up, work)
                rates = interleaved(options.rounds, measures | ({_BARE: bare.update} if _BARE in row.floors else {}))
                rate = rates.pop(_OURS)
                for name, baseline in rates.items():
                    floor = row.floors.get(_PEERS if name in (_PODIUM, _NAKAMA) else name)
                    yield Figure(row.name, rate, "/s", name, baseline, at_least=floor)
                yield profile.figure(row.name)

        if options.wants(name := "One update on an idle server"):
            measures = {s.name: partial(work.idle_update_ms, s) for s in systems}
            measures[_OURS] = profile = _Profiled(measures[_OURS], up, work)
            times = interleaved(options.rounds, measures)
            time_ms = times.pop(_OURS)
            for peer, baseline in times.items():
                yield Figure(name, time_ms, "ms", peer, baseline, at_most=1.5 if peer == _NAKAMA else None)
            yield profile.figure(name)

        yield from _against_ourselves(options, work, ours)
        if options.wants(name := "Cold start after kill -9"):
            yield Figure(name, crowd.size / _restart_s(up), "/s", "a bare bulk ZADD", bare.load(), at_least=0.5)
        yield from ceilings(options, work, ours)
        if options.wants(name := "Batches of 1,000 updates, with a live top of a tenth"):
            _keep_top(client, crowd.size // 10)
            rates = interleaved(
                options.rounds, {_OURS: partial(work.updates, ours, 1000, False, 8), _BARE: bare.update}
            )
            yield Figure(name, rates[_OURS], "/s", _BARE, rates[_BARE], at_least=1.5)
        check_board(client, BOARD, ours.scores)


def _keep_top(client: Client, live_top: int) -> None:
    client.update_board(BOARD, live_top=live_top)
    request = cluster.ListBandsRequest(ladder={"board": BOARD})
    wait_for(lambda: client.call(request, cluster.ListBandsResponse).tail.count, timeout_s=600)


def _memory(up: Up, bare: BareRedis, players: int) -> Iterator[Figure]:
    (memory, note), usual = bytes_a_player(up, players), bare.resident_bytes() / players
    yield Figure("Memory for a player", memory, "B", _BARE, usual, at_most=2.5, note=note)
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as empty:
        fixed, note = bytes_a_player(empty, players)
        empty.stop()
    name, usual = "The same, less an empty service", usual - bare.empty_bytes / players
    yield Figure(name, memory - fixed, "B", _BARE, usual, at_most=2.5, note=f"when empty: {note}")


def _restart_s(up: Up) -> float:
    """From launching the process until every band is loaded."""
    up.kill()
    began = time.monotonic()
    up.start()
    return time.monotonic() - began


def _against_ourselves(options: Options, work: Work, ours: System) -> Iterator[Figure]:
    pairs = [
        (
            "Approximate ranks for scores, 1,000 a call",
            partial(work.reads, ours, ours.estimates, 1000, 8, times=5),
            "exact ranks",
            partial(work.reads, ours, ours.ranks, 1000, 8),
            5,
        ),
        (
            "One hot player taking every update",
            partial(work.updates, ours, 1000, False, 8, hot=True),
            "uniform updates",
            partial(work.updates, ours, 1000, False, 8),
            1,
        ),
    ]
    for name, measure, baseline, measure_baseline, floor in pairs:
        if options.wants(name):
            rates = interleaved(options.rounds, {name: measure, baseline: measure_baseline})
            yield Figure(name, rates[name], "/s", baseline, rates[baseline], at_least=floor)
    if options.wants(name := "At 5,000 updates and 1,000 reads a second"):
        paced = work.paced(ours, 5000, 1000)
        for label in ("write", "read"):
            yield Figure(f"{name}: {label} p50", paced.p50_ms[label], "ms")
            yield Figure(f"{name}: {label} p99", paced.p99_ms[label], "ms")
