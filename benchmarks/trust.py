"""What TLS and tokens cost on small calls, beside the same service with neither."""

from collections.abc import Iterator
from functools import partial

from benchmarks.calls import filled_rankband
from benchmarks.crowd import Crowd, player
from benchmarks.deployed import Service
from benchmarks.figures import Figure, Options, interleaved
from benchmarks.replay import Request
from benchmarks.systems import System
from benchmarks.work import Work
from rankband_core.server.auth.caller import Scope

_IN_FLIGHT = 128


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(options.players)
    work = Work(crowd, options.seconds)

    def first_call(up: Service, system: System, numbers: list[int]) -> Request:
        return system.ranks(numbers)._replace(token=up.token(Scope.PLAYER, player(numbers[0])))

    rows = [
        ("Matches of 20 updates, with ranks", lambda _, system: work.updates(system, 20, True, 64), None),
        ("One update with rank", lambda _, system: work.updates(system, 1, True, _IN_FLIGHT), 0.8),
        ("One exact rank", lambda _, system: work.reads(system, system.ranks, 1, _IN_FLIGHT), 0.8),
        (
            "One exact rank, a new token each",
            lambda up, system: work.reads(system, partial(first_call, up, system), 1, _IN_FLIGHT),
            None,
        ),
    ]
    with filled_rankband(crowd) as (up, _, ours), filled_rankband(crowd, deployed=False) as (open_up, _, baseline):
        for row, measure, floor in rows:
            if options.wants(row):
                measures = {ours: partial(measure, up, ours), baseline: partial(measure, open_up, baseline)}
                rates = interleaved(options.rounds, measures)
                yield Figure(row, rates[ours], "/s", "no TLS or tokens", rates[baseline], at_least=floor)
