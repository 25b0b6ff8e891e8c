"""The calls of LeaderboardService that change scores."""

from itertools import accumulate, chain, pairwise, starmap

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure
from rankband_core.model.names import is_ladder
from rankband_core.model.writes import Action
from rankband_core.peers.messages import Declined, Outcomes
from rankband_core.server.auth.caller import Caller, Scope, current_caller
from rankband_router.backends.edits import edit
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.fields import at_most, player_id, short_text
from rankband_router.scheduler.retry import home_not_ready
from rankband_router.scheduler.scheduler import Scheduler
from rankband_router.write.anti_cheat import Signatures, needs_signatures
from rankband_router.write.fan_out import LadderQuota, require_open
from rankband_router.write.replies import FindOvertaken, Results
from rankband_router.write.validate import Packed, Packer, Stamps

# A call with more submissions than this is a batch of its own, so that no small call waits for it.
_SHARED_SIZE_MAX = 200
_ADMIN = Scope.ADMIN
_Kind = tuple[bool, bool]  # whether ranks are wanted, and whether signatures must be checked
# The bytes of a `SubmitScoresResponse`, and why its first submission failed, if it did.
_Reply = tuple[bytes, Declined | None]


class _Call(Struct):
    request: api.SubmitScoreRequest | api.SubmitScoresRequest
    items: list[api.Submission]
    caller: Caller
    waiting: bool = True
    # Once some of its writes have found no home: what was sent, and what came of it so far.
    packed: Packed | None = None
    outcomes: Outcomes | None = None


