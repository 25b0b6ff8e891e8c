from math import inf

import pytest

from rankband_cli.bench.results import Results, Tally


def test_percentiles_are_within_a_hundredth():
    tally = Tally()
    assert tally.percentile_ms(50) is None
    for ms in range(1000, 0, -1):
        tally.record(20, ms / 1000)
    assert tally.items == 20_000
    assert 500 <= tally.percentile_ms(50) <= 506
    assert 990 <= tally.percentile_ms(99) <= 1000


@pytest.mark.parametrize(
    ("updates_per_s", "reads_per_s", "cpu_share", "lag_s", "limit"),
    [
        (100, 0, 0.3, 0.001, None),
        (200, 0, 0.3, 0.001, "service"),
        (100, 1, 0.3, 0.001, "service"),
        (inf, 0, 0.3, 0.001, "service"),
        (inf, 0, 0.95, 0.001, "generator"),
        (100, 0, 0.3, 0.05, "generator"),
        (inf, 0, 0.3, 0.01, "service"),
    ],
)
def test_which_side_was_the_limit(updates_per_s, reads_per_s, cpu_share, lag_s, limit):
    results = Results(seconds=10, cpu_share=cpu_share, lag_s=lag_s)
    results.writes.record(1000, 0.2)
    assert results.limit(updates_per_s, reads_per_s) == limit
