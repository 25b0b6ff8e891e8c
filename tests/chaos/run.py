"""Rounds of faults on one cluster, under traffic, while an operator keeps moving bands and slots."""

import contextlib
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from rankband import RankbandError, ladder
from rankband.v1 import coordinator_pb2 as pb
from rankband_core.model.keys import SLOTS
from tests.chaos.erasing import erasing
from tests.chaos.faults import kinds
from tests.chaos.probe import CALL_TIMEOUT_S, NO_FAULT, Round, probing, report
from tests.harness.bands import split, status
from tests.harness.cluster import Role
from tests.harness.traffic import BOARD, SCORE_MAX, Traffic
from tests.harness.up import wait_for


class Pace(NamedTuple):
    at_once: tuple  # how many faults a round may have
    recovery_chance: float  # that the cluster must become whole after a round, before the next begins
    crowd: int
    call_pause_s: float
    operator_pause_s: float
    drain_chance: float  # in each of the operator's turns


_PLAIN = Pace((1, 2, 3, 3, 4), 1, 24_000, 0.02, 0.1, 0.3)
# Three Cassandra nodes cost so much that calls without a pause would starve the cluster's recovery.
_RING = Pace((2, 4, 5, 6, 7), 0.45, 12_000, 0.15, 1, 0.05)
# A fault that comes alone lasts until calls have been well for a lease, within these bounds.
_ALONE_LEASES_MIN, _ALONE_LEASES_MAX = 1.5, 6
# For each second of the run. A healthy cluster does several times as much on a busy machine.
_WRITES_MIN, _READINGS_MIN = 5, 3


def run(cluster, seconds, seed, faults_min=0, only="", alone=False):
    """Returns the faults and the history. Raises if a checker finds anything.

    With `alone` it does each kind once, beginning none after `seconds`, and prints what they did to calls.
    """
    chance, done, rounds = random.Random(seed), [], []
    choices = {kind: faults for kind, faults in kinds(cluster).items() if re.search(only, kind)}
    assert choices, f"no kind of fault matches {only}"
    pace = _RING if cluster.ring else _PLAIN
    traffic = Traffic(cluster, pace.crowd, seed=seed, timeout_s=CALL_TIMEOUT_S, pause_s=pace.call_pause_s)
    least_s = min(seconds, len(choices) * cluster.lease_s) if alone else seconds
    minimums = {"writes_min": _WRITES_MIN * least_s, "readings_min": _READINGS_MIN * least_s, "moves_min": 1}
    with (
        traffic.running(errors=True, **minimums),
        _operating(cluster, traffic.client, random.Random(seed), pace) as still,
        erasing(cluster) if cluster.ring else contextlib.nullcontext() as erased,
        probing(traffic) as samples,
    ):
        began = time.monotonic()
        for faults in _each_alone(cluster, choices, chance) if alone else _rounds(choices, chance, pace.at_once):
            if (now_s := time.monotonic() - began) >= seconds and len(done) >= faults_min:
                break
            hold_s = cluster.lease_s * (_ALONE_LEASES_MIN if alone else _leases(chance, cluster.ring))
            named = "; ".join(f"{fault.kind} ({fault.victim})" for fault in faults) or NO_FAULT
            print(f"{now_s:5.0f} s, for {hold_s:.1f} s{' or more' * alone}: {named}", flush=True)
            hold = partial(_hold_alone, hold_s, cluster.lease_s, samples) if alone else partial(time.sleep, hold_s)
            with _evenly(cluster, traffic.client, still) if alone else contextlib.nullcontext():
                rounds.append(_round(faults, hold))
            if alone or chance.random() < pace.recovery_chance:
                _recover(cluster, traffic)
            done += faults
        if cluster.ring:
            cluster.ring.wait_whole()
            _recover(cluster, traffic)
    if alone:
        print(report(rounds, samples, cluster.lease_s))
        if left := choices.keys() - {fault.kind for fault in done}:
            print(f"The table lacks these kinds, for want of time: {'; '.join(sorted(left))}.")
    if erased:
        print(f"{len(erased):,} players were erased.")
    return done, traffic.history


def _rounds(choices, chance, counts):
    """Kinds are dealt like cards, so that each comes up before any comes twice. A run starts with the store's own."""
    deck = [*chance.sample(list(choices)[:-1], len(choices) - 1), list(choices)[-1]]
    while True:
        faults = {}
        for _ in range(chance.choice(counts)):
            deck += [] if deck else chance.sample(list(choices), len(choices))
            if free := [fault for fault in choices[deck[-1]] if fault.victim not in faults]:
                deck.pop()
                drawn = chance.choice(free)
                faults[drawn.victim] = drawn
        yield list(faults.values())


