import re

import pytest

from rankband import Client
from rankband_cli.local.demo import BOARD, PLAYERS, rank_as_sum
from tests.harness.up import Up, run_cli


@pytest.mark.parametrize(
    ("rank", "text"),
    [
        (100, "local rank 100 in band 1 = rank 100"),
        (101, "local rank 1 in band 2 + 100 players in band 1 = rank 101"),
        (1150, "local rank 1,000 in band 3 + 100 players in band 1 + 50 players in band 2 = rank 1,150"),
    ],
)
def test_a_rank_is_the_local_rank_plus_the_counts_above(rank, text):
    assert rank_as_sum(rank, [100, 50, 1000]) == text


def shown(up):
    up.wait_until(lambda: "--help" in up.output() or "the demo stopped" in up.output())
    return up.output()


def test_the_demo_is_spread_and_a_second_run_changes_nothing(tmp_path):
    with Up(tmp_path, "--demo") as up, Client(up.address) as client:
        first = shown(up)
        assert set(re.findall(r"^ +\d+ +(node-\d) ", first, re.MULTILINE)) == {"node-1", "node-2", "node-3"}, first
        top = client.top(BOARD, 10)
        assert top.total == PLAYERS
        assert all(entry.player in first for entry in top.entries)
        player, rank = re.search(r"(\S+) has \d+ points.*\n.* = rank ([\d,]+)", first).groups()
        assert f"#{rank} of 100,000" in run_cli("rank", BOARD, player, RANKBAND_ADDRESS=up.address).stdout

        up.restart()
        assert "Loading" not in shown(up)
        assert client.top(BOARD, 10) == top
