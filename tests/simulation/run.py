"""One seed: a story of traffic and faults, then convergence, a restore from the store alone, and the checkers."""

import asyncio
import gc
import logging
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.final_standings.finals import FINALS_SHELF
from rankband_core.errors import Reason
from tests.simulation.callers import Callers
from tests.simulation.checkers import check
from tests.simulation.cluster import EVERYONE
from tests.simulation.contests import Contests
from tests.simulation.faults import Faults
from tests.simulation.loop import VirtualLoop
from tests.simulation.moves import move_any_band, move_any_slots, spread
from tests.simulation.operating import operate
from tests.simulation.sizes import small_product
from tests.simulation.tails import keep_tiering
from tests.simulation.workload import BOARD, EVERYBODY, PLAYERS, Workload
from tests.simulation.world import DAYS, World

CONVERGENCE_S = 30
_FAULTS_S = 8
_SWEEP_S = 20
_STEPS_MAX = 200_000
_TRAFFIC_MIN = {"applied": 35, "exact read": 10, "Copy": 1, "erasure": 1}
_CONTEST_TRAFFIC_MIN = {"contest score": 14}


class Result(NamedTuple):
    findings: dict  # by checker; also "convergence", "traffic", and "error" for an exception
    counts: Counter
    trace: list

    @property
    def digest(self):
        return sha256(repr(self.trace).encode()).hexdigest()


class Run:
    def __init__(self, world):
        self.world = world
        self.callers = Callers(world)
        self.cluster = self.callers.cluster
        self.workload = Workload(self.callers)
        self.contests = None
        self.findings = {}
        self.epilogues = []  # to be called once the cluster is quiet
        self._tasks = None
        self._started = []

    def start(self, work):
        """Runs something beside the story. It must end once the faults have."""
        self._started.append(task := self._tasks.create_task(work))
        return task

    async def play(self, story):
        async with asyncio.TaskGroup() as self._tasks:
            self.cluster.start(*EVERYONE)
            await self.workload.create(BOARD, pb.OPERATOR_ADD)
            await self.workload.fill(BOARD)
            await story(self)
            self.workload.running = False
            try:
                await self._finish()
            except TimeoutError:
                view = self.cluster.view
                self.findings["convergence"] = f"not serving in time: {view.incarnation_of} {view.slots} {view.ladders}"
                for task in self._started:
                    task.cancel()

    async def _finish(self):
        async with asyncio.timeout(CONVERGENCE_S):
            await asyncio.gather(*self._started)
            await asyncio.sleep(self.world.quiet_at - self.world.loop.now)
            for epilogue in self.epilogues:
                await epilogue()
            # Read first: a write would mend its player's keys.
            await self._read_all()
            await self.workload.fill(BOARD)
            await self.cluster.view.until(self._at_rest)
            await asyncio.sleep(0.3)  # for the routers to hear
            before = await self._read_all()
        await self._find_remains()
        await self.cluster.restore()
        async with asyncio.timeout(CONVERGENCE_S):
            self.callers.history.restored = [before, await self._read_all()]

    async def _find_remains(self):
        def remains():
            erased = self.callers.history.erasures
            return [(player, place) for player in erased for place in self.cluster.places_with(player.encode())]

        # Standings that a deposed coordinator wrote, and keys that an ended incarnation sent, are left to the next
        # sweep.
        deadline_s = self.world.loop.now + _SWEEP_S
        while self.world.loop.now < deadline_s and any(FINALS_SHELF in at or "Redis" in at for _, at in remains()):
            self.cluster.replicas.unsure_share = 1  # as after a repair
            await asyncio.sleep(1)
        self.callers.history.remains = remains()

    def _at_rest(self):
        view = self.cluster.view
        closing = view.closing or any(DAYS[0] in name for name in view.ladders)
        editing = any(entry.pending for entry in view.board_entries.values())
        return not (
            closing or editing or view.moving or view.loading or any(assignment.next_home for assignment in view.slots)
        )

    async def _read_all(self):
        callers = self.callers

        async def list_boards():
            reply = await callers.call("ListBoards", admin.ListBoardsRequest())
            return None if isinstance(reply, Reason) else reply

        found = {}
        for board in (await callers.insist(list_boards)).boards:
            found[f"the board {board.name}"] = board
            rules = callers.history.rules.get(board.name)
            for ladder in rules.ladders if rules else ():
                await callers.insist(partial(callers.ranks, board.name, EVERYBODY, ladder, exact=True, final=True))
                page = await callers.insist(partial(callers.page, board.name, len(EVERYBODY) + 1, ladder, exact=True))
                found[f"{ladder} of {board.name}"] = list(page.entries)
        return found | (await self.contests.read() if self.contests else {})


