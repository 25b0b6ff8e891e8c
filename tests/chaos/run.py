"""Rounds of faults on one cluster, under traffic, while an operator keeps moving bands and slots."""

import contextlib
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from rankband import RankbandError, ladder
from rankband.v1 import coordinator_pb2 as pb
from tests.chaos.erasing import erasing
from tests.chaos.faults import kinds
from tests.chaos.probe import NO_FAULT, SEVERAL, Round, probing, report
from tests.harness.traffic import BOARD, SCORE_MAX, Traffic
from tests.harness.up import wait_for


class Pace(NamedTuple):
    at_once: tuple  # how many faults a round may have
    call_pause_s: float
    operator_pause_s: float


# Three Cassandra nodes cost so much that calls without a pause would starve the cluster's recovery.
_PLAIN, _RING = Pace((1, 2, 3, 3, 4), 0.02, 0.1), Pace((2, 4, 5, 6, 7), 0.15, 0.7)
# On a ring, a fault that comes alone lasts until the others have had time to give its victim up and go on without it.
_ALONE_LEASES, _CASSANDRA_ALONE_S = 4, 35
# Shorter than most outages, so that calls do fail and do end unknown.
_CALL_TIMEOUT_S = 1.5
# For each second of the run. A healthy cluster does several times as much on a busy machine.
_WRITES_MIN, _READINGS_MIN = 5, 3


def run(cluster, seconds, seed, faults_min=0, only="", alone=False):
    """Prints what the faults did to calls, and returns them with the history. Raises if a checker finds anything."""
    chance, done, rounds = random.Random(seed), [], []
    choices = {kind: faults for kind, faults in kinds(cluster).items() if re.search(only, kind)}
    assert choices, f"no kind of fault matches {only}"
    pace = _RING if cluster.ring else _PLAIN
    traffic = Traffic(cluster, seed=seed, timeout_s=_CALL_TIMEOUT_S, pause_s=pace.call_pause_s)
    minimums = {"writes_min": _WRITES_MIN * seconds, "readings_min": _READINGS_MIN * seconds, "moves_min": 1}
    with (
        traffic.running(errors=True, **minimums),
        _operating(cluster, traffic.client, random.Random(seed), pace.operator_pause_s),
        erasing(cluster) if cluster.ring else contextlib.nullcontext() as erased,
        probing(traffic) as samples,
    ):
        if alone:
            rounds.append(_round(cluster, traffic, [], _ALONE_LEASES * cluster.lease_s))
        began = time.monotonic()
        for faults in _rounds(choices, chance, (1,) if alone else pace.at_once):
            if (now_s := time.monotonic() - began) >= seconds and len(done) >= faults_min:
                break
            hold_s = _hold_s(cluster, faults, chance, alone)
            print(
                f"{now_s:5.0f} s, for {hold_s:.1f} s:", "; ".join(f"{f.kind} ({f.victim})" for f in faults), flush=True
            )
            rounds.append(_round(cluster, traffic, faults, hold_s))
            done += faults
    print(report(rounds, samples), *[f"{len(erased):,} players were erased."] if erased else [], sep="\n")
    return done, traffic.history


def _rounds(choices, chance, counts):
    """Kinds are dealt like cards, so that each comes up before any comes twice. A run starts with the store's own.

    Faults that come alone have a deck of their own, as only they give a row of the table.
    """
    decks = [[*chance.sample(list(choices)[:-1], len(choices) - 1), list(choices)[-1]] for _ in range(2)]
    while True:
        faults, count = {}, chance.choice(counts)
        deck = decks[count == 1]
        for _ in range(count):
            deck += [] if deck else chance.sample(list(choices), len(choices))
            if free := [fault for fault in choices[deck[-1]] if fault.victim not in faults]:
                deck.pop()
                drawn = chance.choice(free)
                faults[drawn.victim] = drawn
        yield list(faults.values())


def _hold_s(cluster, faults, chance, alone):
    if alone:
        return _CASSANDRA_ALONE_S if "Cassandra node" in faults[0].kind else _ALONE_LEASES * cluster.lease_s
    # Mostly past the lease. The rest end at about the moment that it does.
    return cluster.lease_s * (chance.uniform(1.3, 1.8) if chance.random() < 0.8 else chance.uniform(0.5, 1.3))


def _round(cluster, traffic, faults, hold_s):
    began = time.monotonic()
    with contextlib.ExitStack() as harms:
        for fault in sorted(faults, key=lambda fault: not fault.restarted):
            harms.enter_context(fault.harm())
        time.sleep(hold_s)
    mended = time.monotonic()
    for fault in faults:
        if fault.restarted:
            fault.restarted.wait_ready()
    _recover(cluster, traffic)
    kind = faults[0].kind if len(faults) == 1 else SEVERAL if faults else NO_FAULT
    return Round(kind, began, mended, time.monotonic())


def _recover(cluster, traffic):
    for role in cluster.roles:
        assert role.running, f"{role.name} stopped by itself"
        assert "Traceback" not in role.output(), f"{role.name} logged a traceback"
    moved = traffic.moves.completed
    cluster.wait_whole()
    traffic.goes_on()
    wait_for(lambda: traffic.moves.completed > moved)


@contextlib.contextmanager
def _operating(cluster, client, chance, pause_s):
    stop, where, nodes = threading.Event(), ladder(BOARD), [node.name for node in cluster.nodes]

    def ask(method, **fields):
        with contextlib.suppress(RankbandError):
            client.call(getattr(pb, f"{method}Request")(**fields), getattr(pb, f"{method}Response"), timeout_s=2)

    def operate():
        while not stop.wait(pause_s):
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
