import random
from collections import Counter

import pytest
from msgspec.structs import replace

from rankband_coordinator.balancing.damping import Damping
from rankband_coordinator.balancing.planner import WHOLES_MAX, plan_balance, plan_duties
from rankband_coordinator.balancing.plans import ClusterSnapshot, MoveKeys, Plan, Weight, Why
from rankband_core.shardmap.entries import Pin
from tests.coordinator.model import LAYOUT, Model


def check_tidy(model):
    for name in model.ladders:
        bands = model.bands(name)
        assert bands[0].keys >= min(10_000, len(model.keys[name]))
        assert len(bands) <= len(model.nodes) - len(model.leavers) + 1


def pin(model, name, score, node):
    ladder = model.ladders[name]
    model.ladders[name] = replace(ladder, pins=(Pin(LAYOUT.cut_before_score(score), node),)).rebanded(ladder.bands)


@pytest.mark.parametrize("seed", range(25))
def test_any_cluster_is_evened_out_as_it_grows_and_shrinks(seed):
    rng = random.Random(seed)
    model = Model(rng.randint(1, 9))
    model.add(rng.randint(200_000, 2_000_000))
    for _ in range(rng.choice([0, 3, 30])):
        model.add(int(10 ** rng.uniform(0, 5.5)), rng.choice(model.nodes))
    for change in range(4):
        assert model.settle() == {"BALANCED"}
        assert model.excess() <= 0.1
        check_tidy(model)
        assert not plan_balance(model.cluster_snapshot(), asked=False).steps
        slots = Counter(model.slots)
        assert max(slots.values()) <= 1.1 * 256 / (len(model.nodes) - len(model.leavers))
        assert not any(slots[node] or model.sizes()[node] for node in model.leavers)
        takers = [node for node in model.nodes if node not in model.leavers]
        if len(takers) > 1 and rng.random() < 0.5:
            model.leavers.append(rng.choice(takers))
        else:
            model.nodes.append(f"new{change}")


@pytest.mark.parametrize("seed", range(25))
def test_plans_end_however_little_can_be_done(seed):
    rng = random.Random(seed)
    model = Model(rng.randint(2, 6))
    for _ in range(rng.randint(1, 5)):
        count = rng.randint(0, 60_000)
        model.add(count, rng.choice(model.nodes), tied=range(*sorted(rng.randint(0, count) for _ in "ab")))
    before, reasons = model.excess(), model.settle(asked=seed % 2)
    assert model.excess() <= before + 0.05
    assert model.excess() <= (0.1 if seed % 2 else 0.25) or reasons & {"TIED", "TOP_RANKS", "SMALL"}
    check_tidy(model)


@pytest.mark.parametrize("nodes", [3, 10, 30])
def test_a_new_node_takes_its_share_unasked_and_most_keys_stay(nodes):
    model = Model(nodes)
    name = model.add(3_000_000)
    model.settle()
    model.nodes.append("new")
    model.moved = 0
    model.settle(asked=False)
    assert model.sizes()["new"] >= 0.9 * 3_000_000 / (nodes + 1)
    assert model.slots.count("new") >= 0.85 * 256 / (nodes + 1)
    assert len(model.bands(name)) == nodes + 1
    assert model.moved <= 0.35 * 3_000_000


def test_small_ladders_stay_whole_and_are_spread():
    model = Model(4)
    names = [model.add(50 + 20 * number) for number in range(200)]
    model.settle(asked=False)
    assert model.excess() <= 0.1
    assert all(len(model.bands(name)) == 1 for name in names)


@pytest.mark.parametrize(
    ("count", "tied", "reason", "counts"),
    [
        (30_000, range(0), "BALANCED", [10_200, 9_900, 9_900]),
        (15_000, range(0), "TOP_RANKS", [10_200, 4_800]),
        (9_000, range(0), "SMALL", [9_000]),
        (100_000, range(20_000, 80_000), "TIED", [20_000, 60_000, 20_000]),
    ],
)
def test_it_says_what_stands_in_its_way(count, tied, reason, counts):
    model = Model(3)
    name = model.add(count, tied=tied)
    assert model.settle() == {reason}
    assert [band.keys for band in model.bands(name)] == pytest.approx(counts, abs=200)


def test_a_pin_holds_leaves_with_its_node_and_comes_back():
    model = Model(3)
    name = model.add(90_000)
    pin(model, name, 60_000, "n1")
    assert model.settle() == {"PINNED"}
    assert model.bands(name)[0][2:4] == ("n1", 60_000)
    model.leavers = ["n1"]
    assert "PIN_WAITS" in model.settle()
    assert model.sizes()["n1"] == 0
    model.leavers = []
    model.settle()
    assert model.bands(name)[0][2:4] == ("n1", 60_000)


