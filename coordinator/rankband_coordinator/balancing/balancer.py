"""The balancer's loop. One plan runs at a time: first what pins and drains call for, then an operator's rebalance,
and when there is neither, what it sees fit itself.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from rankband_coordinator.balancing.census import Census
from rankband_coordinator.balancing.damping import Damping
from rankband_coordinator.balancing.planner import plan_balance, plan_duties
from rankband_coordinator.balancing.plans import ClusterSnapshot, Plan, Skip
from rankband_coordinator.balancing.runner import Runner, Stopped, Stuck
from rankband_coordinator.balancing.sampler import Sampler
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.shardmap import entries

log = logging.getLogger(__name__)
_STEPS_LOGGED_MAX = 10
STEPS_LISTED_MAX = 1_000
# Under writes there is always a little more to do.
_ROUNDS_MAX = 3
_RETRY_S = 0.2
_AT_ONCE_S = 0.01
# A bulk load adds 100,000 keys in this time, and a ladder is the cheaper to cut the sooner that is done.
_TURN_MIN_S = 1.0
_FEW_LADDERS = 200
_TURN_S = 5.0
# A turn looks at every ladder, so with many it comes less often, and takes about 1% of a core.
_LADDERS_PER_S = 3_000


@dataclass
class Rebalance:
    """An operator's request."""

    board_id: str
    plan: Plan = field(default_factory=Plan)  # the latest
    steps: list[str] = field(default_factory=list)
    rounds: int = 0
    failure: str = ""
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Balancer:
    def __init__(self, context: Context, census: Census, sampler: Sampler) -> None:
        # Why what was asked for is not being done.
        self.stuck = ""
        self.no_room = ""
        self._unsettled = ""
        self._context = context
        self._view = context.view
        self._census = census
        self._sampler = sampler
        self._runner = Runner(context, lambda: self._outdated)
        self._damping = Damping()
        self._asked: dict[str, Rebalance] = {}
        self._outdated = False
        self._wake = asyncio.Event()
        self._said = ""

    @property
    def _turn_s(self) -> float:
        ladders = len(self._view.ladders)
        return _TURN_MIN_S if ladders <= _FEW_LADDERS else max(_TURN_S, ladders / _LADDERS_PER_S)

    def wake(self) -> None:
        self._wake.set()

    def think_again(self) -> None:
        """Stops the plan that is running, since what it was made from has changed."""
        self._outdated, self.stuck, self.no_room = True, "", ""
        self._wake.set()

    def require_settled(self) -> None:
        """For a call whose work is not done: a wait with no end in sight should end at the caller's deadline."""
        if self._unsettled:
            raise Failure(Reason.NOT_READY, f"the balancer waits, as {self._unsettled}; it goes on when it can")

    def rebalance(self, board_id: str) -> Rebalance:
        """Starts one, or joins the one that is under way."""
        self._wake.set()
        return self._asked.setdefault(board_id, Rebalance(board_id))

    async def preview(self, board_id: str) -> Plan:
        await self._census.take()
        duties = plan_duties(await self._census.cluster_snapshot())
        if duties.steps:
            duties.skips.append(Skip("DUTIES_FIRST", "the rest is planned once pins and drains are carried out"))
            return duties
        await self._sampler.refresh()
        cluster_snapshot = await self._census.cluster_snapshot(board_id)
        plan = plan_balance(cluster_snapshot, asked=True)
        if cluster_snapshot.unsettled:
            plan.skips.append(Skip("UNSETTLED", f"this plan may change, as {cluster_snapshot.unsettled}"))
        return plan

    async def run(self) -> None:
        pause_s = _TURN_MIN_S
        with self._view.listening(self._notice):
            while True:
                woken, self._outdated = self._wake.is_set(), False
                self._wake.clear()
                await self._census.take(0 if woken or pause_s < _TURN_MIN_S else _TURN_MIN_S / 2)
                pause_s = self._turn_s
                try:
                    pause_s = await self._turn()
                except Stopped:
                    self._say("stopped its plan, as the cluster has changed")
                    pause_s = _RETRY_S
                except Stuck as stuck:
                    log.warning("the balancer gave up its plan: %s", stuck)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause_s):
                        await self._wake.wait()

    def _notice(self, keys: list[str]) -> None:
        if any(key.startswith((entries.INCARNATIONS, entries.NODES, entries.CLUSTER)) for key in keys):
            self._damping = Damping()
            self.think_again()

    async def _turn(self) -> float:
        """Returns how long to wait before the next."""
        cluster_snapshot = await self._census.cluster_snapshot()
        duties = plan_duties(cluster_snapshot)
        self._unsettled = "" if duties.steps else cluster_snapshot.unsettled
        if duties.steps:
            try:
                await self._carry_out(duties)
            except Stuck as stuck:
                self.stuck = str(stuck)
                self._fail_asked(str(stuck))
                raise
            self.stuck = ""
            return _AT_ONCE_S
        self.stuck, self.no_room = "", next((skip.message for skip in duties.skips if skip.reason == "NO_ROOM"), "")
        if cluster_snapshot.unsettled:
            self._say(f"waits, as {cluster_snapshot.unsettled} (UNSETTLED)")
            return _RETRY_S if self._asked else self._turn_s / 5
        if self._asked:
            await self._as_asked(next(iter(self._asked.values())))
            return _AT_ONCE_S
        await self._by_itself(cluster_snapshot, duties.skips)
        return self._turn_s

    async def _as_asked(self, asked: Rebalance) -> None:
        await self._sampler.refresh()
        cluster_snapshot = await self._census.cluster_snapshot(asked.board_id)
        if cluster_snapshot.unsettled:
            raise Stopped
        plan = asked.plan = plan_balance(cluster_snapshot, asked=True)
        if plan.steps and asked.rounds < _ROUNDS_MAX:
            asked.steps += [step.describe(self._view) for step in plan.steps[: STEPS_LISTED_MAX - len(asked.steps)]]
            try:
                await self._carry_out(plan)
                asked.rounds += not plan.partial
                return
            except Stuck as stuck:
                asked.failure = str(stuck)
        if asked.steps:
            self._damping.carried_out_as_asked(self._census.keys, self._context.clock.elapsed_s())
        self._asked.pop(asked.board_id).done.set()

    def _fail_asked(self, failure: str) -> None:
        while self._asked:
            _, asked = self._asked.popitem()
            asked.failure = failure
            asked.done.set()

    async def _by_itself(self, cluster_snapshot: ClusterSnapshot, skips: list[Skip]) -> None:
        view, damping, now_s = self._view, self._damping, self._context.clock.elapsed_s()
        if view.cluster and view.cluster.paused:
            skips.append(Skip("PAUSED", "an operator has paused it"))
        elif view.moving:
            skips.append(Skip("UNSETTLED", "an earlier move is under way"))
        elif skip := damping.resting(self._census.keys, now_s):
            skips.append(skip)
        else:
            await self._sampler.refresh(only_missing=True)
            plan = plan_balance(cluster_snapshot, asked=False)
            if skip := damping.holds_back(plan, self._census.keys, now_s):
                skips.append(skip)
            elif plan.steps:
                try:
                    return await self._carry_out(plan)
                finally:
                    damping.carried_out(plan, self._census.keys, self._context.clock.elapsed_s())
            skips += plan.skips
        self._say("moves nothing: " + "; ".join(f"{skip.describe(view)} ({skip.reason})" for skip in skips[-3:]))
        return None

    async def _carry_out(self, plan: Plan) -> None:
        steps, began_s = plan.steps, self._context.clock.elapsed_s()
        for step in steps[:_STEPS_LOGGED_MAX]:
            log.info("the balancer will %s", step.describe(self._view))
        await self._runner.carry_out(plan)
        self._say(f"finished a plan in {self._context.clock.elapsed_s() - began_s:.1f} s; steps: {len(steps):,}")

    def _say(self, what: str) -> None:
        # A quiet cluster would fill the log with one line.
        log.log(logging.DEBUG if what == self._said else logging.INFO, "the balancer %s", what)
        self._said = what
