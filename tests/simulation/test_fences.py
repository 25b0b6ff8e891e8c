import pytest

from tests.simulation import fences
from tests.simulation.checkers import CHECKERS
from tests.simulation.contest_fences import CONTEST_FENCES
from tests.simulation.fences import switched_off
from tests.simulation.run import simulate

FENCES = fences.FENCES | CONTEST_FENCES


@pytest.mark.parametrize("name", FENCES)
def test_a_checker_notices_a_fence_that_is_off(name):
    fence = FENCES[name]
    assert simulate(0, fence.story).findings == {}
    with switched_off(fence):
        # The story makes the race. More than one seed, as the scores that it draws may happen to hide the harm.
        assert any(fence.checker in simulate(seed, fence.story).findings for seed in range(5))


def test_every_checker_is_shown_to_notice_something():
    assert {fence.checker for fence in FENCES.values()} >= {checker.__name__ for checker in CHECKERS}
