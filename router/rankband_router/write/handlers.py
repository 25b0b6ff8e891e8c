"""The calls of LeaderboardService that change scores."""

import math
from collections.abc import Sequence
from itertools import accumulate, compress, pairwise, starmap
from typing import NamedTuple

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure
from rankband_core.model.formats import Action
from rankband_core.model.names import is_ladder
from rankband_core.peers.messages import Declined, Outcomes
from rankband_core.server.auth.caller import current_caller
from rankband_router.backends.edits import edit
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.fields import at_most, player_id, short_text
from rankband_router.codec.rows import encoded
from rankband_router.scheduler.bursts import RETRY_MAY_HELP, Bursts
from rankband_router.scheduler.retry import WAIT_S, NoTime
from rankband_router.write.anti_cheat import Signatures, signed_among
from rankband_router.write.fan_out import LadderQuota, require_open
from rankband_router.write.replies import Results
from rankband_router.write.validate import Packed, Packer, Stamps

# Calls with up to this many submissions, such as a match's, are answered in bursts.
_MATCH_SIZE_MAX = 200
_Single = tuple[api.SubmitScoreRequest, str]  # with its caller
_Match = tuple[api.SubmitScoresRequest, str]


class _PartlySent(NamedTuple):
    packed: Packed
    outcomes: Outcomes


