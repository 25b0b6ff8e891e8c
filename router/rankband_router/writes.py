"""The calls of LeaderboardService that change scores."""

from collections.abc import Iterable, Sequence
from itertools import count, repeat, starmap, takewhile
from typing import cast

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.auth.caller import current_caller
from rankband_core.calls import Declined, Duplicate, Outcome, Ruling
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.formats import Action, Effect, Write
from rankband_core.names import board_of, is_ladder, ladder_parts, period_of
from rankband_core.targets import Targets
from rankband_router.bursts import PATIENCE_MAY_HELP, Bursts
from rankband_router.edits import edit, require_open
from rankband_router.evidence import verify_ahead
from rankband_router.feeds import Room
from rankband_router.fields import at_most, error_message, player_id, short_text, write_score
from rankband_router.homes import Homes
from rankband_router.patience import WAIT_S, NoTime, home_not_ready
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
        self.submit_score = Bursts(_kind_of, self._submit_each, writes=True)

    async def _submit_each(
        self, kind: tuple[bool, str], requests: list[api.SubmitScoreRequest], hurried: bool
    ) -> list[api.SubmitScoreResponse | Failure | NoTime]:
        self._homes.require_room()
        (with_rank, caller), submissions = kind, [request.submission for request in requests]
        if not hurried:
            await self._targets.learn_of({submission.board for submission in submissions})
        packer = Packer(self._view, self._targets, self._room, self._stamps.reserve(len(requests)), caller)
        packed = packer.pack_all(submissions)
        outcomes = await self._send(packer, packed, 0 if hurried else WAIT_S)
        made = [api.SubmitScoreResponse() for _ in requests]
        failures = await self._report(packer, packed, outcomes, [reply.result for reply in made], with_rank)
        replies: list[api.SubmitScoreResponse | Failure | NoTime] = [*made]
        for n, declined in failures.items():
            # The reason is not enough: a write that counted can find its board gone, and its name another's.
            if hurried and declined.reason in PATIENCE_MAY_HELP and isinstance(outcomes[n], Declined | None):
                replies[n] = NoTime()
            else:
                replies[n] = Failure(declined.reason, declined.message)
                self._failed[declined.reason] += 1
        return replies

    async def submit_scores(self, request: api.SubmitScoresRequest) -> api.SubmitScoresResponse:
        size = at_most(len(request.submissions), "submissions", limits.SUBMISSIONS_MAX)
        short_text(request.source, "source", limits.EVENT_ID_BYTES_MAX)
        self._homes.require_room()
        only = request.only if request.HasField("only") else None
        await verify_ahead(self._view, self._targets, request.submissions, size)

        def pack() -> tuple[Packer, Sequence[Write | Declined]]:
            now_us, caller = self._stamps.reserve(size), current_caller().subject
            packer = Packer(
                self._view, self._targets, self._room, now_us, caller, request.source, only, request.replace
            )
            return packer, packer.pack_request(request)

        packer, packed = pack()
        if packer.declined:
            self._room.release(packer.held)
            await self._targets.learn_of({submission.board for submission in request.submissions})
            packer, packed = pack()
        outcomes = await self._send(packer, packed, WAIT_S)
        reply = api.SubmitScoresResponse()
        results = starmap(reply.results.add, repeat((), size))
        for n, declined in (await self._report(packer, packed, outcomes, results, request.with_rank)).items():
            self._failed[declined.reason] += 1
            reply.results[n].error.CopyFrom(error_message(declined.reason, declined.message))
        return reply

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

    async def _send(self, packer: Packer, packed: Sequence[Write | Declined], wait_s: float) -> list[Outcome]:
        writes = cast(list[Write], [one for one in packed if isinstance(one, Write)] if packer.declined else packed)
        try:
            outcomes = await self._homes.write(writes, wait_s) if writes else []
        except BaseException:
            self._room.release(packer.held)
            raise
        if packer.held:
            await self._room.settle(packer.held)
        if not packer.declined:
            return outcomes
        rest = iter(outcomes)
        return [next(rest) if isinstance(one, Write) else one for one in packed]

    async def _report(
        self,
        packer: Packer,
        packed: Sequence[Write | Declined],
        outcomes: list[Outcome],
        results: Iterable[api.SubmitResult],
        with_rank: bool,
    ) -> dict[int, Declined]:
        """Fills in the results, but for those that failed, which it gives by index."""
        boards, board_id, board = self._view.boards_by_id, "", None
        fed: list[Fed] = []
        failures: dict[int, Declined] = {}
        # Only those with a `Declined` for an outcome are not writes.
        for n, write, effects, result in zip(count(), cast(list[Write], packed), outcomes, results):
            if effects is None or type(effects) is Declined:
                failures[n] = _explained(effects or _NO_HOME, packer.missed.get(id(write), ()))
                continue
            if write.board != board_id:
                board = boards.get(board_id := write.board)
            if board is None:
                failures[n] = _NO_BOARD
                continue
            duplicate = False
            if not isinstance(effects, list):
                assert isinstance(effects, Duplicate | Ruling)
                if ruling := effects if isinstance(effects, Ruling) else effects.ruling:
                    skipped = _skipped(write, ruling.effects) if ruling.effects else []
                    write_ruling(result, board, ruling, [*packer.missed.get(id(write), ()), *skipped])
                    continue
                effects, duplicate = effects.effects, True
                result.duplicate = True
            if board.segments.exclusive:
                # The ladders that were fed come first; then the memberships, and what moved with them.
                effects = list(takewhile(lambda effect: is_ladder(effect[0]), effects))
            if (packer.missed or len(effects) < len(write.ladders)) and not duplicate:
                result.missed_periods.extend([*packer.missed.get(id(write), ()), *_skipped(write, effects)])
            if not effects:
                continue
            write_score(result, layout := board.columns, effects[0][2])
            for _, before, after in effects:
                if before[: layout.reached_end] != after[: layout.reached_end]:
                    result.changed = True
                    break
            if with_rank:
                fed.append((result, write.player, effects, duplicate))
        if fed:
            await add_standings(fed, lambda ladder: boards.get(board_of(ladder)), self._places)
        return failures


def _kind_of(request: api.SubmitScoreRequest) -> tuple[bool, str]:
    return request.with_rank, current_caller().subject


def _skipped(write: Write, effects: list[Effect]) -> list[str]:
    """The periods that began to close while a write was on its way."""
    fed = {period_of(ladder) for ladder, _, _ in effects}
    return list(dict.fromkeys(ladder_parts(ladder)[1] for ladder in write.ladders if period_of(ladder) not in fed))


def _explained(declined: Declined, missed: tuple[str, ...]) -> Declined:
    if declined.reason is Reason.PERIOD_CLOSED and missed:
        return Declined(declined.reason, f"time_us: is too late for {', '.join(missed)}; the board's grace has passed")
    return declined
