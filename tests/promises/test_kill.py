"""`kill -9` of everything under load loses no acknowledged write, and doubles none."""

import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil

from rankband import Client, RankbandError, submission
from tests.harness.bands import split
from tests.harness.up import Up, wait_for

# Each write adds one bit of its player's score, so a lost write and a doubled one cannot cancel out.
BITS = 60
WRITERS = 4


def test_acknowledged_writes_survive_and_retries_count_once(tmp_path):
    acknowledged, doubtful = [], []

    def write(client, stop, name):
        shuffler = random.Random(name)
        for group in itertools.count():
            items = [submission("b", f"{name}-{group}-{n}", 1 << bit) for n in range(50) for bit in range(BITS)]
            shuffler.shuffle(items)
            for at in range(0, len(items), 100):
                if stop.is_set():
                    return
                try:
                    client.submit_many(items[at : at + 100], timeout_s=1)
                    acknowledged.extend(items[at : at + 100])
                except RankbandError:
                    doubtful.extend(items[at : at + 100])

    def totals(items):
        scores = {}
        for item in items:
            scores[item.player] = scores.get(item.player, 0) + item.score
        return scores

    with Up(tmp_path) as up, Client(up.address, token="") as client:
        client.create_board("b", operator="add")
        split(client, "b", 1 << 58)
        split(client, "b", 1 << 40)
        for incarnation in range(3):
            stop, goal = Event(), len(acknowledged) + 15_000
            with ThreadPoolExecutor(WRITERS) as pool:
                writers = [pool.submit(write, client, stop, f"{incarnation}.{n}") for n in range(WRITERS)]
                try:
                    wait_for(lambda goal=goal: len(acknowledged) >= goal)
                    for process in [psutil.Process(up.pid), *up.descendants()]:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            process.kill()
                finally:
                    stop.set()
            for writer in writers:
                writer.result()
            up.restart(kill=True)

            found, sure = {entry.player: entry.score for entry in client.entries("b")}, totals(acknowledged)
            maybe = totals(doubtful)
            for player in found.keys() | sure.keys():
                assert found.get(player, 0) & ~maybe.get(player, 0) == sure.get(player, 0), player

        assert doubtful
        assert all(result.duplicate for result in client.submit_many(acknowledged))
        client.submit_many(doubtful)
        entries = list(client.entries("b"))
        assert {entry.player: entry.score for entry in entries} == totals(acknowledged + doubtful)
        assert [entry.score for entry in entries] == sorted(totals(acknowledged + doubtful).values(), reverse=True)
        assert [entry.rank for entry in entries] == list(range(1, len(entries) + 1))
