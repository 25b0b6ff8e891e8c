"""Rounds of faults on one cluster, under traffic, while an operator keeps moving bands and slots."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from rankband import RankbandError, ladder
from rankband.v1 import coordinator_pb2 as pb
from tests.chaos.faults import kinds
from tests.harness.traffic import BOARD, SCORE_MAX, Traffic
from tests.harness.up import wait_for

_AT_ONCE = (1, 2, 3, 3, 4)
# Shorter than most outages, so that calls do fail and do end unknown.
_CALL_TIMEOUT_S = 1.5
# For each second of the run. A healthy cluster does several times as much on a busy machine.
_WRITES_MIN, _READINGS_MIN = 5, 3


def run(cluster, seconds, seed, faults_min=0):
    """Returns the faults that were done and the history. Raises if a checker finds anything."""
    chance, done = random.Random(seed), []
    traffic = Traffic(cluster, seed=seed, timeout_s=_CALL_TIMEOUT_S)
    minimums = {"writes_min": _WRITES_MIN * seconds, "readings_min": _READINGS_MIN * seconds, "moves_min": 1}
    with traffic.running(errors=True, **minimums), _operating(cluster, traffic.client, random.Random(seed)):
        began = time.monotonic()
        for faults in _rounds(kinds(cluster), chance):
            if (now_s := time.monotonic() - began) >= seconds and len(done) >= faults_min:
                break
            # Mostly past the lease. The rest end at about the moment that it does.
            hold_s = cluster.lease_s * (chance.uniform(1.3, 1.8) if chance.random() < 0.8 else chance.uniform(0.5, 1.3))
            print(
                f"{now_s:5.0f} s, for {hold_s:.1f} s:", "; ".join(f"{f.kind} ({f.victim})" for f in faults), flush=True
            )
            with contextlib.ExitStack() as harms:
                for fault in sorted(faults, key=lambda fault: not fault.restarted):
                    harms.enter_context(fault.harm())
                time.sleep(hold_s)
            for fault in faults:
                if fault.restarted:
                    fault.restarted.wait_ready()
            done += faults
            _recover(cluster, traffic)
    return done, traffic.history


def _rounds(choices, chance):
    """Kinds are dealt like cards, so that each comes up before any comes twice. A run starts with the store's own."""
    deck = [*chance.sample(list(choices)[:-1], len(choices) - 1), list(choices)[-1]]
    while True:
        faults = {}
        for _ in range(chance.choice(_AT_ONCE)):
            deck = deck or chance.sample(list(choices), len(choices))
            if free := [fault for fault in choices[deck[-1]] if fault.victim not in faults]:
                deck.pop()
                drawn = chance.choice(free)
                faults[drawn.victim] = drawn
        yield list(faults.values())


def _recover(cluster, traffic):
    for role in cluster.roles:
        assert role.running, f"{role.name} stopped by itself"
        assert "Traceback" not in role.output(), f"{role.name} logged a traceback"
    moved = traffic.moves.completed
    cluster.wait_whole()
    traffic.goes_on()
    wait_for(lambda: traffic.moves.completed > moved)


@contextlib.contextmanager
def _operating(cluster, client, chance):
    stop, where, nodes = threading.Event(), ladder(BOARD), [node.name for node in cluster.nodes]

    def ask(method, **fields):
        with contextlib.suppress(RankbandError):
            client.call(getattr(pb, f"{method}Request")(**fields), getattr(pb, f"{method}Response"), timeout_s=2)

    def operate():
        while not stop.wait(0.1):
            for _ in range(3):
                ask("Split", ladder=where, score=chance.randrange(SCORE_MAX), node=chance.choice(nodes))
            if chance.random() < 0.3:
                ask("Drain", node=chance.choice(nodes))
            for node in nodes:
                ask("Undrain", node=node)
            ask("Unpin", ladder=where)
            ask("Rebalance")

    with ThreadPoolExecutor(1) as pool:
        operator = pool.submit(operate)
        try:
            yield
        finally:
            stop.set()
    operator.result()