class Writes:
    def __init__(self, context: Context, targets: Targets, homes: Homes, places: RankResolver) -> None:
        self._view = context.view
        self._failed = context.meters.scores_failed
        self._targets = targets
        self._homes = homes
        self._places = places
        self._stamps = Stamps(context)
        self._room = LadderQuota(context.view)
        self._signatures = Signatures(context.view, targets)
        self.singles = Bursts(_kind_of_single, self._submit_each, writes=True)
        self.matches: Bursts[bool, _Match, api.SubmitScoresResponse | _PartlySent | None]
        self.matches = Bursts(_with_rank, self._submit_matches, lambda match: len(match[0].submissions), writes=True)

    async def submit_score(self, request: api.SubmitScoreRequest) -> api.SubmitScoreResponse:
        return await self.singles((request, current_caller().subject))

    async def _submit_each(
        self, kind: tuple[bool, bool], requests: list[_Single], no_wait: bool
    ) -> list[api.SubmitScoreResponse | Failure | NoTime]:
        self._homes.require_room()
        (with_rank, signed), submissions = kind, [request.submission for request, _ in requests]
        if signed:
            await self._signatures.verify_singles(submissions)
        if not no_wait:
            await self._targets.learn_of({submission.board for submission in submissions})
        packed = await self._pack(api.SubmitScoresRequest(submissions=submissions), [caller for _, caller in requests])
        outcomes = await self._send(packed, 0 if no_wait else WAIT_S)
        results = Results(packed, self._view.boards_by_id, with_rank)
        replies: list[api.SubmitScoreResponse | Failure | NoTime]
        replies = [encoded(api.SubmitScoreResponse, row) for row in await results.rows(outcomes, self._places)]
        for n, declined in results.failures.items():
            # The reason is not enough: a write that counted can find its board gone, and its name another's.
            undone = n in outcomes.others and isinstance(outcomes.others[n], Declined | None)
            if no_wait and undone and declined.reason in RETRY_MAY_HELP:
                replies[n] = NoTime()
            else:
                replies[n] = Failure(declined.reason, declined.message)
                self._failed[declined.reason] += 1
        return replies

    async def submit_scores(self, request: api.SubmitScoresRequest) -> api.SubmitScoresResponse:
        size = at_most(len(request.submissions), "submissions", limits.SUBMISSIONS_MAX)
        ordinary = size <= _MATCH_SIZE_MAX and not (request.source or request.replace or request.HasField("only"))
        joins = ordinary and not signed_among(self._view, request.submissions, size)
        # Whatever needs patience is done here, so that it ends when the caller gives up.
        reply = await self.matches((request, current_caller().subject)) if joins else None
        if isinstance(reply, _PartlySent):
            outcomes = await self._homes.write_rest(reply.packed.writes, reply.outcomes)
            return (await self._replies([size], reply.packed, outcomes, request.with_rank))[0]
        return await self._submit_alone(request) if reply is None else reply

    async def _submit_alone(self, request: api.SubmitScoresRequest) -> api.SubmitScoresResponse:
        short_text(request.source, "source", limits.EVENT_ID_BYTES_MAX)
        self._homes.require_room()
        await self._signatures.verify(request.submissions)
        callers = [current_caller().subject] * len(request.submissions)
        packed = await self._pack(request, callers, limits.BATCH_ENTRIES_MAX)
        if packed.failures:
            self._room.release(packed.held)
            await self._targets.learn_of({submission.board for submission in request.submissions})
            packed = await self._pack(request, callers, limits.BATCH_ENTRIES_MAX)
        return (await self._replies([len(callers)], packed, await self._send(packed, WAIT_S), request.with_rank))[0]

    async def _submit_matches(
        self, with_rank: bool, requests: list[_Match], no_wait: bool
    ) -> Sequence[api.SubmitScoresResponse | _PartlySent | None]:
        """None for a call that must go alone, with nothing done."""
        self._homes.require_room()
        sizes = [len(request.submissions) for request, _ in requests]
        callers = [caller for request, caller in requests for _ in range(len(request.submissions))]
        together = api.SubmitScoresRequest()
        for request, _ in requests:
            together.MergeFrom(request)
        packed, spans = await self._pack(together, callers), _spans(sizes)
        if packed.held:  # A new ladder's room is held until all of a call's writes have their outcomes.
            self._room.release(packed.held)
            return [None] * len(requests)
        if packed.failures:  # A board may only be new to this router.
            query_bands = [packed.failures.keys().isdisjoint(range(span.start, span.stop)) for span in spans]
            replies = iter(await self._submit_matches(with_rank, list(compress(requests, query_bands)), no_wait))
            return [next(replies) if is_sound else None for is_sound in query_bands]
        outcomes = await self._send(packed, 0)
        if not outcomes.undone():
            return await self._replies(sizes, packed, outcomes, with_rank)
        return [
            _PartlySent(_part_of(packed, span), own) for span, own in zip(spans, outcomes.split(sizes), strict=True)
        ]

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

    async def _pack(self, request: api.SubmitScoresRequest, callers: list[str], cost_max: float = math.inf) -> Packed:
        packer = Packer(self._view, self._targets, self._room, request, self._stamps.reserve(len(callers)))
        return await packer.pack(callers, cost_max)

    async def _send(self, packed: Packed, wait_s: float) -> Outcomes:
        """An outcome for each submission, also those that failed their checks."""
        indexes = range(len(packed.writes))
        sent = [n for n in indexes if n not in packed.unsent] if packed.unsent else indexes
        try:
            outcomes = await self._homes.write(packed.writes.some(sent), wait_s)
        except BaseException:
            self._room.release(packed.held)
            raise
        if packed.held:
            await self._room.settle(packed.held)
        if packed.unsent:
            unsent = Outcomes.of([None] * len(packed.unsent))
            outcomes = Outcomes.merged([(sent, outcomes), (sorted(packed.unsent), unsent)])
        for n, failure in packed.failures.items():
            # Unless its home could not hear of it, or it had counted before.
            if n in packed.unsent or (isinstance(outcome := outcomes.others[n], Declined) and not outcome.message):
                outcomes.others[n] = Declined(failure.reason, str(failure))
        return outcomes

    async def _replies(
        self, sizes: list[int], packed: Packed, outcomes: Outcomes, with_rank: bool
    ) -> list[api.SubmitScoresResponse]:
        """For calls of these sizes, whose submissions were packed together."""
        results = Results(packed, self._view.boards_by_id, with_rank)
        rows = await results.rows(outcomes, self._places)
        for declined in results.failures.values():
            self._failed[declined.reason] += 1
        return [encoded(api.SubmitScoresResponse, b"".join(rows[span])) for span in _spans(sizes)]


def _spans(sizes: list[int]) -> list[slice]:
    return list(starmap(slice, pairwise(accumulate(sizes, initial=0))))


def _part_of(packed: Packed, span: slice) -> Packed:
    """Of a batch in which nothing failed and no room is held."""
    return packed._replace(writes=packed.writes.some(range(span.start, span.stop)), missed=packed.missed[span])


def _kind_of_single(single: _Single) -> tuple[bool, bool]:
    """Those that are not signed do not wait for the checks of those that are."""
    return single[0].with_rank, bool(single[0].submission.signature)


def _with_rank(match: _Match) -> bool:
    return match[0].with_rank
