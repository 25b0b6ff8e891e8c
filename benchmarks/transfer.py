"""`rankband import` and `rankband export` of a file with a row for each player, from launch to exit."""

import csv
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.bare import bare_redis
from benchmarks.calls import rebalance
from benchmarks.crowd import BOARD, Crowd, player
from benchmarks.figures import Figure, Options, listed
from benchmarks.usage import cpu_s, own_cpu_s, process_ids
from rankband import Client
from rankband_cli.transfer.escaping import escaped
from tests.harness.up import RANKBAND, Up, clean_environment


def run(options: Options) -> Iterator[Figure]:
    crowd = Crowd(options.players)
    results: defaultdict[str, list[tuple[float, float, float]]] = defaultdict(list)
    bare_rates = []
    with tempfile.TemporaryDirectory() as name, bare_redis(crowd) as bare:
        source, printed = Path(name) / "scores.csv", Path(name) / "printed"
        rows = _rows(crowd)
        source.write_text("player,score,time\n" + "".join(",".join(row) + "\n" for row in rows))
        for number in range(options.rounds):
            with Up(Path(name) / str(number)) as up, Client(up.address) as client:
                client.create_board(BOARD, operator="add")
                results["import"].append(_timed(up, printed, "import", BOARD, source))
                rebalance(up.address)
                bare_rates.append(bare.update())
                results["export"].append(_timed(up, printed, "export", BOARD))
                up.stop()
            _check(printed, rows)
    for command, rounds in results.items():
        wall_s, own_s, server_s = map(statistics.median, zip(*rounds, strict=True))
        note = "CPU µs a row: " + listed({"command": 1e6 * own_s / crowd.size, "service": 1e6 * server_s / crowd.size})
        bare_rate = statistics.median(bare_rates)
        yield Figure(f"{command} of a file", crowd.size / wall_s, "/s", "bare Redis", bare_rate, 0.6, note=note)


def _rows(crowd: Crowd) -> list[tuple[str, str, str]]:
    times = np.datetime64("2024-01-01", "s") + np.array(crowd.anyone(crowd.size))
    spelled = np.datetime_as_string(times, timezone="UTC").tolist()
    return list(zip(map(player, range(crowd.size)), map(str, crowd.first_scores), spelled, strict=True))


def _timed(up: Up, printed: Path, *words: object) -> tuple[float, float, float]:
    """Seconds: on the clock, of the command's CPU, and of the service's."""
    serving = process_ids(up)

    def clocks() -> np.ndarray:
        return np.array([time.monotonic(), own_cpu_s(), cpu_s(*serving)])

    began = clocks()
    with printed.open("wb") as output:
        environment = clean_environment(RANKBAND_ADDRESS=up.address)
        subprocess.run([*RANKBAND, *words], stdout=output, env=environment, check=True)
    return tuple(clocks() - began)


def _check(exported: Path, rows: list[tuple[str, str, str]]) -> None:
    # Rows that share a second keep the file's order, and differ in their microseconds.
    ranked = enumerate(sorted(rows, key=lambda row: (-int(row[1]), row[2])), 1)
    expected = ([str(rank), escaped(name), score, at[:-1], ""] for rank, (name, score, at) in ranked)
    with exported.open(newline="") as file:
        next(file)
        exported_rows = ([*row[:3], row[3].partition(".")[0], row[4]] for row in csv.reader(file))
        if any(found != row for found, row in zip(exported_rows, expected, strict=True)):
            raise AssertionError("the export differs from the file that was imported")
