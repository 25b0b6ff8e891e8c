"""How many bytes the journals take for an update. That depends on how many reach a node together."""

import json
import os
from collections.abc import Iterator

from benchmarks.calls import filled_rankband
from benchmarks.crowd import REGIONS, Crowd
from benchmarks.figures import Figure, Options
from benchmarks.ladders import Segmented
from benchmarks.systems import System
from benchmarks.work import Work
from tests.harness.ports import free_ports
from tests.harness.scraping import Scrape

_PLAYERS_MAX = 100_000
_PLAIN_BYTES_MAX, _EVENT_BYTES_MAX = 60, 100
_METADATA_BYTES = 100


def run(options: Options) -> Iterator[Figure]:
    crowd, metrics = Crowd(min(options.players, _PLAYERS_MAX)), f"127.0.0.1:{free_ports(1)[0]}"
    work = Work(crowd, options.seconds)

    def figure(name: str, system: System, size: int, in_flight: int, most: int) -> Figure:
        before, sent = Scrape(metrics).total("journal_bytes_total"), work.sent
        work.updates(system, size, False, in_flight)
        each = (Scrape(metrics).total("journal_bytes_total") - before) / (size * (work.sent - sent))
        return Figure(f"Journal: {name}", each, "B", "the target", most, at_most=1)

    with filled_rankband(crowd, True, "--metrics-listen", metrics) as (up, client, plain):
        yield figure("an update in batches of 1,000", plain, 1000, 8, _PLAIN_BYTES_MAX)
        yield figure("in matches of 20, 64 in flight", plain, 20, 64, _PLAIN_BYTES_MAX)
        yield figure("in matches of 20, one at a time", plain, 20, 1, _PLAIN_BYTES_MAX)
        yield figure("single, 128 in flight", plain, 1, 128, _PLAIN_BYTES_MAX)
        yield figure("single, one at a time", plain, 1, 1, _PLAIN_BYTES_MAX)
        for board, metadata, size in (("cup", str, 0), ("cup-with-metadata", _metadata, _METADATA_BYTES)):
            client.create_board(board, operator="add", windows=["all", "weekly", "daily"], max_gain=10**9)
            (cup := Segmented(board, up, crowd, REGIONS, metadata)).fill()
            yield figure(f"an event with {size} bytes of metadata", cup, 1000, 8, _EVENT_BYTES_MAX + size)


def _metadata() -> str:
    """Of `_METADATA_BYTES`, and mostly random, so that it gains little from compression."""
    return json.dumps({"match": os.urandom(16).hex(), "replay": os.urandom(21).hex()[1:]})
