"""Tiered boards in the simulation: a live top that changes at any moment, a checker of the tail, and stories."""

import asyncio
from functools import partial

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband_core.errors import Reason
from rankband_core.model.keys import END
from tests.simulation.stage import LAGGING, story
from tests.simulation.workload import BOARD, EVERYBODY, PLAYERS

_TOP = 3


async def set_top(run, board, top):
    async def update():
        request = admin.UpdateBoardRequest(board={"name": board, "live_top": top}, update_mask={"paths": ["live_top"]})
        return not isinstance(await run.callers.call("UpdateBoard", request), Reason)

    run.callers.excuses = [Reason.NOT_POSSIBLE]  # of an exact read below the top
    await run.callers.insist(update)


async def keep_tiering(run):
    run.epilogues.append(partial(check_tails, run))
    while run.workload.running:
        board = run.world.random.choice(list(run.callers.history.rules))
        await set_top(run, board, run.world.random.choice([1, 2, _TOP, 6, 0]))
        await run.world.pause(1.5)


async def check_tails(run):
    """On a quiet board the top is exact, every other rank is within its bounds, and pages are those of the whole.

    It leaves no board tiered, since the other checkers read every rank as exact.
    """
    callers, view = run.callers, run.cluster.view
    for board in callers.history.rules:
        await set_top(run, board, _TOP if board == BOARD else 0)
    await asyncio.sleep(3)

    async def read():
        queries = [{"player": player} for player in EVERYBODY]
        ranks = await callers.call("GetRanks", api.GetRanksRequest(ladder={"board": BOARD}, queries=queries))
        page = await callers.page(BOARD, len(EVERYBODY))
        whole = page and not isinstance(ranks, Reason) and not any(rank.HasField("error") for rank in ranks.ranks)
        # A slot that the balancer has just moved is in no sorted copy for a moment, and the answers say so.
        quiet = whole and not page.age_s and not any(rank.estimate.age_s for rank in ranks.ranks)
        return quiet and (ranks.ranks, [(entry.rank, entry.player, entry.score) for entry in page.entries])

    ranks, rows = await callers.insist(read)
    await set_top(run, BOARD, 0)
    await view.until(lambda: not view.tiered)
    await run.cluster.routers_caught_up()
    page = await callers.insist(partial(callers.page, BOARD, len(EVERYBODY), exact=True))
    true = {entry.player: entry.rank for entry in page.entries}
    for rank in (rank for rank in ranks if rank.entry.player in true):
        best, worst = (rank.estimate.rank_min, rank.estimate.rank_max) if not rank.exact else (rank.entry.rank,) * 2
        if not best == true[rank.entry.player] == worst or (best <= _TOP and not rank.exact):
            run.findings["tails"] = f"{rank} is truly {true[rank.entry.player]}"
    if rows != [(entry.rank, entry.player, entry.score) for entry in page.entries]:
        run.findings["tails"] = f"the page {rows} is truly {page.entries}"


async def _trim(stage):
    await set_top(stage.run, BOARD, _TOP)
    await stage.view.until(lambda: stage.view.ladders[stage.ladder].end < END)
    stage.run.epilogues.append(partial(check_tails, stage.run))


@story
async def read_past_a_trim(stage):
    """One router has not heard that the band now ends sooner."""
    await stage.cluster.routers_caught_up()
    stage.world.cut("watch", LAGGING, 5)
    stage.callers.routers = [router for router in stage.callers.routers if router != LAGGING]
    await _trim(stage)
    await asyncio.sleep(0.3)
    stage.callers.routers = [LAGGING]
    await stage.read()


@story
async def tail_changes_after_its_copy(stage):
    await _trim(stage)
    for player in PLAYERS[::2]:
        await stage.write(player)