class Writes:
    def __init__(
        self, context: Context, targets: Targets, homes: Homes, places: RankResolver, overtaken: FindOvertaken
    ) -> None:
        self._overtaken = overtaken
        self._view = context.view
        self._failed = context.meters.scores_failed
        self._targets = targets
        self._homes = homes
        self._places = places
        self._stamps = Stamps(context)
        self._room = LadderQuota(context.view)
        self._signatures = Signatures(context.view, targets)
        self._scheduler: Scheduler[_Kind, _Call, _Reply] = Scheduler(context, self._attempt, repeatable=False)
        self.close = self._scheduler.close

    async def submit_score(self, request: api.SubmitScoreRequest) -> bytes:
        data, declined = await self._submit(request, [request.submission], request.with_overtaken)
        if declined:
            raise Failure(declined.reason, declined.message)
        return data

    async def submit_scores(self, request: api.SubmitScoresRequest) -> bytes:
        at_most(len(request.submissions), "submissions", limits.SUBMISSIONS_MAX)
        short_text(request.source, "source", limits.EVENT_ID_BYTES_MAX)
        alone = (
            len(request.submissions) > _SHARED_SIZE_MAX or request.source or request.replace or request.HasField("only")
        )
        if request.with_overtaken:
            at_most(len(request.submissions), "submissions, with with_overtaken", _SHARED_SIZE_MAX)
        data, _ = await self._submit(request, request.submissions[:], bool(alone or request.with_overtaken))
        return data

    async def _submit(
        self, request: api.SubmitScoreRequest | api.SubmitScoresRequest, items: list[api.Submission], alone: bool
    ) -> _Reply:
        self._homes.require_room()
        if not (boards := {item.board for item in items}) <= self._view.boards.keys():
            await self._targets.learn_of(boards)
        call, kind = _Call(request, items, current_caller()), (request.with_rank, needs_signatures(self._view, boards))
        try:
            return await (
                self._scheduler.run_alone(kind, call) if alone else self._scheduler.run(kind, call, len(items))
            )
        finally:
            call.waiting = False
            if call.packed and call.packed.held:
                await self._room.settle(call.packed.held)

    async def _attempt(self, kind: _Kind, calls: list[_Call], left_s: float) -> list[_Reply | Failure]:
        spans = _spans([len(call.items) for call in calls])
        packed = calls[0].packed or await self._pack(calls, spans, signed=kind[1])
        try:
            outcomes = await self._send(packed, calls[0].outcomes)
            undone, ready = set(outcomes.undone() if left_s else ()), dict(enumerate(spans))
            for n, span in list(ready.items()) if undone else ():
                if not undone.isdisjoint(span):
                    self._keep(calls[n], packed, outcomes, ready.pop(n))
        finally:
            if packed.held and packed is not calls[0].packed:
                await self._room.settle(packed.held)
        if undone:
            kept = list(chain.from_iterable(ready.values()))
            packed, outcomes = packed.some(kept), outcomes.some(kept)
            ready = dict(zip(ready, _spans(list(map(len, ready.values()))), strict=True))
        results = Results(packed, self._view.boards_by_id, with_rank=kind[0])
        rows = await results.rows(outcomes, self._places, self._overtaken if calls[0].request.with_overtaken else None)
        for declined in results.failures.values():
            self._failed[declined.reason] += 1
        replies: list[_Reply | Failure] = [home_not_ready()] * len(calls)
        for n, span in ready.items():
            replies[n] = b"".join(rows[span.start : span.stop]), results.failures.get(span.start)
        return replies

    def _keep(self, call: _Call, packed: Packed, outcomes: Outcomes, span: range) -> None:
        """Gives a call its part of a batch, to go on with by itself. New ladders keep their room until it ends."""
        if call.waiting and not call.packed:
            call.packed, call.outcomes = packed.some(span)._replace(held=packed.held), outcomes.some(span)
            self._room.hold(packed.held)

    async def delete_score(self, request: api.DeleteScoreRequest) -> api.DeleteScoreResponse:
        ladder, board = request.ladder, await self._targets.board(request.ladder.board)
        now_us, chosen = self._stamps.reserve(1), []
        if ladder.window or ladder.period or ladder.segment:
            chosen.append(self._targets.choose(board, ladder).name)
            require_open(self._view, board, self._targets.period(board, ladder), now_us)
        write = edit(Action.DELETE, player_id(request.player), now_us, board.id, tuple(chosen), request.event_id)
        outcome = await self._homes.edit(write)
        if not isinstance(outcome, list):
            return api.DeleteScoreResponse(duplicate=True)
        return api.DeleteScoreResponse(deleted=sum(1 for table, before, _ in outcome if before and is_ladder(table)))

    async def _pack(self, calls: list[_Call], spans: list[range], signed: bool) -> Packed:
        if len(calls) > 1 or not isinstance(request := calls[0].request, api.SubmitScoresRequest):
            request = api.SubmitScoresRequest(submissions=chain.from_iterable([call.items for call in calls]))
        if signed:
            await self._signatures.verify(request.submissions, len(calls))
        callers = [call.caller.subject for call in calls for _ in call.items]
        packer = Packer(self._view, self._targets, self._room, request, self._stamps.reserve(len(callers)))
        admins = [span for call, span in zip(calls, spans, strict=True) if call.caller.scope is _ADMIN]
        return await packer.pack(callers, len(calls) * limits.BATCH_ENTRIES_MAX, admins)

    async def _send(self, packed: Packed, earlier: Outcomes | None) -> Outcomes:
        """An outcome for each submission, also those that failed their checks."""
        if earlier is not None or not packed.unsent:
            outcomes = await self._homes.send(packed.writes, earlier)
        else:
            sent = [n for n in range(len(packed.writes)) if n not in packed.unsent]
            given, unsent = await self._homes.send(packed.writes.some(sent)), Outcomes.of([None] * len(packed.unsent))
            outcomes = Outcomes.merged([(sent, given), (sorted(packed.unsent), unsent)])
        for n, failure in packed.failures.items():
            # Unless its home could not hear of it, or it had counted before.
            if n in packed.unsent or (isinstance(outcome := outcomes.others[n], Declined) and not outcome.message):
                outcomes.others[n] = Declined(failure.reason, str(failure))
        return outcomes


def _spans(sizes: list[int]) -> list[range]:
    return list(starmap(range, pairwise(accumulate(sizes, initial=0))))