async def random_story(run):
    world, workload, faults = run.world, run.workload, Faults(run.cluster)

    def meet_it():
        """Callers that are stuck retrying would never be in the middle of a write when a move or a fault begins."""
        run.start(workload.write_once())

    async def keep_moving():
        while workload.running:
            await (move_any_band if world.chance(0.75) else move_any_slots)(run.cluster)
            meet_it()
            await world.pause(0.5)

    async def add_boards():
        segmented, exclusive = world.random.choice(["laps", "level", "level"]), world.chance(0.5)
        await workload.create("laps", daily=True, segmented=segmented == "laps", exclusive=exclusive)
        run.start(workload.leaver(world.random.uniform(0, _FAULTS_S)))
        await asyncio.sleep(world.random.uniform(0, _FAULTS_S))
        await workload.create("level", segmented=segmented == "level", exclusive=exclusive)

    async def come_and_go():
        while workload.running:
            request = admin.CreateBoardRequest(board=pb.Board(name="spare", description=workload.new_id()))
            await run.callers.call("CreateBoard", request, [Reason.BOARD_EXISTS])
            await run.callers.call(
                "SubmitScore", api.SubmitScoreRequest(submission={"board": "spare", "player": PLAYERS[0]})
            )
            await world.pause(2)
            await run.callers.call("DeleteBoard", admin.DeleteBoardRequest(name="spare"))
            await world.pause(2)

    await spread(run.cluster)
    for work in (keep_moving(), add_boards(), come_and_go(), workload.source(1.0)):
        run.start(work)
    for work in (*[workload.writer] * 3, *[workload.reader] * 2):
        run.start(work(0.25))
    if world.chance(0.5):
        run.start(operate(run.callers, lambda: workload.running))
    if world.chance(0.25):
        run.start(keep_tiering(run))
    await asyncio.sleep(1)
    faults.make_noise()
    run.start(faults.run(world.random.choice([1, 2.5]), meet_it))
    await asyncio.sleep(_FAULTS_S)
    faults.stop()
    workload.running = False


async def contest_story(run):
    """The same faults and moves, with a league and a tournament in place of most other traffic."""
    world, workload, faults, contests = run.world, run.workload, Faults(run.cluster), Contests(run)

    def meet_it():
        run.start(contests.submit(world.random.choice(["league", "cup"]), world.random.sample(PLAYERS, 3)))

    async def keep_moving():
        while workload.running:
            await (move_any_band if world.chance(0.5) else move_any_slots)(run.cluster)
            await world.pause(1)

    await contests.create(grace_s=world.random.choice([0, 1, 3]), join=world.chance(0.3))
    await contests.submit("league", PLAYERS)
    faults.make_noise()
    for work in (keep_moving(), contests.close_seasons(), faults.run(world.random.choice([1, 2.5]), meet_it)):
        run.start(work)
    for _ in range(4):
        run.start(contests.play())
    await asyncio.sleep(_FAULTS_S)
    faults.stop()
    workload.running = False


def story_of(seed):
    """Every fourth seed plays leagues and tournaments, with held scores and voids."""
    return contest_story if seed % 4 == 3 else random_story


def simulate(seed, story=random_story, show=None):
    loop = VirtualLoop()
    world = World(loop, seed, show)
    findings = {}

    async def play():
        run = Run(world)
        try:
            await run.play(story)
        except Exception:  # The history so far is no evidence, as the end of it is missing.
            findings["error"] = traceback.format_exc()
        else:
            findings.update(run.findings or check(run.callers.history))

    with small_product(), _quietly(world, show):
        try:
            loop.run(play(), _STEPS_MAX)
        except Exception:
            findings["error"] = traceback.format_exc()
    counts = Counter(what for _, what in world.trace)
    counts["steps"] = loop.steps
    if not findings:
        for what, least in {random_story: _TRAFFIC_MIN, contest_story: _CONTEST_TRAFFIC_MIN}.get(story, {}).items():
            if counts[what] < least:
                findings["traffic"] = f"only {counts[what]} of {what!r}"
    return Result(findings, counts, world.trace)


def play_seed(seed, show=None):
    """The findings and the counts of a seed's own story."""
    began_s = time.process_time()
    result = simulate(seed, story_of(seed), show)
    if show:
        show(f"trace {result.digest}")
    return result.findings, result.counts + Counter(cpu_s=time.process_time() - began_s)


@contextmanager
def _quietly(world, show):
    """Sends the product's log to the trace, and keeps the garbage collector from running clean-up at its own times."""
    root, handler = logging.getLogger(), logging.Handler()
    handler.emit = lambda record: show(f"{world.loop.now:9.4f}", "log", record.getMessage())
    handlers, level, root.handlers = root.handlers, root.level, [handler]
    root.setLevel(logging.INFO if show else logging.CRITICAL)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        root.handlers = handlers
        root.setLevel(level)
