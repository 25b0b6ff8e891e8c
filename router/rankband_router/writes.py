"""The calls of LeaderboardService that change scores."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.auth.caller import current_caller
from rankband_core.calls import Declined, Duplicate, Outcome, Ruling
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.formats import Action, Effect, Write
from rankband_core.keys import pack_time
from rankband_core.names import board_of, is_ladder, ladder_parts, period_of
from rankband_core.targets import Target, Targets
from rankband_router.evidence import verify_ahead
from rankband_router.feeds import Room, span_of
from rankband_router.fields import at_most, error_message, player_id, short_text, write_score
from rankband_router.homes import Homes
from rankband_router.patience import home_not_ready
from rankband_router.places import Places
from rankband_router.rulings import write_ruling
from rankband_router.standings import Fed, add_standings
from rankband_router.submissions import Packer, Stamps

_NO_HOME = Declined(Reason.NOT_READY, str(home_not_ready()))
_NO_BOARD = Declined(Reason.BOARD_NOT_FOUND, "board: it has just been deleted")


class Writes:
    def __init__(self, context: Context, targets: Targets, homes: Homes, places: Places) -> None:
        self._view = context.view
        self._failed = context.meters.scores_failed
        self._targets = targets
        self._homes = homes
        self._places = places
        self._stamps = Stamps(context)
        self._room = Room(context.view)

    async def submit_score(self, request: api.SubmitScoreRequest) -> api.SubmitScoreResponse:
        self._homes.require_room()
        submission = request.submission
        await self._targets.board(submission.board)
        now_us = self._stamps.reserve(1)
        packer = Packer(self._view, self._targets, self._room, now_us)
        writes, reply = [packer.pack(submission, now_us)], api.SubmitScoreResponse()
        await self._report(packer, writes, await self._send(packer, writes), lambda: reply.result, request.with_rank)
        if reply.result.HasField("error"):
            raise Failure(Reason(reply.result.error.reason), reply.result.error.message)
        return reply

    async def submit_scores(self, request: api.SubmitScoresRequest) -> api.SubmitScoresResponse:
        count = at_most(len(request.submissions), "submissions", limits.SUBMISSIONS_MAX)
        short_text(request.source, "source", limits.EVENT_ID_BYTES_MAX)
        only = request.only if request.HasField("only") else None
        self._homes.require_room()
        await verify_ahead(self._view, self._targets, request.submissions, count)

        def pack() -> tuple[Packer, list[Write | Declined], list[Write]]:
            now_us = self._stamps.reserve(count)
            packer = Packer(self._view, self._targets, self._room, now_us, request.source, only, request.replace)
            packed = packer.pack_all(request.submissions)
            return packer, packed, [write for write in packed if isinstance(write, Write)]

        packer, packed, writes = pack()
        if len(writes) < count:
            self._room.release(packer.held)
            await self._targets.learn_of({submission.board for submission in request.submissions})
            packer, packed, writes = pack()
        outcomes = await self._send(packer, writes) if writes else []
        if len(writes) < count:
            rest = iter(outcomes)
            outcomes = [next(rest) if isinstance(write, Write) else write for write in packed]
        reply = api.SubmitScoresResponse()
        await self._report(packer, packed, outcomes, reply.results.add, request.with_rank)
        return reply

    async def delete_score(self, request: api.DeleteScoreRequest) -> api.DeleteScoreResponse:
        ladder, board = request.ladder, await self._targets.board(request.ladder.board)
        now_us, chosen = self._stamps.reserve(1), []
        if ladder.window or ladder.period or ladder.segment:
            chosen.append(self._targets.choose(board, ladder).name)
            if missed := span_of(board, [self._targets.period(board, ladder)], now_us, self._view).missed:
                raise Failure(Reason.PERIOD_CLOSED, f"ladder.period: {missed[0]} has closed, so its ranks are final")
        event_id = short_text(request.event_id, "event_id", limits.EVENT_ID_BYTES_MAX)
        write = Write(
            action=Action.DELETE,
            player=player_id(request.player),
            board=board.id,
            ladders=tuple(chosen),
            score=b"",
            time=pack_time(now_us),
            stamped=True,
            # No text holds this byte, so deleting with a submission's id is not taken for its retry.
            event_id=event_id and b"\xff" + event_id,
            caller=current_caller().subject,
        )
        [outcome] = await self._homes.write([write])
        if isinstance(outcome, Duplicate):
            return api.DeleteScoreResponse(duplicate=True)
        if isinstance(outcome, list):
            return api.DeleteScoreResponse(
                deleted=sum(1 for table, before, _ in outcome if before and is_ladder(table))
            )
        declined = outcome if isinstance(outcome, Declined) else _NO_HOME
        raise Failure(declined.reason, declined.message)

    async def _send(self, packer: Packer, writes: list[Write]) -> list[Outcome]:
        if not packer.held:
            return await self._homes.write(writes)
        try:
            outcomes = await self._homes.write(writes)
        except BaseException:
            self._room.release(packer.held)
            raise
        await self._room.settle(packer.held)
        return outcomes

    async def _report(
        self,
        packer: Packer,
        writes: Sequence[Write | Declined],
        outcomes: list[Outcome],
        new_result: Callable[[], api.SubmitResult],
        with_rank: bool,
    ) -> None:
        boards, fed = self._view.boards_by_id, []
        for write, outcome in zip(writes, outcomes, strict=True):
            result = new_result()
            if isinstance(outcome, list):
                effects = outcome
            elif isinstance(outcome, Duplicate) and not outcome.ruling:
                effects, result.duplicate = outcome.effects, True
            elif isinstance(outcome, Duplicate | Ruling):
                ruling = outcome if isinstance(outcome, Ruling) else outcome.ruling
                assert ruling and isinstance(write, Write)
                if board := boards.get(write.board):
                    skipped = _skipped(write, ruling.effects) if ruling.effects else []
                    write_ruling(result, board, ruling, [*packer.missed.get(id(write), ()), *skipped])
                else:
                    self._fail(result, _NO_BOARD)
                continue
            else:
                self._fail(result, _explained(outcome or _NO_HOME, packer.missed.get(id(write), ())))
                continue
            assert isinstance(write, Write)
            if (board := boards.get(write.board)) is None:
                self._fail(result, _NO_BOARD)
                continue
            layout, duplicate = board.columns, effects is not outcome
            if board.segments.exclusive:
                # The ladders that were fed come first; then the memberships, and what moved with them.
                effects = list(takewhile(lambda effect: is_ladder(effect[0]), effects))
            if (packer.missed or len(effects) < len(write.ladders)) and not duplicate:
                result.missed_periods.extend([*packer.missed.get(id(write), ()), *_skipped(write, effects)])
            if effects:
                write_score(result, layout, effects[0][2])
            for _, before, after in effects:
                if before[: layout.reached_end] != after[: layout.reached_end]:
                    result.changed = True
                    break
            if with_rank:
                fed.append(Fed(result, write.player, effects, duplicate))
        if fed:
            await add_standings(fed, self._target_of, self._places)

    def _fail(self, result: api.SubmitResult, declined: Declined) -> None:
        self._failed[declined.reason] += 1
        result.error.CopyFrom(error_message(declined.reason, declined.message))

    def _target_of(self, name: str) -> Target | None:
        board = self._view.boards_by_id.get(board_of(name))
        return self._targets.named(board, name) if board else None


def _skipped(write: Write, effects: list[Effect]) -> list[str]:
    """The periods that began to close while a write was on its way."""
    fed = {period_of(ladder) for ladder, _, _ in effects}
    return list(dict.fromkeys(ladder_parts(ladder)[1] for ladder in write.ladders if period_of(ladder) not in fed))


def _explained(declined: Declined, missed: tuple[str, ...]) -> Declined:
    if declined.reason is Reason.PERIOD_CLOSED and missed:
        return Declined(declined.reason, f"time_us: is too late for {', '.join(missed)}; the board's grace has passed")
    return declined
