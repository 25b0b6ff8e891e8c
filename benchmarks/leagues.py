"""A league with five times `--players` in groups of 30, beside a plain board: writes and a close."""

import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.calls import rebalance
from benchmarks.crowd import Crowd
from benchmarks.deployed import Service
from benchmarks.figures import Figure, Options
from benchmarks.systems import System
from benchmarks.usage import cpu_s, process_ids
from benchmarks.work import Work
from rankband import Client
from rankband.v1.types_pb2 import MOVE_UP

_TIMES = 5
_LEAGUES = ["bronze", "silver", "gold"]
_BATCH = 1_000


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(_TIMES * options.players)
    work, rounds = Work(crowd, options.seconds), range(options.rounds)
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as up, up.client() as client:
        client.create_board("league", operator="add", windows="season", leagues=_LEAGUES)
        client.create_board("plain", operator="add", windows="season")
        league, plain = systems = [System(name, up.port, crowd, name, up.access) for name in ("league", "plain")]

        def medians(task: Callable[[System], tuple[int, float]], turns: range) -> list[float]:
            """A task gives its items and seconds. This gives both boards' rates, then their CPU for an item."""
            found = defaultdict(list)
            for system in [system for _ in turns for system in systems]:
                before_s = cpu_s(*process_ids(up))
                items, seconds = task(system)
                found["rate", system].append(items / seconds)
                found["cpu", system].append((cpu_s(*process_ids(up)) - before_s) / items)
            return [statistics.median(found[what, system]) for what in ("rate", "cpu") for system in systems]

        def whole(task: Callable[[System], object], system: System) -> tuple[int, float]:
            began_s = time.monotonic()
            task(system)
            return crowd.size, time.monotonic() - began_s

        def updates(with_rank: bool, system: System) -> tuple[int, float]:
            sent, rate = work.sent, work.updates(system, _BATCH, with_rank, 8)
            return (items := _BATCH * (work.sent - sent)), items / rate

        def rates(name: str, own: float, usual: float, own_s: float, usual_s: float) -> Figure:
            return Figure(name, own, "/s", "a plain board", usual, at_least=0.7, note=_cpu_note(own_s, usual_s))

        yield rates(f"First scores of {crowd.size:,} in a league", *medians(partial(whole, System.fill), range(1)))
        rebalance(up.address, up.access)
        yield rates("Updates in a league", *medians(partial(updates, False), rounds))
        yield rates("Updates in a league, with ranks", *medians(partial(updates, True), rounds))
        close = partial(whole, lambda system: client.close_season(system.name, "S1", skip_grace=True))
        own, usual, *cpu = medians(close, range(1))
        _check(client, league, plain)
        times_s = crowd.size / own, crowd.size / usual
        yield Figure("Close a league", times_s[0], "s", "a plain board", times_s[1], at_most=2, note=_cpu_note(*cpu))


def _cpu_note(own_s: float, usual_s: float) -> str:
    return f"{own_s * 1e6:.1f} µs of CPU each, beside {usual_s * 1e6:.1f}"


def _check(client: Client, *systems: System) -> None:
    """Raises unless the standings hold every update, no group is too large, and a winner has gone up."""
    for system in systems:
        groups, total, winner = Counter[str](), 0, ""
        for part in client.standings(system.name, "S1"):
            groups.update(entry.group for entry in part.entries)
            total += sum(entry.score for entry in part.entries)
            winner = next((entry.player for entry in part.entries if entry.move == MOVE_UP), winner)
        if (groups.total(), total) != (len(system.scores), sum(system.scores)):
            raise AssertionError(f"the board {system.name} differs from the updates that were sent")
        if system.name == "league" and (
            max(groups.values()) > 30 or client.league("league", winner).league != "silver"
        ):
            raise AssertionError("a group is too large, or a winner has not gone up")
