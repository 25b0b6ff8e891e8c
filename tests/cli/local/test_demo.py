import random
import re

import pytest

from rankband import Client
from rankband.v1.types_pb2 import Entry
from rankband_cli.local.demo import BOARD, PLAYERS, rank_as_sum, turn
from tests.harness.up import Up, run_cli, wait_for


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


def test_play_passes_neither_the_shown_player_nor_touches_a_users_own():
    leaders = [Entry(player=player, score=score) for player, score in (("you", 10**9), ("bold-yak-1", 9000))]
    leaders.append(Entry(player="calm-yak-1", score=8000))
    scores = {"iron-yak-1": 5001, "iron-yak-2": 5000, "mine": 4999, "iron-yak-3": 4998}
    others = [Entry(player=player, score=score) for player, score in scores.items()]
    for seed in range(50):
        new = turn(leaders, others, others[1], random.Random(seed))
        assert new.keys() == {"calm-yak-1", "iron-yak-1", "iron-yak-3"}
        assert (9000 < new["calm-yak-1"] < 9100, new["iron-yak-1"] > 5001, new["iron-yak-3"]) == (True, True, 4999)


def shown(up):
    up.wait_until(lambda: "--help" in up.output() or "the demo stopped" in up.output())
    return up.output()


def test_the_demo_is_spread_and_keeps_moving_and_a_second_run_loads_nothing(tmp_path):
    with Up(tmp_path, "--demo") as up, Client(up.address) as client:
        first = shown(up)
        assert set(re.findall(r"^ +\d+ +(node-\d) ", first, re.MULTILINE)) == {"node-1", "node-2", "node-3"}, first
        top = client.top(BOARD, 10)
        assert top.total == PLAYERS
        assert len(re.findall(r"^ *\d+ +[a-z]+-[a-z]+-\d+ ", first, re.MULTILINE)) == 10, first
        assert f"{up.url}/console/#board={BOARD}" in first
        wait_for(lambda: client.top(BOARD, 10) != top)
        player, rank = re.search(r"(\S+) has \d+ points.*\n.* = rank ([\d,]+)", first).groups()
        assert f"#{rank} of 100,000" in run_cli("rank", BOARD, player, RANKBAND_ADDRESS=up.address).stdout

        up.restart()
        assert "Loading" not in shown(up)
        assert client.top(BOARD, 10).total == PLAYERS
        assert f"{client.rank(BOARD, player).entry.rank:,}" == rank
