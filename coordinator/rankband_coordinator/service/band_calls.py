"""The calls of CoordinatorService about bands: list, split, unpin and rebalance."""

from rankband.v1 import coordinator_pb2 as api
from rankband_coordinator.balancing.balancer import STEPS_LISTED_MAX, Balancer
from rankband_coordinator.balancing.census import Census
from rankband_coordinator.balancing.plans import Plan, elsewhere, pin_over
from rankband_coordinator.balancing.runner import keys_left
from rankband_coordinator.service import pins
from rankband_coordinator.service.node_calls import follow, known_node
from rankband_core import limits
from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Target, Targets
from rankband_core.errors import Failure, Reason
from rankband_core.model.keys import END
from rankband_core.peers.band_queries import Gap, query_bands
from rankband_core.peers.copy_queries import query_copies
from rankband_core.peers.messages import BandQuery, BandResult, CopyQuery
from rankband_core.shardmap.entries import LADDERS, Pin

_ATTEMPTS_MAX = 20
_RETRY_S = 0.05


class BandCalls:
    def __init__(self, context: Context, census: Census, balancer: Balancer) -> None:
        self._context = context
        self._view = context.view
        self._census = census
        self._balancer = balancer
        self._targets = Targets(context)

    async def list_bands(self, request: api.ListBandsRequest) -> api.ListBandsResponse:
        view, target = self._view, await self._targets.find(request.ladder)
        await self._census.take(age_max_s=1)
        column = target.board.definition.columns[0]
        reply = api.ListBandsResponse(decimals=column.decimals, format=column.format)
        for _ in range(_ATTEMPTS_MAX):
            revision, ladder = view.revision, view.ladders.get(target.name)
            if ladder is None:
                return reply
            asks = [
                (band, BandQuery(target.name, band.start, end, scans=[(band.start, 1), (end, -1)]))
                for band, end in ladder.spans()
            ]
            answers, _ = await query_bands(self._context.peers, asks)
            if Gap.MOVED not in answers:
                break
            await view.changed(revision, _RETRY_S)
        assert ladder
        for (band, end), answer in zip(ladder.spans(), answers, strict=True):
            listed = reply.bands.add(node=band.node, loading=band.loading)
            listed.reads_per_s, listed.writes_per_s = self._census.rates(target.name, band.start)
            if pin := pin_over(ladder.pins, band.start):
                listed.pinned_to = pin.node
            if ladder.move and band.start <= ladder.move.start < end:
                listed.moving_to = ladder.move.node
            if isinstance(answer, BandResult):
                listed.count = answer.count
                if answer.count:
                    listed.best_score, listed.worst_score = (target.layout.score(keys[0]) for keys in answer.scans)
        if ladder.end < END:
            reply.tail.SetInParent()
            if not isinstance(copies := await query_copies(self._context.peers, view, [CopyQuery(target.name)]), Gap):
                if copies[0].age_s is not None:
                    reply.tail.age_s = copies[0].age_s
                if all(band.HasField("count") for band in reply.bands):
                    reply.tail.count = max(copies[0].count - sum(band.count for band in reply.bands), 0)
        return reply

    async def split(self, request: api.SplitRequest) -> api.SplitResponse:
        view, target = self._view, await self._targets.find(request.ladder)
        node = known_node(view, request.node)
        if node not in [incarnation.node for incarnation in view.willing_incarnations()]:
            raise Failure(Reason.NOT_POSSIBLE, f"node: {node} is down or draining; choose another")
        await self._enter(target)
        pin = Pin(target.layout.cut_before_score(request.score), node)

        def with_pin(old: tuple[Pin, ...]) -> list[Pin]:
            new = [*(other for other in old if other.cut != pin.cut), pin]
            if len(new) > limits.PINS_MAX:
                raise Failure(Reason.LIMIT_REACHED, f"a ladder has at most {limits.PINS_MAX} pins; unpin it first")
            return new

        if await pins.edit(self._context, target.name, with_pin):
            self._balancer.think_again()
        self._balancer.wake()

        def start() -> bytes:
            ladder = view.ladders.get(target.name)
            return max((other.cut for other in ladder.pins if other.cut < pin.cut), default=b"") if ladder else b""

        def done() -> bool:
            ladder = view.ladders.get(target.name)
            return ladder is None or not (ladder.loading or any(elsewhere(ladder, start(), pin.cut, node)))

        await follow(view.until(done))
        if done():
            return api.SplitResponse(progress=api.Progress(done=True))
        if self._balancer.stuck:
            raise Failure(Reason.NOT_POSSIBLE, f"{self._balancer.stuck}. The pin stays until you unpin it")
        self._balancer.require_settled()
        left = await keys_left(self._context, [(target.name, start(), pin.cut, node)])
        return api.SplitResponse(progress=api.Progress(keys_left=left))

    async def unpin(self, request: api.UnpinRequest) -> api.UnpinResponse:
        target = await self._targets.find(request.ladder)
        ladder = self._view.ladders.get(target.name)
        if await pins.edit(self._context, target.name, lambda _: ()):
            self._balancer.think_again()
        return api.UnpinResponse(removed=len(ladder.pins) if ladder else 0)

    async def rebalance(self, request: api.RebalanceRequest) -> api.RebalanceResponse:
        view = self._view
        board_id = (await self._targets.board(request.board)).id if request.board else ""
        if request.dry_run:
            plan = await self._balancer.preview(board_id)
            keys, slots = sum(step.keys for step in plan.keys), sum(len(step.slots) for step in plan.slots)
            steps = [step.describe(view) for step in plan.steps[:STEPS_LISTED_MAX]]
            return self._reply(plan, steps, api.Progress(done=True, keys_left=keys, slots_left=slots))
        asked = self._balancer.rebalance(board_id)
        await follow(asked.done.wait())
        plan, progress = asked.plan, api.Progress()
        if not asked.done.is_set():
            self._balancer.require_settled()
            ranges = [(step.ladder, step.start, step.end, step.node) for step in plan.keys]
            progress.keys_left = await keys_left(self._context, ranges)
            progress.slots_left = sum(view.slots[n].node != step.node for step in plan.slots for n in step.slots)
        if asked.failure:
            raise Failure(Reason.NOT_POSSIBLE, asked.failure)
        return self._reply(asked.plan, asked.steps, api.Progress(done=True) if asked.done.is_set() else progress)

    def _reply(self, plan: Plan, steps: list[str], progress: api.Progress) -> api.RebalanceResponse:
        skips = [api.Skip(reason=skip.reason, message=skip.describe(self._view)) for skip in plan.skips]
        return api.RebalanceResponse(progress=progress, steps=steps, skips=skips[:STEPS_LISTED_MAX])

    async def _enter(self, target: Target) -> None:
        view = self._view
        if target.name not in view.ladders:
            if view.dropped(target.name):
                raise Failure(Reason.PERIOD_CLOSED, "ladder: its period is closed, so it has no bands")
            if len(view.ladders) >= limits.LADDERS_MAX:
                raise Failure(Reason.LIMIT_REACHED, f"a cluster has at most {limits.LADDERS_MAX:,} ladders")
            await catalog.create_ladders(self._context, [target.name])
            await view.refresh(LADDERS + target.name)
            if target.name not in view.ladders:
                raise Failure(Reason.NOT_READY, "the ladder could not be given a node; try again")