def _each_alone(cluster, choices, chance):
    """Each is done where it costs most: to a node if it can be, and never to the coordinator that stands by."""
    yield []
    for faults in choices.values():
        if cluster.ring:
            cluster.ring.wait_whole()
        [standby] = {one.name for one in cluster.coordinators} - {cluster.leader().name}
        felt = [fault for fault in faults if standby not in fault.victim]
        yield [chance.choice([fault for fault in felt if "node" in fault.victim] or felt)]


@contextlib.contextmanager
def _evenly(cluster, client, still):
    """Each node has its share of the slots and a third of the ladder, and the operator moves nothing."""

    def spread():
        with contextlib.suppress(RankbandError):
            client.call(pb.UnpinRequest(ladder=ladder(BOARD)), pb.UnpinResponse)
            for thirds, node in zip((2, 1, 0), cluster.nodes, strict=True):
                client.call(pb.UndrainRequest(node=node.name), pb.UndrainResponse)
                split(client, BOARD, SCORE_MAX * thirds // 3, node.name)
            wait_for(lambda: client.call(pb.RebalanceRequest(), pb.RebalanceResponse).progress.done, 120)
            return min(node.slots_serving for node in status(client).nodes) >= SLOTS // 4
        time.sleep(0.5)
        return False

    with still:
        wait_for(spread, 120)
        yield


def _leases(chance, ring):
    """Mostly past the lease, and else about as long. On a ring some last until a node that is cut off is dismissed."""
    draw = chance.random()
    return chance.uniform(*(0.5, 1.3) if draw < 0.2 else (3, 5) if ring and draw > 0.9 else (1.3, 1.8))


def _hold_alone(least_s, lease_s, samples):
    latest = time.monotonic() + _ALONE_LEASES_MAX * lease_s
    time.sleep(least_s)
    while (now := time.monotonic()) < latest and any(one.bad and one.began > now - lease_s for one in samples):
        time.sleep(0.2)


def _round(faults, hold):
    began = time.monotonic()
    with contextlib.ExitStack() as harms:
        for fault in sorted(faults, key=lambda fault: not fault.restarted):
            harms.enter_context(fault.harm())
        hold()
    mended = time.monotonic()
    for fault in faults:
        # The next round may harm a role that is still starting, but needs a Redis that it can talk to.
        if fault.restarted and not isinstance(fault.restarted, Role):
            fault.restarted.wait_ready()
    return Round(faults[0].kind if faults else NO_FAULT, began, mended)


def _recover(cluster, traffic):
    """A Cassandra node that is still starting is not waited for, as the other two must do."""
    began = time.monotonic()
    for role in cluster.roles:
        role.wait_ready()
        assert role.running, f"{role.name} stopped by itself"
        assert "Traceback" not in role.output(), f"{role.name} logged a traceback"
    moved = traffic.moves.completed
    cluster.wait_whole()
    traffic.goes_on()
    wait_for(lambda: traffic.moves.completed > moved)
    print(f"         whole after {time.monotonic() - began:.1f} s", flush=True)


@contextlib.contextmanager
def _operating(cluster, client, chance, pace):
    """Yields a lock, whose holder keeps the operator still."""
    still = threading.Lock()
    stop, where, nodes = threading.Event(), ladder(BOARD), [node.name for node in cluster.nodes]

    def ask(method, **fields):
        with contextlib.suppress(RankbandError):
            client.call(getattr(pb, f"{method}Request")(**fields), getattr(pb, f"{method}Response"), timeout_s=2)

    def operate():
        while not stop.wait(pace.operator_pause_s):
            with still:
                for _ in range(3):
                    ask("Split", ladder=where, score=chance.randrange(SCORE_MAX), node=chance.choice(nodes))
                if chance.random() < pace.drain_chance:
                    ask("Drain", node=chance.choice(nodes))
                for node in nodes:
                    ask("Undrain", node=node)
                ask("Unpin", ladder=where)
                ask("Rebalance")

    with ThreadPoolExecutor(1) as pool:
        operator = pool.submit(operate)
        try:
            yield still
        finally:
            stop.set()
    operator.result()
