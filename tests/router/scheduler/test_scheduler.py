"""Calls that share a batch share nothing else. Simulated roles make sure that the calls do share one."""

import asyncio
from dataclasses import replace
from functools import wraps
from itertools import starmap

import pytest
from msgspec import Raw

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.errors import Damaged, Failure, Reason, Refused, as_failure
from rankband_core.model.keys import END
from rankband_core.peers.messages import Submit
from rankband_core.peers.wire import frames
from rankband_core.server.auth.caller import CALLER, Caller, Scope
from rankband_core.server.workload import Workload
from rankband_router.backends.homes import Homes
from rankband_router.read.pages import Pages
from rankband_router.scheduler import scheduler
from rankband_router.scheduler.scheduler import Scheduler
from tests.simulation.run import simulate
from tests.simulation.stage import CURRENT, story
from tests.simulation.tails import set_top
from tests.simulation.workload import BOARD, PLAYERS
from tests.simulation.world import DAYS, START_US


def told(tell):
    @wraps(tell)
    def test(monkeypatch):
        findings = simulate(0, story(lambda stage: tell(stage, monkeypatch))).findings
        assert not findings, "".join(map(str, findings.values()))

    del test.__wrapped__
    return test


def burst(stage, method, *requests, callers=()):
    """A task for each call, all begun in one turn. Each gives its reply, or the reason why there is none."""
    process = stage.cluster.processes[CURRENT]
    handler = stage.cluster._handlers[process][method]

    async def call(request, subject):
        CALLER.set(Caller(subject, Scope.SERVER))
        try:
            return await handler(request)
        except Exception as error:
            return as_failure(error).reason

    return [process.spawn(call(*pair)) for pair in zip(requests, callers or ["local"] * len(requests), strict=True)]


def point(player, board="spare"):
    """With no event id, so nothing hides a repeat."""
    return api.SubmitScoreRequest(submission={"board": board, "player": player, "score": 1})


def rank_of(player, board=BOARD, period="", **more):
    return api.GetRankRequest(ladder={"board": board, "period": period}, player=player, **more)


async def create_spare(stage):
    await stage.callers.call(
        "CreateBoard", admin.CreateBoardRequest(board={"name": "spare", "operator": "OPERATOR_ADD"})
    )
    await stage.cluster.routers_caught_up()


def watch_submits(stage, monkeypatch, refuse_once=None):
    """Gives the writes that reach nodes from now on."""
    network, sent, refusals = stage.cluster.network, [], [refuse_once]
    usual = network.send

    async def send(sender, address, envelope):
        if not isinstance(envelope.call, Submit):
            return await usual(sender, address, envelope)
        if address in refusals:
            raise Refused(f"nothing listens at {refusals.pop()}")
        reply = await usual(sender, address, envelope)
        # A home leaves alone what it does not answer.
        sent.extend(
            write for write, _ in zip(envelope.call.writes, frames.decode_reply(Raw(reply), Submit), strict=False)
        )
        return reply

    monkeypatch.setattr(network, "send", send)
    return sent


@told
async def test_each_write_counts_once_under_its_own_caller(stage, monkeypatch):
    await create_spare(stage)
    sent = watch_submits(stage, monkeypatch, refuse_once=stage.home)
    requests = [point(""), point(PLAYERS[0], "nowhere"), *map(point, PLAYERS)]
    callers = ["server-0", "server-1"] * (len(requests) // 2)
    replies = await asyncio.gather(*burst(stage, "SubmitScore", *requests, callers=callers))
    assert replies[:2] == [Reason.INVALID_FIELD, Reason.BOARD_NOT_FOUND]
    assert [reply.result.score for reply in replies[2:]] == [1] * len(PLAYERS)
    assert sorted((it.player.decode(), it.caller) for it in sent) == sorted(zip(PLAYERS, callers[2:], strict=True))


def match(*players, board="spare"):
    return api.SubmitScoresRequest(submissions=[point(one, board).submission for one in players], with_rank=True)


async def fill_spare(stage):
    """Every player has one point, and the ladder is in the map, on another node than the stage's home."""
    await create_spare(stage)
    await burst(stage, "SubmitScores", match(*PLAYERS))[0]
    if stage.view.ladders[stage.view.boards["spare"].id + "//"].bands[0].node == stage.home:
        await stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name="spare"))
        await fill_spare(stage)


def unplug_home(stage, monkeypatch):
    """Its calls are refused until the patch is undone."""
    monkeypatch.setattr(stage.cluster.network, "listeners", stage.cluster.network.listeners.copy())
    del stage.cluster.network.listeners[stage.home]


