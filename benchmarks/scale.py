"""Ten times the players: rates and memory, in rounds interleaved with a second service of the usual size."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.calls import filled_rankband, rows
from benchmarks.crowd import BOARD, Crowd, player
from benchmarks.figures import Figure, Options, interleaved
from benchmarks.usage import bytes_a_player
from benchmarks.work import Work
from rankband import Client

_FACTOR = 10
_CHECKED = 20_000


def run(options: Options) -> Iterator[Figure]:
    few, many = Crowd(options.players), Crowd(_FACTOR * options.players)
    size, baseline = f"{many.size:,} players", f"with {few.size:,}"
    with filled_rankband(many) as (large_up, client, large), filled_rankband(few) as (small_up, _, small):
        (memory, note), (usual, _) = bytes_a_player(large_up, many.size), bytes_a_player(small_up, few.size)
        yield Figure(f"{size}: Memory for a player", memory, "B", baseline, usual, at_most=1, note=note)
        for of_many, of_few in zip(rows(Work(many, options.seconds)), rows(Work(few, options.seconds)), strict=True):
            if options.wants(of_many.name):
                measures = {large: partial(of_many.measure, large), small: partial(of_few.measure, small)}
                rates = interleaved(options.rounds, measures)
                yield Figure(f"{size}: {of_many.name}", rates[large], "/s", baseline, rates[small], at_least=0.7)
        _check_sample(client, many, large.scores)


def _check_sample(client: Client, crowd: Crowd, scores: list[int]) -> None:
    """Reading the whole board would take longer than the measuring."""
    numbers, order = crowd.anyone(_CHECKED), np.sort(-np.array(scores))
    for number, found in zip(numbers, client.ranks(BOARD, map(player, numbers), precision="exact"), strict=True):
        better, no_worse = order.searchsorted([-scores[number], 1 - scores[number]])
        if (found.entry.score, found.total) != (
            scores[number],
            crowd.size,
        ) or not better < found.entry.rank <= no_worse:
            raise AssertionError(f"{player(number)} differs from the updates that were sent")
