"""A crash after each request that a home sends while it approves a score in a closed period. Nobody retries."""

import asyncio
from contextlib import suppress

import pytest

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import moderation_pb2 as moderation
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.final_standings.revisions import DRAFT_PATIENCE_S
from rankband_core.errors import Failure
from tests.simulation.run import simulate
from tests.simulation.stage import TAKEOVER_S, story


async def lose_the_home(stage):
    await stage.replace(stage.home)


async def pause_the_home(stage):
    stage.cluster.pause(stage.home, TAKEOVER_S)


async def lose_all_but_the_store(stage):
    await stage.cluster.restore()


def crash_at(step, crash, seen):
    @story
    async def tell(stage):
        async def call(method, request):
            return await stage.cluster.call("router-1", method, request)

        async def approve():
            with suppress(Failure):
                await call("ApproveScore", moderation.ApproveScoreRequest(board="cup", player=stage.player, id=held))
                return True

        board = pb.Board(name="cup", operator=pb.OPERATOR_ADD, windows=[pb.WINDOW_ALL, pb.WINDOW_SEASON])
        await call("CreateBoard", admin.CreateBoardRequest(board=board))
        items = [api.Submission(board="cup", player=stage.player, score=5, suspect=why) for why in ("", "?")]
        held = (await call("SubmitScores", api.SubmitScoresRequest(submissions=items))).results[1].held.id
        await call("CloseSeason", admin.CloseSeasonRequest(board="cup", season="S1", skip_grace=True))
        await stage.view.until(lambda: any(entry.state == "closed" for entry in stage.view.periods.values()))

        reached, approving = stage.request_of(stage.home, step), stage.run.start(approve())
        await asyncio.wait([reached, approving], return_when=asyncio.FIRST_COMPLETED)
        answered = approving.done() and approving.result()
        await crash(stage)
        await asyncio.sleep(DRAFT_PATIENCE_S + 3 * TAKEOVER_S)

        asks = [api.GetRankRequest(ladder={"board": "cup", "period": it}, player=stage.player) for it in ("all", "S1")]
        scores = [(await call("GetRank", ask)).rank.entry.score for ask in asks]
        still = len((await call("ListHeldScores", moderation.ListHeldScoresRequest(board="cup"))).scores)
        [entry] = stage.view.periods.values()
        assert (scores, still, entry.revision) in (([5, 5], 1, 1), ([10, 10], 0, 2))
        seen.append("answered" if answered else "held" if still else "counted")

    return tell


@pytest.mark.parametrize("crash", [lose_the_home, pause_the_home, lose_all_but_the_store])
def test_an_approval_reaches_every_period_once_or_none(crash):
    seen = []
    while "answered" not in seen:
        step = len(seen) + 1
        assert simulate(0, crash_at(step, crash, seen)).findings == {}, step
    assert "counted" in seen