@told
async def test_each_match_gets_its_own_results_and_counts_once(stage, monkeypatch):
    await fill_spare(stage)
    sides = [PLAYERS[:5], [], PLAYERS[5:]]
    for score, refusing, strays in (2, None, []), (3, stage.home, []), (4, None, [match(""), match("a", board="no")]):
        sent = watch_submits(stage, monkeypatch, refusing)
        replies = await asyncio.gather(*burst(stage, "SubmitScores", *starmap(match, sides), *strays))
        assert [[it.score for it in reply.results] for reply in replies[:3]] == [[score] * len(it) for it in sides]
        assert all(it.standings[0].exact for reply in replies[:3] for it in reply.results)
        assert [reply.results[0].error.reason for reply in replies[3:]] == ["INVALID_FIELD", "BOARD_NOT_FOUND"][
            : len(strays)
        ]
        assert sorted(it.player.decode() for it in sent) == sorted(PLAYERS)
        monkeypatch.undo()


@told
async def test_a_home_that_refuses_holds_up_only_the_matches_of_its_players(stage, monkeypatch):
    await fill_spare(stage)
    unplug_home(stage, monkeypatch)
    other = stage.players_of(stage.third)[0]
    waiting, free = burst(stage, "SubmitScores", match(stage.player, other), match(other))
    assert (await free).results[0].score == 3 and not waiting.done()
    monkeypatch.undo()
    assert [result.score for result in (await waiting).results] == [2, 2]


@told
async def test_a_match_whose_caller_gave_up_is_not_sent_again(stage, monkeypatch):
    await fill_spare(stage)
    unplug_home(stage, monkeypatch)
    [call] = burst(stage, "SubmitScores", match(stage.player))
    await asyncio.sleep(0.4)
    call.cancel()
    monkeypatch.undo()
    await asyncio.sleep(2)
    assert (await burst(stage, "GetRank", rank_of(stage.player, "spare"))[0]).rank.entry.score == 1


@told
async def test_matches_whose_callers_gave_up_keep_their_room(stage, monkeypatch):
    await fill_spare(stage)
    monkeypatch.setattr(limits, "ITEMS_IN_FLIGHT_MAX", len(PLAYERS))
    stage.delay(Submit, 1, times=100)
    for _ in range(2):
        [call] = burst(stage, "SubmitScores", match(*PLAYERS))
        await asyncio.sleep(0.1)
        call.cancel()
    assert await burst(stage, "SubmitScores", match(stage.player))[0] == Reason.OVERLOADED
    stage.delay(Submit, 0)
    await asyncio.sleep(2)
    assert (await burst(stage, "SubmitScores", match(stage.player))[0]).results[0].score == 4


@told
async def test_a_silent_home_holds_up_only_the_writes_of_its_players(stage, monkeypatch):
    await fill_spare(stage)
    usual, thawed = stage.cluster.network.send, asyncio.Event()

    async def send(sender, address, envelope):
        if address == stage.home and isinstance(envelope.call, Submit):
            await thawed.wait()
        return await usual(sender, address, envelope)

    monkeypatch.setattr(stage.cluster.network, "send", send)
    [first] = burst(stage, "SubmitScore", point(stage.player))
    await asyncio.sleep(0.2)
    second, free = burst(stage, "SubmitScore", point(stage.player), point(stage.players_of(stage.third)[0]))
    await asyncio.wait([free], timeout=1)
    answered = free.done()
    thawed.set()
    assert answered and [(await call).result.score for call in (first, second, free)] in ([2, 3, 2], [3, 2, 2])


@told
async def test_a_write_that_counted_is_not_sent_to_its_boards_namesake(stage, monkeypatch):
    await create_spare(stage)
    usual, counted, let_go = Homes.send, asyncio.Event(), asyncio.Event()

    async def answer_late(*arguments):
        outcomes = await usual(*arguments)
        counted.set()
        await let_go.wait()
        return outcomes

    monkeypatch.setattr(Homes, "send", answer_late)
    [call] = burst(stage, "SubmitScore", point(stage.player))
    await counted.wait()
    await stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name="spare"))
    await create_spare(stage)
    let_go.set()
    assert await call == Reason.BOARD_NOT_FOUND
    assert not (await burst(stage, "GetRank", rank_of(stage.player, "spare"))[0]).rank.HasField("entry")


@told
async def test_a_dead_home_holds_up_only_its_own_players(stage, monkeypatch):
    stage.cluster.crash(stage.home)
    others = [player for player in PLAYERS if stage.home_of(player) != stage.home]
    requests = [rank_of(player, precision=api.PRECISION_EXACT) for player in (stage.player, *others)]
    waiting, *rest = burst(stage, "GetRank", *requests)
    assert all(reply.rank.exact for reply in await asyncio.gather(*rest))
    assert not waiting.done()
    assert await waiting == Reason.NOT_READY  # Patience is shorter than a lease here.
    stage.cluster.start(stage.home)


@told
async def test_a_dead_home_fails_only_its_own_questions(stage, monkeypatch):
    players = [stage.player, stage.players_of(stage.third)[0]]
    unplug_home(stage, monkeypatch)
    queries = [{"player": player} for player in players]
    request = api.GetRanksRequest(ladder={"board": BOARD}, queries=queries, with_details=True)
    lost, found = (await burst(stage, "GetRanks", request)[0]).ranks
    monkeypatch.undo()
    assert lost.error.reason == "NOT_READY" and found.exact


