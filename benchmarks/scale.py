"""The large run: one season of `--players`, from its load to its close, beside a second service of at most a million.

Its own memory is about 12 bytes a player, so that a hundred million leave the machine to the service.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import psutil
from numpy.typing import NDArray

from benchmarks.bare import BareRedis, bare_redis
from benchmarks.calls import rebalance, rows
from benchmarks.ceiling import latencies, sustained
from benchmarks.crowd import BOARD, Crowd, player
from benchmarks.deployed import Service
from benchmarks.figures import Figure, Options, interleaved
from benchmarks.replay import Request, call, replay
from benchmarks.systems import System
from benchmarks.usage import bytes_a_player, cpu_s, process_ids
from benchmarks.work import Work
from rankband import Client, season
from rankband.v1 import coordinator_pb2 as cluster
from rankband.v1 import leaderboard_pb2 as api
from tests.harness.up import is_gone, wait_for

_USUAL_PLAYERS = 1_000_000
_SEASON = "first"
_LOADED_AT_ONCE = 500_000
_CHECKED = 20_000
_PLAYERS_FOR_ONE_LIVE = 100
_PROBE_EVERY_S, _PAUSE_MAX_MS = 0.005, 50
_SEARCH_S, _HELD_S = 8, 300
_BOUNDS_SHARE_MAX = 0.001
_TIMEOUT_S = 4 * 3600
_BULK = "a bare bulk ZADD"


class _Filled(NamedTuple):
    up: Service
    client: Client
    system: System
    crowd: Crowd
    load_s: float


def run(options: Options) -> Iterator[Figure]:
    many, few = Crowd(options.players), Crowd(min(options.players // 10, _USUAL_PLAYERS))
    with bare_redis(few) as bare, _filled(few) as small, _filled(many) as large:
        for figure in _measure(options, large, small, bare):
            yield replace(figure, work=f"{many.size:,} players: {figure.work}")


def _measure(options: Options, large: _Filled, small: _Filled, bare: BareRedis) -> Iterator[Figure]:
    up, client, size = large.up, large.client, large.crowd.size
    yield Figure("Load", size / large.load_s, "/s", _BULK, bare.load(), note=f"{large.load_s:,.0f} s")
    memory, note = bytes_a_player(up, size)
    usual = (bare.resident_bytes() - bare.empty_bytes) / small.crowd.size
    yield Figure("Memory for a player", memory, "B", "a bare sorted set", usual, at_most=1.3, note=note)
    yield from _rates("", options, large, small)
    _check_sample(large, size)

    if options.wants(name := "Cold start after kill -9"):
        up.kill()
        took_s = _time_s(partial(_start, up))
        python, *redis = process_ids(up)
        note = f"{took_s:,.1f} s, with {cpu_s(python):,.1f} s of CPU in Python and {cpu_s(*redis):,.1f} s in Redis"
        yield Figure(name, size / took_s, "/s", _BULK, bare.load(), at_least=1.5, note=note)
        _check_sample(large, size)

    if options.wants("Tiered"):
        live_top = size // _PLAYERS_FOR_ONE_LIVE
        yield Figure(f"Tiered: moving the cut to {live_top:,}", _time_s(partial(_keep_top, client, live_top)), "s")
        yield from _rates("Tiered: ", options, large, small)
        memory, note = bytes_a_player(up, size)
        yield Figure("Tiered: memory for a player", memory, "B", "a bare sorted set", usual, note=note)
        if options.wants(name := "Tiered: five minutes within the latencies"):
            yield from _five_minutes(name, large, bare)
        _check_sample(large, live_top // 2)
        _widest_bounds(large, live_top)
        quiet_s = _time_s(partial(_wait_for_tight_bounds, large, live_top))
        yield Figure("Tiered: from quiet until bounds are within 0.1%", quiet_s, "s")

    if options.wants(name := "Close the season, until it is final"):
        took_s = _time_s(partial(_close, client))
        yield Figure(name, size / took_s, "/s", _BULK, bare.load(), note=f"{took_s:,.1f} s")
        _check_sample(large, size)
    yield Figure("The store's files, for a player", sum(f.stat().st_size for f in up.data.glob("*.db*")) / size, "B")


@contextmanager
def _filled(crowd: Crowd) -> Iterator[_Filled]:
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as up, up.client() as client:
        client.create_board(BOARD, operator="add", seasons=[season(_SEASON, datetime(2020, 1, 1, tzinfo=UTC))])
        system, load_s = System(f"{crowd.size} players", up.port, crowd, access=up.access), 0.0
        system.scores = cast(Any, crowd.first_column.copy())  # A list would take ten times the memory.
        for start in range(0, crowd.size, _LOADED_AT_ONCE):
            firsts = range(start, min(start + _LOADED_AT_ONCE, crowd.size), 1000)
            requests = (_arrivals(crowd, first, up.access.servers[0]) for first in firsts)
            load_s += replay(up.port, requests, 4, _TIMEOUT_S, authority=up.access.authority).seconds
        rebalance(up.address, up.access)
        yield _Filled(up, client, system, crowd, load_s)
        up.stop()


def _arrivals(crowd: Crowd, first: int, token: str) -> Request:
    """They have no event ids, as in an import."""
    request = api.SubmitScoresRequest()
    for number, score in enumerate(crowd.first_column[first : first + 1000].tolist(), first):
        request.submissions.add(board=BOARD, player=player(number), score=score)
    return call(request, token, "write")


def _rates(prefix: str, options: Options, large: _Filled, small: _Filled) -> Iterator[Figure]:
    work, baseline = Work(large.crowd, options.seconds), f"with {small.crowd.size:,}"
    for of_many, of_few in zip(rows(work), rows(Work(small.crowd, options.seconds)), strict=True):
        if options.wants(name := prefix + of_many.name):
            measures = {"many": partial(of_many.measure, large.system), "few": partial(of_few.measure, small.system)}
            rates = interleaved(options.rounds, measures)
            yield Figure(name, rates["many"], "/s", baseline, rates["few"], at_least=0.6)
    if options.wants(name := prefix + "The longest pause of the loop"):
        probe, seconds = _Probe(large), options.rounds * options.seconds
        Work(large.crowd, seconds).updates(large.system, 200, False, 2, during=partial(probe.run, seconds))
        yield Figure(name, probe.slowest_ms, "ms", "the floor", _PAUSE_MAX_MS, at_most=1)


def _five_minutes(name: str, large: _Filled, bare: BareRedis) -> Iterator[Figure]:
    probe, works = _Probe(large), (Work(large.crowd, _SEARCH_S), Work(large.crowd, _HELD_S))
    rate, run = sustained(*works, large.system, partial(probe.run, _HELD_S))
    baseline = statistics.median(bare.update() for _ in range(3))
    yield Figure(name, rate, "/s", "bare Redis", baseline, at_least=0.6, note=latencies(run))
    if run:
        renewals = sum(later < earlier for earlier, later in pairwise(probe.ages_s))
        note = f"the oldest sorted copy was renewed {renewals} times, and reached {max(probe.ages_s):,.0f} s"
        name = "Tiered: the longest pause meanwhile"
        yield Figure(name, probe.slowest_ms, "ms", "the floor", _PAUSE_MAX_MS, at_most=1, note=note)


class _Probe:
    """Times calls that need nothing but the loop, and notes the age of the tail each second.

    Such a call waits for a few turns of the loop, so no pause is longer than the slowest and the time between two.
    """

    def __init__(self, filled: _Filled) -> None:
        self._client = filled.client
        self.slowest_ms = 0.0
        self.ages_s: list[float] = []

    def run(self, seconds: float) -> None:
        self.slowest_ms, self.ages_s, began_s = 0.0, [], time.monotonic()
        while (passed_s := time.monotonic() - began_s) < seconds:
            self.slowest_ms = max(self.slowest_ms, 1000 * _time_s(partial(self._client.get_board, BOARD)))
            if passed_s >= len(self.ages_s):
                self.ages_s.append(self._client.rank(BOARD, player(0), period=_SEASON).estimate.age_s)
            time.sleep(_PROBE_EVERY_S)


def _time_s(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def _start(up: Service) -> None:
    """Returns once every band is loaded. `start` would not wait for long enough."""
    up.launch()
    process = psutil.Process(up.pid)
    wait_for(lambda: "serving on" in up.output() or is_gone(process), _TIMEOUT_S)
    up.wait_ready()


def _keep_top(client: Client, live_top: int) -> None:
    client.update_board(BOARD, live_top=live_top)
    request = cluster.ListBandsRequest(ladder={"board": BOARD})
    wait_for(lambda: client.call(request, cluster.ListBandsResponse).tail.count, _TIMEOUT_S)


def _close(client: Client) -> None:
    client.close_season(BOARD, _SEASON, skip_grace=True)
    wait_for(lambda: any(period.revision for period in client.periods(BOARD)), _TIMEOUT_S)


def _check_sample(filled: _Filled, best: int) -> None:
    """Compares the exact ranks of some of the best players with NumPy's. The whole board would take too long."""
    scores = np.asarray(filled.system.scores)
    order = np.sort(scores)
    numbers = np.array(filled.crowd.anyone(_CHECKED * len(scores) // best))
    numbers = numbers[scores[numbers] >= order[-best]]
    entries = filled.client.ranks(BOARD, map(player, numbers.tolist()), precision="exact", period=_SEASON)
    better, no_worse = _ahead(order, scores[numbers])
    for number, found, ahead, last in zip(numbers.tolist(), entries, better, no_worse, strict=True):
        if (found.entry.score, found.total) != (scores[number], len(scores)) or not ahead < found.entry.rank <= last:
            raise AssertionError(f"{player(number)} differs from the updates that were sent")


def _wait_for_tight_bounds(filled: _Filled, live_top: int) -> None:
    while _widest_bounds(filled, live_top) > _BOUNDS_SHARE_MAX:
        time.sleep(10)


def _widest_bounds(filled: _Filled, live_top: int) -> float:
    """As a share of the rank. Raises unless they hold the true ranks, which ties leave within a range of their own."""
    scores, numbers = np.asarray(filled.system.scores), filled.crowd.anyone(_CHECKED)
    entries, widest = filled.client.ranks(BOARD, map(player, numbers), period=_SEASON), 0.0
    for number, found, ahead, last in zip(numbers, entries, *_ahead(np.sort(scores), scores[numbers]), strict=True):
        least, most = (found.entry.rank,) * 2 if found.exact else (found.estimate.rank_min, found.estimate.rank_max)
        if (
            found.entry.score != scores[number]
            or most <= ahead
            or least > last
            or (last <= live_top and not found.exact)
        ):
            raise AssertionError(f"{player(number)} differs from the updates that were sent")
        widest = max(widest, (most - least) / most)
    return widest


def _ahead(order: NDArray[Any], scores: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """How many of the sorted scores are better than each, and how many are no worse."""
    return (len(order) - order.searchsorted(scores, side) for side in ("right", "left"))
