import json
from functools import partial

import pytest

from rankband import RankbandError, ladder, submission
from rankband.v1 import coordinator_pb2 as pb
from rankband.v1 import leaderboard_pb2 as api
from tests.coordinator.boards import PLAYERS, call, finish, redis_of
from tests.harness.bands import bands, split, status, wait_ready
from tests.harness.up import run_cli, wait_for

pytestmark = pytest.mark.xdist_group("coordinator")


def layout(client, board):
    return [(band.node, band.count) for band in bands(client, board)]


def test_a_mostly_tied_board_is_spread_unasked(own):
    wait_for(lambda: max(band.count for band in bands(own.client, "big")) <= 1.25 * PLAYERS / 3)
    finish(own.client, "Rebalance", board="big")
    counts = dict(layout(own.client, "big"))
    assert len(counts) == len(bands(own.client, "big")) == 3
    assert bands(own.client, "big")[0].count >= 10_000
    assert max(counts.values()) <= 1.1 * PLAYERS / 3
    assert [entry.player for entry in own.client.entries("big")] == own.ranked


def test_estimates_hold_the_true_rank_and_the_top_is_exact(own):
    client, players = own.client, own.ranked[::37]
    wait_for(lambda: client.rank("big", players[-1], precision="approximate").estimate.rank_max >= PLAYERS - 37)
    wait_for(lambda: client.rank("big", players[-1], precision="approximate").total == PLAYERS)
    for number, found in enumerate(client.ranks("big", players, precision="approximate")):
        true = 1 + 37 * number
        assert found.exact == (true <= 10_000) != found.HasField("estimate")
        assert found.total == PLAYERS
        assert abs(found.entry.rank - true) <= (0 if found.exact else 0.001 * true)
        assert found.exact or found.estimate.rank_min <= true <= found.estimate.rank_max <= PLAYERS


def test_a_batch_of_estimates_for_scores_is_what_each_would_be_alone(own):
    scores = [entry.score for entry in own.client.entries("big")][::400]
    queries = [{"score": score} for score in scores]
    request = api.GetRanksRequest(ladder={"board": "big"}, queries=queries, precision=api.PRECISION_APPROXIMATE)
    alone = partial(own.client.rank_for_score, "big", precision="approximate")

    def told(rank):
        return rank.entry.score, rank.entry.rank, rank.total, rank.exact, rank.estimate.rank_min, rank.estimate.rank_max

    wait_for(lambda: alone(scores[-1]).estimate.rank_max >= PLAYERS - 400)
    ranks = own.client.call(request, api.GetRanksResponse).ranks
    assert len(scores) > 50 and {rank.exact for rank in ranks} == {True, False}
    assert list(map(told, ranks)) == [told(alone(score)) for score in scores]


def test_estimates_follow_writes_that_keep_the_size(own):
    client, last = own.client, own.ranked[-200:]
    estimate = partial(client.rank_for_score, "big", 0, precision="approximate")
    wait_for(lambda: estimate().entry.rank == PLAYERS + 1 and not estimate().exact)
    for player in last:
        client.delete_score("big", player)
    client.submit_many(submission("big", player, -1) for player in last)
    wait_for(lambda: estimate().total == PLAYERS + 1 and abs(estimate().entry.rank - (PLAYERS - 199)) <= 36)


def test_drain_undrain_and_rebalance_while_paused(own):
    client = own.client
    call(client, "Pause")
    finish(client, "Drain", node="node-2")
    drained = status(client)
    assert drained.serving and drained.paused
    assert (drained.nodes[1].state, drained.nodes[1].keys, drained.nodes[1].slots) == (pb.NODE_STATE_DRAINED, 0, 0)
    with pytest.raises(RankbandError, match="draining"):
        split(client, "big", 5, "node-2")

    call(client, "Undrain", node="node-2")
    before, dry = layout(client, "big"), call(client, "Rebalance", dry_run=True)
    assert dry.progress.keys_left >= 0.3 * PLAYERS and dry.progress.slots_left >= 70
    assert layout(client, "big") == before
    assert any("keys of big" in step and "to node-2" in step for step in dry.steps)
    finish(client, "Rebalance")
    call(client, "Resume")
    nodes = status(client).nodes
    assert max(node.keys for node in nodes) <= 1.1 * sum(node.keys for node in nodes) / 3
    assert max(node.slots for node in nodes) <= 1.1 * 256 / 3
    assert [entry.player for entry in client.entries("big")] == own.ranked