@told
async def test_pages_that_are_too_large_take_no_room_from_the_others(stage, monkeypatch):
    method = api.DESCRIPTOR.services_by_name["LeaderboardService"].methods_by_name["ListEntries"]
    handlers = stage.cluster._handlers[stage.cluster.processes[CURRENT]]
    handlers["ListEntries"] = Workload().bounded(method, handlers["ListEntries"])
    requests = [api.ListEntriesRequest(ladder={"board": BOARD}, page_size=size) for size in [9_999] * 10 + [500]]
    *refused, reply = await asyncio.gather(*burst(stage, "ListEntries", *requests))
    assert set(refused) == {Reason.INVALID_FIELD} and len(reply.page.entries) == len(PLAYERS)


async def close_a_day(stage):
    await stage.run.workload.create("laps", daily=True)
    score = (1,) * len(stage.callers.history.rules["laps"].signs)
    await stage.callers.submit("laps", stage.player, replace(stage.gain(), score=score, time=START_US))
    await stage.view.until(lambda: stage.view.periods and not stage.view.closing)
    await stage.cluster.routers_caught_up()


def reads_of(stage, *ladders):
    arounds = [api.ListAroundRequest(ladder=rank_of("", *it).ladder, player=stage.player) for it in ladders]
    ranks = [rank_of(stage.player, *it) for it in ladders]
    return zip(burst(stage, "GetRank", *ranks), burst(stage, "ListAround", *arounds), strict=True)


@told
async def test_an_open_ladder_does_not_wait_for_the_store(stage, monkeypatch):
    await close_a_day(stage)
    _, let_go = stage.hold_up(CURRENT, "fetch")
    closed, (rank, around) = reads_of(stage, ("laps", DAYS[0]), (BOARD,))
    await asyncio.wait([rank, around], timeout=1)
    answered = rank.done() and around.done()
    let_go.set()
    assert answered and rank.result().rank.exact and around.result().page.exact
    assert (await closed[0]).rank.entry.rank == 1


@told
async def test_damaged_standings_fail_only_their_own_readers(stage, monkeypatch):
    await close_a_day(stage)
    await stage.callers.call(
        "CreateBoard", admin.CreateBoardRequest(board={"name": "spare", "windows": ["WINDOW_DAILY"]})
    )

    async def damaged(*_):
        raise Damaged("a block", "its checksum is wrong")

    monkeypatch.setattr(stage.cluster.contexts[CURRENT].store, "fetch", damaged)
    closed, other = reads_of(stage, ("laps", DAYS[0]), ("spare", DAYS[0]))
    assert await asyncio.gather(*closed) == [Reason.DATA_DAMAGED] * 2
    rank, around = await asyncio.gather(*other)
    assert rank.rank.exact and around == Reason.PLAYER_NOT_RANKED
    monkeypatch.undo()


@told
async def test_an_exact_page_is_refused_if_the_live_top_shrinks_before_its_ties_are_ranked(stage, monkeypatch):
    finish, call = Pages._finish, stage.callers.call
    await call("CreateBoard", admin.CreateBoardRequest(board={"name": "tied", "ties": "TIES_SHARED"}))
    items = [{"board": "tied", "player": f"t{n}", "score": n} for n in range(9)]
    await call("SubmitScores", api.SubmitScoresRequest(submissions=items))
    view = stage.cluster.contexts[CURRENT].view

    async def trim_first(pages, *arguments):
        await set_top(stage.run, "tied", 1)
        await view.until(lambda: any(ladder.end < END for ladder in view.tiered.values()))
        await asyncio.sleep(1)
        await finish(pages, *arguments)

    monkeypatch.setattr(Pages, "_finish", trim_first)
    request = api.ListEntriesRequest(ladder={"board": "tied"}, from_rank=8, precision=api.PRECISION_EXACT)
    assert await burst(stage, "ListEntries", request)[0] == Reason.NOT_POSSIBLE
    monkeypatch.undo()
    await set_top(stage.run, "tied", 0)


async def test_writes_whose_batch_failed_are_never_tried_again():
    tried = []

    async def attempt(kind, calls, left_s):
        tried.extend(calls)
        raise Failure(Reason.NOT_READY, "after they were sent")

    writes = Scheduler(None, attempt, repeatable=False)
    replies = await asyncio.gather(writes.run("", 1), writes.run("", 2), return_exceptions=True)
    assert [reply.reason for reply in replies] == [Reason.NOT_READY] * 2
    assert tried == [1, 2]


async def test_calls_in_flight_are_bounded_though_their_callers_left(monkeypatch):
    monkeypatch.setattr(scheduler, "_ITEMS_MAX", 3)
    begun = asyncio.Queue()

    async def attempt(kind, calls, left_s):
        begun.put_nowait(calls)
        await asyncio.Event().wait()

    reads = Scheduler(None, attempt)
    for number in range(3):
        call = asyncio.create_task(reads.run("", number))
        assert await begun.get() == [number]
        call.cancel()
    with pytest.raises(Failure) as raised:
        await reads.run("", 3)
    assert raised.value.reason is Reason.OVERLOADED
    reads.close()
