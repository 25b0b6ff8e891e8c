"""Whom a request overtook, against the ranks before and after it."""

import random

import pytest

from rankband import RankbandError, submission
from tests.harness.bands import split


def places(client, board):
    """By player, in rank order: their rank."""
    return {entry.player: entry.rank for entry in client.entries(board)}


@pytest.mark.parametrize("ties", ["first", "shared"])
def test_it_names_the_nearest_ten_who_were_ahead_or_level_and_are_now_behind(client, new_board, ties):
    board, chance, named = new_board(operator="set", ties=ties), random.Random(1), 0
    client.submit_many(submission(board, f"p{number}", chance.randrange(20)) for number in range(25))
    split(client, board, 10)
    for _ in range(25):
        before = places(client, board)
        match = [
            submission(board, f"p{chance.randrange(32)}", chance.randrange(20)) for _ in range(chance.randint(1, 5))
        ]
        results, after = client.submit_many(match, with_overtaken=True), places(client, board)
        for item, result in zip(match, results, strict=True):
            old, new = before.get(item.player, 99), after[item.player]
            passed = [other for other, rank in after.items() if rank > new and before.get(other, 100) <= old]
            assert result.overtaken == passed[:10]
            named += len(result.overtaken)
    assert named > 100


def test_nobody_is_named_unasked_or_twice_or_from_another_group(client, nine, new_board):
    assert not client.submit(nine, "p9", 93).overtaken
    twice = [client.submit(nine, "p5", 98, event_id="m", with_overtaken=True).overtaken for _ in range(2)]
    assert twice == [["p3", "p4"], []]
    with pytest.raises(RankbandError, match="with_overtaken"):
        client.submit_many([submission(nine, "p1", 1)] * 201, with_overtaken=True)

    league = new_board(windows="season", leagues=["bronze", "silver"], group_size=3, promote=1, demote=1)
    for number in range(9):
        client.submit(league, f"p{number}", number)
    for player in ("p0", "p3", "p6"):
        group = [entry.player for entry in client.league(league, player).entries]
        assert client.submit(league, player, 100, with_overtaken=True).overtaken == group[: group.index(player)]
