import pytest

from tests.simulation.run import contest_story, simulate


@pytest.mark.parametrize("seed", range(8))
def test_random_faults_break_no_league_and_no_limit(seed):
    replay = f"replay it with: python -m tests.simulation --contests --seed {seed}"
    assert simulate(seed, contest_story).findings == {}, replay