def test_a_small_ladder_is_made_whole_once_unpinned():
    model = Model(3)
    name = model.add(500)
    pin(model, name, 100, "n1")
    model.settle(asked=False)
    assert [band.keys for band in model.bands(name)] == [100, 400]
    model.ladders[name] = replace(model.ladders[name], pins=())
    model.settle(asked=False)
    assert len(model.bands(name)) == 1


def test_busy_ladders_are_parted_though_sizes_are_even():
    model = Model(3)
    names = [model.add(5_000, f"n{number // 10}") for number in range(30)]
    assert not plan_balance(model.cluster_snapshot(), asked=False).steps
    model.busy = dict.fromkeys(names[:9], (range(5_000), 2_000))
    model.settle(asked=False)
    assert sum(model.bands(name)[0].node == "n0" for name in names[:9]) <= 6


def test_a_busy_band_shrinks():
    model = Model(3)
    name = model.add(900_000)
    model.settle()
    model.busy[name] = range(300_000), 60_000
    model.settle(asked=False)
    assert model.bands(name)[0].ops_per_s <= 45_000
    assert model.excess() <= 0.6


def test_no_node_is_given_more_than_its_redis_holds():
    model = Model(3)
    model.add(900_000)
    model.room_keys = {"n1": 100_000, "n2": 500_000}
    model.settle()
    assert model.sizes()["n1"] <= 105_000
    assert model.sizes()["n0"] == pytest.approx(400_000, rel=0.05)
    model.leavers = ["n0"]
    plan = plan_duties(model.cluster_snapshot())
    assert not plan.steps
    assert [skip.reason for skip in plan.skips] == ["NO_ROOM"]


def test_a_plan_for_50000_ladders_comes_in_parts():
    wholes = {"n0": {f"l{number}": Weight(100, 0) for number in range(50_000)}, "n1": {}}
    plan = plan_balance(ClusterSnapshot(["n0", "n1"], [], wholes, [], {"n0": {}, "n1": {}}), asked=False)
    assert (len(plan.keys), plan.partial) == (WHOLES_MAX, True)


def turns_that_move(damping, hours, keys_at, moved=1):
    plan, times = Plan([MoveKeys("l", b"", b"z", "a", "b", moved, Why.LEVEL)]), []
    for now_s in range(0, hours * 3600, 5):
        if not (damping.resting(keys_at(now_s), now_s) or damping.holds_back(plan, 1000, now_s)):
            damping.carried_out(plan, keys_at(now_s), now_s)
            times.append(now_s)
    return times


def test_damping_ignores_a_burst():
    damping, plan = Damping(), Plan([MoveKeys("l", b"", b"z", "a", "b", 1, Why.LEVEL)])
    assert damping.holds_back(plan, 1000, 0).reason == "WATCHING"
    assert damping.holds_back(Plan(), 1000, 5) is None
    assert damping.holds_back(plan, 1000, 10).reason == "WATCHING"
    assert damping.holds_back(plan, 1000, 15) is None


def test_damping_lets_a_bulk_load_be_cut_at_once():
    damping, plan = Damping(), Plan([MoveKeys("l", b"", b"z", "a", "b", 1, Why.LEVEL)])
    assert damping.holds_back(plan, 500_000, 0).reason == "WATCHING"
    assert damping.holds_back(plan, 540_000, 1).reason == "WATCHING"
    assert damping.holds_back(plan, 640_000, 2) is None


def test_a_hot_spot_is_chased_ever_more_seldom_and_growth_is_not():
    assert turns_that_move(Damping(), 1, lambda _: 1000)[-2:] == [2480, 3085]
    assert turns_that_move(Damping(), 1, lambda now_s: 1.02**now_s)[:4] == [5, 20, 35, 50]


def test_automatic_moves_are_limited_in_rate():
    assert len(turns_that_move(Damping(), 1, lambda now_s: 1.02**now_s, moved=2_000_000)) * 2_000_000 <= 20_000 * 3600


@pytest.mark.parametrize("holder", range(3))
@pytest.mark.parametrize("sizes", [(100, 100), (100, 101), (5, 900, 7, 7)])
def test_a_ladder_that_the_plan_has_just_moved_can_be_the_obstacle(holder, sizes):
    model = Model(3)
    for size in sizes:
        model.add(size, model.nodes[holder])
    assert [skip.reason for skip in plan_balance(model.cluster_snapshot(), asked=True).skips] == ["SMALL"]
