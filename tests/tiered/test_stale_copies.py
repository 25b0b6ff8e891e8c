"""What is estimated from copies that no longer have the ladder's keys. In the simulation, where none is renewed."""

import asyncio

import pytest

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband_core.model.keys import END
from rankband_node.tails.copies import Copies
from tests.simulation.moves import move_slots
from tests.simulation.run import simulate
from tests.simulation.stage import story

SIZE, LADDER = 600, {"board": "cup"}


async def _call(stage, method, request):
    return await stage.cluster.call("router-1", method, request)


async def _submit(stage, scores):
    items = [api.Submission(board="cup", player=f"p{n}", score=score) for n, score in scores]
    await _call(stage, "SubmitScores", api.SubmitScoresRequest(submissions=items))


async def the_last_players_fall_further(stage):
    await _submit(stage, [(n, -2 * n) for n in range(SIZE - 5, SIZE + 1)])


async def a_node_leaves_with_its_copy(stage):
    await stage.take_slots_from(stage.third)


async def a_node_hands_on_half_of_its_slots(stage):
    own = [n for n, assignment in enumerate(stage.view.slots) if assignment.node == stage.third]
    await move_slots(stage.cluster, own[::2], stage.home)
    await asyncio.sleep(0.5)


@pytest.mark.parametrize(
    "change", [the_last_players_fall_further, a_node_leaves_with_its_copy, a_node_hands_on_half_of_its_slots]
)
def test_totals_are_exact_and_ranks_are_near_to_the_end_of_the_ladder(monkeypatch, change):
    ranks, pages = [], []

    async def tell(stage):
        board = {"name": "cup", "live_top": 10, "operator": "OPERATOR_SET"}
        await _call(stage, "CreateBoard", admin.CreateBoardRequest(board=board))
        await _submit(stage, [(n, -n) for n in range(1, SIZE + 1)])
        await stage.view.until(lambda: any(ladder.end < END for ladder in stage.view.ladders.values()))
        await asyncio.sleep(1)
        with monkeypatch.context() as patch:
            patch.setattr(Copies, "_due", lambda *_: None)
            await change(stage)
            queries = [{"player": f"p{n}"} for n in range(1, SIZE + 1)]
            ranks.extend((await _call(stage, "GetRanks", api.GetRanksRequest(ladder=LADDER, queries=queries))).ranks)
            around = api.ListAroundRequest(ladder=LADDER, player=f"p{SIZE}", above=3, below=3)
            pages.append((await _call(stage, "ListAround", around)).page)
            near_the_end = api.ListEntriesRequest(ladder=LADDER, from_rank=SIZE - 40, page_size=100)
            pages.append((await _call(stage, "ListEntries", near_the_end)).page)
        await _call(stage, "DeleteBoard", admin.DeleteBoardRequest(name="cup"))
        await asyncio.sleep(3)

    assert simulate(0, story(tell)).findings == {}
    assert {one.total for one in [*ranks, *pages]} == {SIZE} and all(page.entries for page in pages)
    for true, rank in enumerate(ranks, 1):
        assert abs(rank.entry.rank - true) <= SIZE / 20
        assert rank.exact or rank.estimate.rank_min <= true <= rank.estimate.rank_max
