"""What the tests on a real service share."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
from redis import Redis

from rankband import submission
from rankband.v1 import coordinator_pb2 as pb
from tests.harness.up import wait_for

PLAYERS = 36_000


def fill(client, board):
    """Makes a board where most players are tied on 0. Returns its players, best first."""
    rng = random.Random(1)
    scores = {f"p{n}": 0 if rng.random() < 0.8 else int(rng.lognormvariate(5, 1.2)) for n in range(PLAYERS)}
    items = [submission(board, player, score) for player, score in scores.items()]
    client.create_board(board)
    for at in range(0, PLAYERS, 6_000):
        client.submit_many(items[at : at + 6_000])
    return sorted(scores, key=lambda player: -scores[player])


def call(client, method, **fields):
    return client.call(getattr(pb, f"{method}Request")(**fields), getattr(pb, f"{method}Response"))


def finish(client, method, **fields):
    """Repeats a call until it is done."""
    return wait_for(lambda: getattr(reply := call(client, method, **fields), "progress", reply).done and reply, 120)


def redis_of(up, node):
    """A connection to the Redis of an `Up`'s node, given by number."""
    return Redis(unix_socket_path=psutil.Process(up.redis_pids()[node - 1]).net_connections("unix")[0].laddr)


@contextlib.contextmanager
def writing(client, board, players=300):
    """Keeps changing and deleting scores meanwhile."""
    stop, rng = threading.Event(), random.Random(2)

    def write():
        while not stop.wait(0.01):
            client.submit_many(submission(board, f"w{rng.randrange(players)}", rng.randrange(100)) for _ in range(50))
            client.delete_score(board, f"w{rng.randrange(players)}")

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            stop.set()
            writer.result()