def test_pins_are_set_on_an_empty_ladder_return_after_a_drain_and_are_merged_once_removed(own):
    client = own.client
    client.create_board("pinned", decimals=1)
    cli = partial(run_cli, "coordinator", RANKBAND_ADDRESS=own.address)
    assert cli("split", "pinned", "--at-score", "-0.5", "--to", "node-3").returncode == 0
    split(client, "pinned", 5, "node-1")
    client.submit_many(submission("pinned", f"p{score}", score) for score in range(-10, 10))
    listed = json.loads(cli("bands", "pinned", "--json").stdout)["bands"]
    assert [(band["pinned_to"], band["count"], band["best_score"], band["worst_score"]) for band in listed] == [
        ("node-1", 4, "0.9", "0.6"),
        ("node-3", 10, "0.5", "-0.4"),
        (None, 6, "-0.5", "-1.0"),
    ]
    finish(client, "Drain", node="node-3")
    assert "node-3" not in dict(layout(client, "pinned"))
    call(client, "Undrain", node="node-3")
    wait_for(lambda: layout(client, "pinned")[:2] == [("node-1", 4), ("node-3", 10)])
    assert call(client, "Unpin", ladder=ladder("pinned")).removed == 2
    finish(client, "Rebalance")
    assert [band.count for band in bands(client, "pinned")] == [20]


@pytest.mark.parametrize(
    ("method", "fields", "reason"),
    [
        ("Split", {"ladder": ladder("big"), "node": "node-9"}, "NODE_NOT_FOUND"),
        ("Split", {"ladder": ladder("nothing"), "node": "node-1"}, "BOARD_NOT_FOUND"),
        ("Rebalance", {"board": "nothing"}, "BOARD_NOT_FOUND"),
        ("Drain", {"node": "../leader"}, "INVALID_FIELD"),
        ("ForgetNode", {"node": "node-1"}, "NOT_POSSIBLE"),
        ("Verify", {}, "INVALID_FIELD"),
    ],
)
def test_bad_requests_are_refused(own, method, fields, reason):
    with pytest.raises(RankbandError) as refusal:
        call(own.client, method, **fields)
    assert refusal.value.reason == reason


def test_bands_show_their_rates(own):
    own.client.create_board("rates")
    split(own.client, "rates", 0, "node-1")
    own.client.submit_many(submission("rates", f"p{n}", 1) for n in range(500))
    top, rest = wait_for(lambda: (listed := bands(own.client, "rates"))[0].writes_per_s and listed)
    assert top.writes_per_s > 1 and rest.writes_per_s == 0


def test_a_move_to_a_full_redis_fails_clearly_and_loses_nothing(own):
    client = own.client
    client.create_board("tight")
    client.submit_many(submission("tight", f"p{n}", n) for n in range(100))
    node = 2 if bands(client, "tight")[0].node == "node-1" else 1
    with redis_of(own, node) as redis:
        redis.config_set("maxmemory", 100_000)
        try:
            with pytest.raises(RankbandError, match="Redis is full"):
                split(client, "tight", 50, f"node-{node}")
            assert any("% full" in warning for warning in status(client).warnings)
            assert len(list(client.entries("tight"))) == 100
        finally:
            redis.config_set("maxmemory", 0)
    wait_for(lambda: layout(client, "tight")[0] == (f"node-{node}", 49))


def test_status_lists_the_nodes(own):
    wait_ready(own.client)
    result = run_cli("status", "--json", RANKBAND_ADDRESS=own.address)
    assert result.returncode == 0
    nodes = json.loads(result.stdout)["nodes"]
    assert [(node["id"], node["state"]) for node in nodes] == [(f"node-{n}", "up") for n in (1, 2, 3)]
