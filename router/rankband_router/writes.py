"""The calls of LeaderboardService that change scores."""

from collections.abc import Sequence
from itertools import accumulate, compress, pairwise, repeat, starmap
from typing import NamedTuple, cast

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.auth.caller import current_caller
from rankband_core.boards import Board
from rankband_core.calls import Declined, Outcome, Outcomes
from rankband_core.context import Context
from rankband_core.errors import Failure
from rankband_core.formats import Action, Records, Run, Write
from rankband_core.names import is_ladder
from rankband_core.targets import Targets
from rankband_router.bursts import PATIENCE_MAY_HELP, Bursts
from rankband_router.edits import edit, require_open
from rankband_router.evidence import Signatures, signed_among
from rankband_router.feeds import Room
from rankband_router.fields import at_most, error_message, player_id, short_text
from rankband_router.homes import Homes
from rankband_router.patience import WAIT_S, NoTime
from rankband_router.places import Places
from rankband_router.results import write_results
from rankband_router.rows import encoded
from rankband_router.run_rows import result_rows, suits
from rankband_router.standings import find_standings
from rankband_router.submissions import Packed, Packer, Stamps

# Calls with up to this many submissions, such as a match's, are answered in bursts.
_MATCH_SIZE_MAX = 200
_Single = tuple[api.SubmitScoreRequest, str]  # with its caller
_Match = tuple[api.SubmitScoresRequest, str]


class _PartlySent(NamedTuple):
    packer: Packer
    writes: list[Write]
    outcomes: list[Outcome]


