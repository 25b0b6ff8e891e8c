from math import inf

import pytest

from rankband_coordinator.balancing.census import Meter


@pytest.mark.parametrize("every_s", [1, 5, 30])
def test_a_steady_rate_is_measured_however_often_it_is_read(every_s):
    meter = Meter()
    meter.read(10**9, 1, -inf, 100)
    assert meter.per_s(100) == 0, "what was counted before the first look is no rate"
    for now_s in range(100 + every_s, 200, every_s):
        meter.read(10**9 + 700 * (now_s - 100), 1, now_s - every_s, now_s)
        assert meter.per_s(now_s) == pytest.approx(700)
    assert meter.per_s(now_s + 120) < 1


def test_a_rate_starts_over_with_its_counter():
    meter = Meter()
    meter.read(5_000, 1, 0, 5)
    meter.read(6_000, 2, 5, 10)
    assert meter.per_s(10) == pytest.approx(1_200)
