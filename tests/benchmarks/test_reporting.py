from xml.etree import ElementTree

import pytest

from benchmarks.ceiling import highest
from benchmarks.chart import chart, leads
from benchmarks.figures import Figure

FIGURES = [
    Figure("Ranks <exact>", 100, "/s", "Podium", 25),
    Figure("Ranks <exact>", 100, "/s", "Nakama", 50),
    Figure("Ranks <exact>", 100, "/s", "bare Redis", 900),
    Figure("Idle", 2, "ms", "Podium", 1),
    Figure("Idle", 2, "ms", "Nakama", 4),
]


def test_the_chart_is_against_the_faster_peer_and_shows_a_loss():
    assert leads(FIGURES) == {"Ranks <exact>": (2, "Nakama"), "Idle": (0.5, "Podium")}
    _, won, lost = (rect.attrib for rect in ElementTree.fromstring(chart(FIGURES)).findall("{*}rect"))
    assert int(lost["x"]) + int(lost["width"]) == int(won["x"])
    assert int(lost["width"]) == pytest.approx(int(won["width"]), abs=1)


@pytest.mark.parametrize("most", [0, 900, 5_000, 33_000, 250_000])
def test_the_search_ends_within_a_tenth_below_the_highest_rate(most):
    rate, run = highest(lambda rate: f"at {rate}" if rate <= most else None)
    assert most / 1.1 <= rate <= most
    assert run == (f"at {rate}" if most else None)
