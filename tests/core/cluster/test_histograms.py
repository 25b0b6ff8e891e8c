import random
from bisect import bisect_left

import numpy as np
import pytest

from rankband_core.cluster.histograms import Histogram, sample_offsets
from rankband_core.model.keys import END, Layout, RandomLayout, pack_time
from rankband_core.peers.messages import Samples

COUNT = 40_000
SCORES = {
    "uniform": lambda rng: rng.randint(-(10**6), 10**6),
    "log-normal": lambda rng: int(rng.lognormvariate(9, 1.2)),
    "mostly tied": lambda rng: 0 if rng.random() < 0.8 else rng.randint(-3, 50),
}


def ladder(layout, score, time_of):
    rng, extra = random.Random(1), len(layout.descending) - 1
    packed = (layout.pack(score(rng), [rng.randint(0, 2) for _ in range(extra)]) for _ in range(COUNT))
    keys = sorted(layout.key(columns + pack_time(time_of(n)), b"p%d" % n) for n, columns in enumerate(packed))
    prefixes = b"".join(keys[offset][: layout.reached_end] for offset in sample_offsets(COUNT))
    return keys, Histogram(Samples("", COUNT, prefixes))


def errors(keys, histogram, places):
    """Of the ranks past the top, once the bounds are seen to hold."""
    before = np.array([bisect_left(keys, place) for place in places])
    fewest, most = histogram.bounds(places)
    assert (fewest <= before).all() and (before <= most).all()
    assert (fewest[before < 10_000] < 10_000).all(), "a rank in the top must take the exact path"
    return (abs((fewest + most) // 2 - before) / (before + 1))[before >= 10_000]


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize(
    "layout", [Layout([True]), Layout([False, True, True]), RandomLayout([True], 7)], ids=["one", "three", "random"]
)
def test_bounds_hold_and_the_error_is_under_a_thousandth(scores, layout):
    keys, histogram = ladder(layout, SCORES[scores], lambda n: 256 * n)
    shared = sorted({key[: layout.score_end] for key in keys})
    newcomers = [score + END[:9] for score in shared]
    assert errors(keys, histogram, [*keys[::3], *shared, *newcomers, b"", END]).max() < 0.001


@pytest.mark.parametrize("scores", SCORES)
def test_bounds_hold_when_crowds_share_score_and_time(scores):
    keys, histogram = ladder(Layout([True]), SCORES[scores], lambda n: n % 3 * 86_400 * 10**6)
    assert len(errors(keys, histogram, keys)) == COUNT - 10_000


@pytest.mark.parametrize("total", [0, 1, 2, 10_000, 10_001, 10**9])
def test_samples_rise_from_the_first_key_to_the_last(total):
    offsets = sample_offsets(total).tolist()
    assert offsets == sorted(set(offsets))
    assert offsets[:1] + offsets[-1:] == ([0, total - 1] if total else [])
    assert len(offsets) < 13_000