class Writes:
    def __init__(self, context: Context, targets: Targets, homes: Homes, places: Places) -> None:
        self._view = context.view
        self._failed = context.meters.scores_failed
        self._targets = targets
        self._homes = homes
        self._places = places
        self._stamps = Stamps(context)
        self._room = Room(context.view)
        self._signatures = Signatures(context.view, targets)
        self.singles = Bursts(_kind_of_single, self._submit_each, writes=True)
        self.matches: Bursts[bool, _Match, api.SubmitScoresResponse | _PartlySent | None]
        self.matches = Bursts(_with_rank, self._submit_matches, lambda match: len(match[0].submissions), writes=True)

    async def submit_score(self, request: api.SubmitScoreRequest) -> api.SubmitScoreResponse:
        return await self.singles((request, current_caller().subject))

    async def _submit_each(
        self, kind: tuple[bool, bool], requests: list[_Single], hurried: bool
    ) -> list[api.SubmitScoreResponse | Failure | NoTime]:
        self._homes.require_room()
        (with_rank, signed), submissions = kind, [request.submission for request, _ in requests]
        if signed:
            await self._signatures.verify_singles(submissions)
        if not hurried:
            await self._targets.learn_of({submission.board for submission in submissions})
        packer = self._packer(len(requests), requests[0][1])
        packed = await _pack(
            packer, api.SubmitScoresRequest(submissions=submissions), [caller for _, caller in requests]
        )
        outcomes = await self._send(packer, packed, 0 if hurried else WAIT_S)
        if rows := await self._rows(packed, outcomes, with_rank):
            return [encoded(api.SubmitScoreResponse, row) for row in rows]
        made = [api.SubmitScoreResponse() for _ in requests]
        failures = await self._report([reply.result for reply in made], packer, packed, outcomes, with_rank)
        replies: list[api.SubmitScoreResponse | Failure | NoTime] = [*made]
        for n, declined in failures.items():
            # The reason is not enough: a write that counted can find its board gone, and its name another's.
            undone = isinstance(outcomes, list) and isinstance(outcomes[n], Declined | None)
            if hurried and undone and declined.reason in PATIENCE_MAY_HELP:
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
            outcomes = await self._homes.write_rest(reply.writes, reply.outcomes)
            return (await self._replies([size], reply.packer, reply.writes, outcomes, request.with_rank))[0]
        return await self._submit_alone(request) if reply is None else reply

    async def _submit_alone(self, request: api.SubmitScoresRequest) -> api.SubmitScoresResponse:
        short_text(request.source, "source", limits.EVENT_ID_BYTES_MAX)
        self._homes.require_room()
        size, only = len(request.submissions), request.only if request.HasField("only") else None
        await self._signatures.verify(request.submissions)
        caller = current_caller().subject
        packer = self._packer(size, caller, request.source, only, request.replace)
        packed = await packer.pack_request(request, limits.BATCH_ENTRIES_MAX)
        if packer.declined:
            self._room.release(packer.held)
            await self._targets.learn_of({submission.board for submission in request.submissions})
            packer = self._packer(size, caller, request.source, only, request.replace)
            packed = await packer.pack_request(request, limits.BATCH_ENTRIES_MAX)
        outcomes = await self._send(packer, packed, WAIT_S)
        return (await self._replies([size], packer, packed, outcomes, request.with_rank))[0]

    async def _submit_matches(
        self, with_rank: bool, requests: list[_Match], hurried: bool
    ) -> Sequence[api.SubmitScoresResponse | _PartlySent | None]:
        """None for a call that must go alone, with nothing done."""
        self._homes.require_room()
        sizes = [len(request.submissions) for request, _ in requests]
        callers = [caller for request, caller in requests for _ in range(len(request.submissions))]
        together, packer = api.SubmitScoresRequest(), self._packer(sum(sizes), callers[0] if callers else "")
        for request, _ in requests:
            together.MergeFrom(request)
        packed, spans = await _pack(packer, together, callers), _spans(sizes)
        if packer.held:  # A new ladder's room is held until all of a call's writes have their outcomes.
            self._room.release(packer.held)
            return [None] * len(requests)
        if packer.declined and isinstance(packed, list):  # A board may only be new to this router.
            sound = [Declined not in map(type, packed[span]) for span in spans]
            replies = iter(await self._submit_matches(with_rank, list(compress(requests, sound)), hurried))
            return [next(replies) if is_sound else None for is_sound in sound]
        outcomes = await self._send(packer, packed, 0)
        if isinstance(outcomes, Records) or None not in outcomes:
            return await self._replies(sizes, packer, packed, outcomes, with_rank)
        writes = cast(list[Write], list(packed))
        return [_PartlySent(packer, writes[span], outcomes[span]) for span in spans]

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

    def _packer(
        self, size: int, caller: str, source: str = "", only: pb.Ladder | None = None, replace: bool = False
    ) -> Packer:
        return Packer(self._view, self._targets, self._room, self._stamps.reserve(size), caller, source, only, replace)

    async def _send(self, packer: Packer, packed: Packed, wait_s: float) -> Outcomes:
        sent = [packer.refusals.get(n, one) for n, one in enumerate(packed)] if packer.declined else packed
        writes = cast(list[Write], [one for one in sent if isinstance(one, Write)] if packer.declined else packed)
        try:
            if isinstance(packed, Run):
                outcomes = await self._homes.write_run(packed, wait_s)
            else:
                outcomes = await self._homes.write(writes, wait_s) if writes else []
        except BaseException:
            self._room.release(packer.held)
            raise
        if packer.held:
            await self._room.settle(packer.held)
        if not packer.declined:
            return outcomes
        rest = iter(outcomes)
        merged = [next(rest) if isinstance(one, Write) else one for one in sent]
        for n in packer.refusals:
            # Unless its home did not hear of it, or it had counted before.
            if isinstance(outcome := merged[n], Declined) and not outcome.message:
                merged[n] = cast(Sequence[Declined], packed)[n]
        return merged

    async def _replies(
        self, sizes: list[int], packer: Packer, packed: Packed, outcomes: Outcomes, with_rank: bool
    ) -> list[api.SubmitScoresResponse]:
        """For calls of these sizes, whose submissions were packed together."""
        if rows := await self._rows(packed, outcomes, with_rank):
            return [encoded(api.SubmitScoresResponse, b"".join(rows[at])) for at in _spans(sizes)]
        replies, results = [api.SubmitScoresResponse() for _ in sizes], list[api.SubmitResult]()
        for reply, size in zip(replies, sizes, strict=True):
            results += starmap(reply.results.add, repeat((), size))
        for n, declined in (await self._report(results, packer, packed, outcomes, with_rank)).items():
            self._failed[declined.reason] += 1
            results[n].error.CopyFrom(error_message(declined.reason, declined.message))
        return replies

    async def _report(
        self, results: list[api.SubmitResult], packer: Packer, packed: Packed, outcomes: Outcomes, with_rank: bool
    ) -> dict[int, Declined]:
        """Fills in the results, but for those that failed, which it gives by index."""
        boards = self._boards(packed)
        failures, wanted = await write_results(results, packed, outcomes, packer.missed, boards, with_rank)
        if moves := {ladder: columns[1:] for ladder, columns in wanted.items()}:
            async for standings in find_standings(moves, boards, self._places):
                standings.write(wanted[standings.target.name][0])
        return failures

    def _boards(self, packed: Packed) -> dict[str, Board]:
        """A copy, since a board may be deleted between the steps of a reply."""
        ids, known = {one.board for one in packed if isinstance(one, Write)}, self._view.boards_by_id
        return {board_id: known[board_id] for board_id in ids if board_id in known}

    async def _rows(self, packed: Packed, outcomes: Outcomes, with_rank: bool) -> list[bytes] | None:
        """The results, encoded, if they are a large run's."""
        if not (isinstance(packed, Run) and isinstance(outcomes, Records)):
            return None
        boards, columns = self._boards([packed.like]), zip(outcomes.befores, outcomes.afters, strict=True)
        if not ((board := boards.get(packed.like.board)) and suits(board, len(packed))):
            return None
        moves = dict(zip(outcomes.ladders, [(packed.players, *records, ()) for records in columns], strict=True))
        standings = [one async for one in find_standings(moves, boards, self._places)] if with_rank else ()
        return result_rows(board, outcomes, standings)


def _spans(sizes: list[int]) -> list[slice]:
    return list(starmap(slice, pairwise(accumulate(sizes, initial=0))))


async def _pack(packer: Packer, together: api.SubmitScoresRequest, callers: list[str]) -> Packed:
    """Each write is journaled under its own caller, and a run has only one."""
    if len(set(callers)) <= 1:
        return await packer.pack_request(together)
    packed = await packer.pack_all(together.submissions)
    for write, caller in zip(packed, callers, strict=True):
        if isinstance(write, Write):
            write.caller = caller
    return packed


def _kind_of_single(single: _Single) -> tuple[bool, bool]:
    """Those that are not signed do not wait for the checks of those that are."""
    return single[0].with_rank, bool(single[0].submission.signature)


def _with_rank(match: _Match) -> bool:
    return match[0].with_rank
