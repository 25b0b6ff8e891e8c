"""Merges and clones that meet a crash, a close, or each other. Every point must be in exactly one place afterwards."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import audit_pb2 as audit
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_coordinator.periods.closing import due_periods
from rankband_core.cluster.backup.moment import read_moment
from rankband_core.cluster.final_standings.finals import FINALS_SHELF
from rankband_core.cluster.final_standings.revisions import DRAFT_PATIENCE_S
from rankband_core.errors import Failure
from rankband_core.model.keys import slot_of
from rankband_core.model.writes import Action
from rankband_core.peers.joining import DeliverParcel, ExpectParcel, merge_step
from rankband_core.store.journals import read_entry
from tests.simulation.fences import Fence, switched_off
from tests.simulation.run import simulate
from tests.simulation.sizes import SLOTS
from tests.simulation.stage import TAKEOVER_S, story

_IDS = [player for number in range(1000) if slot_of((player := f"account-{number:03}").encode()) < SLOTS]


class Desk:
    """The board `gold`, on which `guest` has 5 and `ann`, of another home, has 100."""

    def __init__(self, stage):
        self.stage = stage
        self.guest, self.ann = (next(it for it in _IDS if stage.home_of(it) == at) for at in (stage.home, stage.third))

    async def call(self, method, request):
        return await self.stage.cluster.call("router-1", method, request)

    async def tried(self, method, request):
        with suppress(Failure):
            return await self.call(method, request)

    async def fill(self):
        board = pb.Board(name="gold", operator=pb.OPERATOR_ADD, windows=[pb.WINDOW_ALL, pb.WINDOW_SEASON])
        await self.call("CreateBoard", admin.CreateBoardRequest(board=board))
        items = [{"board": "gold", "player": one, "score": score} for one, score in ((self.guest, 5), (self.ann, 100))]
        await self.call("SubmitScores", api.SubmitScoresRequest(submissions=items))
        return self

    async def close(self):
        await self.call("CloseSeason", admin.CloseSeasonRequest(board="gold", season="S1", skip_grace=True))
        await self.stage.view.until(lambda: any(entry.state == "closed" for entry in self.stage.view.periods.values()))

    def merge(self, player, into):
        return self.stage.run.start(self.tried("MergePlayers", audit.MergePlayersRequest(player=player, into=into)))

    async def expect(self, *allowed, board="gold"):
        """Returns which of these both periods have."""
        found = []
        for period in ("all", "S1"):
            page = (
                await self.call("ListEntries", api.ListEntriesRequest(ladder={"board": board, "period": period}))
            ).page
            found.append({entry.player: entry.score for entry in page.entries})
        if found[0] != found[1] or found[0] not in allowed:
            self.stage.run.findings["joined"] = found
            return None
        return allowed.index(found[0])


async def lose_it(stage, node):
    await stage.replace(node)


async def pause_it(stage, node):
    stage.cluster.pause(node, TAKEOVER_S)


async def lose_all_but_the_store(stage, node):
    await stage.cluster.restore()


@pytest.mark.parametrize(
    ("crash", "side"), [(lose_it, "home"), (lose_it, "third"), (pause_it, "third"), (lose_all_but_the_store, "home")]
)
def test_a_merge_that_nobody_retries_counts_once_or_not_at_all(crash, side):
    async def tell(stage):
        desk, node = await Desk(stage).fill(), getattr(stage, side)
        reached, merging = stage.request_of(node, step), desk.merge(desk.guest, desk.ann)
        await asyncio.wait([reached, merging], return_when=asyncio.FIRST_COMPLETED)
        answered = merging.done() and merging.result()
        await crash(stage, node)
        await asyncio.sleep(3 * TAKEOVER_S)
        undone = await desk.expect({desk.ann: 105}, *[{desk.ann: 100, desk.guest: 5}] * (not answered))
        seen.append("answered" if answered else "undone" if undone else "finished")

    seen = []
    for step in count(1):
        assert simulate(0, story(tell)).findings == {}, step
        if "answered" in seen:
            break
    assert "finished" in seen


@story
async def a_parcel_arrives_twice(stage):
    desk = await Desk(stage).fill()
    stage.delay(DeliverParcel, 12)
    await desk.merge(desk.guest, desk.ann)
    await asyncio.sleep(14)
    await desk.expect({desk.ann: 105})


@story
async def a_period_closes_while_the_parcel_travels(stage):
    desk = await Desk(stage).fill()
    stage.delay(DeliverParcel, 5)
    desk.merge(desk.guest, desk.ann)
    await asyncio.sleep(0.5)
    await desk.close()
    await asyncio.sleep(8)
    await desk.expect({desk.ann: 105})


@story
async def merges_in_opposite_directions(stage):
    desk = await Desk(stage).fill()
    stage.delay(DeliverParcel, 1, times=2)
    await asyncio.gather(desk.merge(desk.guest, desk.ann), desk.merge(desk.ann, desk.guest))
    await desk.expect({desk.ann: 105}, {desk.guest: 105}, {desk.ann: 100, desk.guest: 5})


@story
async def a_merge_arrives_after_an_erasure(stage):
    desk = await Desk(stage).fill()
    stage.delay(ExpectParcel, 8)
    desk.merge(desk.guest, _IDS[-1])
    await asyncio.sleep(0.5)
    await desk.call("ErasePlayer", audit.ErasePlayerRequest(player=_IDS[-1]))
    await asyncio.sleep(10)
    await desk.expect({desk.ann: 100, desk.guest: 5})


@story
async def a_clone_is_repeated(stage):
    desk, request = await Desk(stage).fill(), _CLONE
    await asyncio.gather(desk.tried("CloneBoard", request), desk.tried("CloneBoard", request))
    await asyncio.gather(desk.call("CloneBoard", request), desk.call("CloneBoard", request))
    await desk.expect({desk.ann: 100, desk.guest: 5}, board="copy")


_CLONE = admin.CloneBoardRequest(source="gold", board={"name": "copy"}, with_scores=True)
_MERGER = "rankband_node.admin.merging:Merger."
FENCES = {
    "wait for a parcel": (_MERGER + "deliver", ".get(parcel.id))", ")", a_parcel_arrives_twice),
    "closed period of a parcel": (
        _MERGER + "deliver",
        "periods.copy",
        "list",
        a_period_closes_while_the_parcel_travels,
    ),
    "merge into a merging player": (_MERGER + "_packed", "_WAIT_US < since_us", "0 < 0", merges_in_opposite_directions),
    "erasure before a merge": (
        "rankband_node.admin.merging:_require_not_erased",
        "stamped=False",
        "stamped=True",
        a_merge_arrives_after_an_erasure,
    ),
}


@pytest.mark.parametrize("name", FENCES)
def test_points_go_astray_if_a_fence_is_off(name):
    fence = Fence(*FENCES[name], "joined")
    assert simulate(0, fence.story).findings == {}
    with switched_off(fence):
        assert "joined" in simulate(0, fence.story).findings


@pytest.mark.parametrize("victim", ["router-1", "home"])
def test_a_clone_goes_on_after_a_crash(victim):
    async def tell(stage):
        desk, name = await Desk(stage).fill(), getattr(stage, victim, victim)
        await desk.close()

        async def clone():
            while not (reply := await desk.tried("CloneBoard", _CLONE)) or not reply.done:
                await asyncio.sleep(0.5)

        reached, cloning = stage.request_of(name, step), stage.run.start(clone())
        await asyncio.wait([reached, cloning], return_when=asyncio.FIRST_COMPLETED)
        finished.append(cloning.done())
        stage.cluster.crash(name)
        await asyncio.sleep(TAKEOVER_S)
        stage.cluster.start(name)
        await asyncio.wait([cloning], timeout=3 * DRAFT_PATIENCE_S)
        await stage.cluster.restore()
        await asyncio.sleep(2 * TAKEOVER_S)
        await desk.expect({desk.ann: 100, desk.guest: 5}, board="copy")

    finished = []
    for step in count(1, 6):
        assert simulate(0, story(tell)).findings == {}, step
        if finished[-1]:
            break
    assert step > 1


@pytest.mark.parametrize("stalled_s", [2, DRAFT_PATIENCE_S + 5])
def test_an_erasure_reaches_standings_that_are_being_cloned(stalled_s):
    async def tell(stage):
        desk, store = await Desk(stage).fill(), stage.cluster.contexts["router-1"].store
        await desk.close()
        shelve, read = store.shelve, asyncio.Event()

        async def stalling(shelf, items):
            if shelf.startswith(FINALS_SHELF) and not read.is_set():
                read.set()
                await asyncio.sleep(stalled_s)
            await shelve(shelf, items)

        async def clone():
            with suppress(Failure):
                while not (await stage.cluster.call("router-1", "CloneBoard", _CLONE, 60)).done:
                    pass

        store.shelve = stalling
        cloning = stage.run.start(clone())
        await read.wait()
        await stage.cluster.call("router-2", "ErasePlayer", audit.ErasePlayerRequest(player=desk.guest), 60)
        await cloning
        await clone()
        await desk.expect({desk.ann: 100}, board="copy")
        assert stage.cluster.places_with(desk.guest.encode()) == []

    assert simulate(0, story(tell)).findings == {}


def test_a_clone_that_is_asked_for_twice_at_once_copies_once():
    assert simulate(0, a_clone_is_repeated).findings == {}


def test_a_sum_that_overflows_while_the_parcel_travels_is_noted_in_the_history():
    async def tell(stage):
        desk = await Desk(stage).fill()
        stage.delay(DeliverParcel, 2)
        merging = desk.merge(desk.guest, desk.ann)
        await asyncio.sleep(0.5)
        late = {"board": "gold", "player": desk.ann, "score": 2**63 - 101}
        await desk.call("SubmitScores", api.SubmitScoresRequest(submissions=[late]))
        await merging
        await desk.expect({desk.ann: 2**63 - 1})
        history = await desk.call("ListHistory", audit.ListHistoryRequest(player=desk.ann))
        assert "did not fit" in history.changes[0].reason

    assert simulate(0, story(tell)).findings == {}


def test_a_clone_keeps_its_periods_open_until_it_is_done():
    async def tell(stage):
        desk, request = await Desk(stage).fill(), admin.CloneBoardRequest(source="gold", board={"name": "copy"})
        await desk.call("CloneBoard", request)
        large = {"board": "copy", "player": desk.ann, "score": 2**63 - 1}
        await desk.call("SubmitScores", api.SubmitScoresRequest(submissions=[large]))
        await desk.call("CloseSeason", admin.CloseSeasonRequest(board="copy", season="S1"))
        assert not await desk.tried("CloneBoard", _CLONE)
        await asyncio.sleep(0.5)
        later_us = stage.cluster.contexts["router-1"].clock.now_us() + 10**10
        assert list(due_periods(stage.view, later_us)) == []
        await desk.call("DeleteScore", api.DeleteScoreRequest(ladder={"board": "gold"}, player=desk.ann))
        await cloned(desk)
        await asyncio.sleep(0.5)
        assert list(due_periods(stage.view, later_us)) == [stage.view.boards["copy"].id + "/S1"]

    assert simulate(0, story(tell)).findings == {}


async def merged(desk):
    await desk.merge(desk.guest, desk.ann)


async def entered(desk):
    items = [{"board": "cup", "player": player, "score": 1} for player in (desk.guest, desk.ann)]
    await desk.call("SubmitScores", api.SubmitScoresRequest(submissions=items))


async def cloned(desk):
    while not (await desk.call("CloneBoard", _CLONE)).done:
        pass


@pytest.mark.parametrize("act", [merged, entered, cloned])
def test_a_backup_has_no_entry_without_those_that_led_to_it(act):
    """The act falls between two readings of a journal's end, in such a way that only one journal shows it."""

    async def tell(stage):
        desk, store = await Desk(stage).fill(), stage.cluster.contexts["router-2"].store
        cup = pb.Board(name="cup", windows=[pb.WINDOW_SEASON], max_entrants=5)
        await desk.call("CreateBoard", admin.CreateBoardRequest(board=cup))
        last_position, readings = store.last_position, Counter()
        early = {journal: await last_position(journal) for journal in await store.journals()}
        ahead, acting = stage.view.incarnation_of[getattr(stage, side)].id, []

        async def staggered(journal):
            readings[journal] += 1
            if readings[journal] >= 2:
                acting[:] = acting or [stage.run.start(act(desk))]
                await acting[0]
            return await last_position(journal) if readings[journal] > 2 - (journal == ahead) else early[journal]

        store.last_position = staggered
        moment = await read_moment(store)
        changes = [
            change
            for journal, end in moment.ends.items()
            async for position, entry in store.read_journal(journal, early[journal] + 1)
            if position <= end
            for change in read_entry(entry).changes
        ]
        actions = Counter(change.write.action for change in changes)
        steps = sorted(merge_step(change) for change in changes if change.write.action is Action.MERGE_STEP)
        assert actions
        assert steps == [1, 2, 3, 4][: len(steps)]
        assert actions[Action.BEST] <= actions[Action.ADMIT]
        assert actions[Action.CLONE] == (2 if act is cloned else 0)

    for side in ("home", "third"):
        assert simulate(0, story(tell)).findings == {}, side
