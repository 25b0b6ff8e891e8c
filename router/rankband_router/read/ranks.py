"""The calls of LeaderboardService that rank given players or scores."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain, compress, islice, repeat, starmap

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Target, Targets, target_named
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.boards import Board
from rankband_core.model.costs import STEP_COST, give_way
from rankband_core.model.names import board_of, ladder_parts
from rankband_core.server.auth.caller import current_caller
from rankband_router.backends.group_ranks import precision_for, shown_ranks
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.columns import Columns
from rankband_router.codec.fields import (
    at_most,
    below_live_top,
    checked_player,
    known_precision,
    packed_score,
    player_id,
)
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.read.questions import Question, Questions, by_ladder, fail
from rankband_router.scheduler.retry import Again, home_not_ready, retrying
from rankband_router.scheduler.scheduler import Scheduler

_PROFILE_SIZE_DEFAULT = 100
_COLUMNS = Columns(api.GetRanksRequest, "queries")
# The precision, whether details are wanted, and any period that is named: it may be in the store, which calls about
# other periods must not wait for.
_Kind = tuple[api.Precision.ValueType, bool, str]
_Listed = tuple[tuple[str, ...], str, Board]  # its order in a profile, a ladder, and its board


class Ranks:
    def __init__(self, context: Context, targets: Targets, homes: Homes, places: RankResolver) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets
        self._homes = homes
        self._places = places
        self._scheduler: Scheduler[_Kind, list[Question], None] = Scheduler(context, self._attempt)
        self.close = self._scheduler.close

    async def get_rank(self, request: api.GetRankRequest) -> api.GetRankResponse:
        reply, target = api.GetRankResponse(), await self._targets.find(ladder := request.ladder)
        kind = known_precision(request.precision), True, ladder.period
        await self._scheduler.run(kind, [(answer := reply.rank, target, player_id(request.player), b"")])
        _require(answer)
        return reply

    async def get_rank_for_score(self, request: api.GetRankForScoreRequest) -> api.GetRankForScoreResponse:
        reply, target = api.GetRankForScoreResponse(), await self._targets.find(request.ladder)
        kind = known_precision(request.precision), True, request.ladder.period
        score = _newcomer(target, request.score, request.subscores)
        await self._scheduler.run(kind, [(reply.rank, target, b"", score)])
        _require(reply.rank)
        return reply

    async def get_ranks(self, request: api.GetRanksRequest) -> api.GetRanksResponse:
        count, reply = at_most(len(request.queries), "queries", limits.RANK_QUERIES_MAX), api.GetRanksResponse()
        precision, columns = known_precision(request.precision), _COLUMNS.every(request)
        answers = list(starmap(reply.ranks.add, repeat((), count)))
        ladders = [request.ladder]
        if "ladder" in columns:
            ladders = [query.ladder if query.HasField("ladder") else request.ladder for query in request.queries]
        targets = await self._targets.find_each(ladders) * (1 if "ladder" in columns else count)
        players, scores = columns.get("player") or [b""] * count, columns.get("score") or [None] * count
        asked = []
        for answer, target, player, score, subscores in zip(
            answers, targets, players, scores, columns.get("subscores") or [()] * count, strict=True
        ):
            try:
                if isinstance(target, Failure):
                    raise target.with_traceback(None)
                if score is None:
                    asked.append((answer, target, checked_player(player), b""))
                elif player:
                    raise invalid("score", "cannot be given with a player")
                else:
                    asked.append((answer, target, b"", _newcomer(target, score, subscores)))
            except Failure as failure:
                fail(answer, failure)
        kind = precision, request.with_details, max([ladder.period for ladder in ladders])
        await self._scheduler.run(kind, asked, count)
        return reply

    async def list_player_entries(self, request: api.ListPlayerEntriesRequest) -> api.ListPlayerEntriesResponse:
        return await retrying(self._context, partial(self._attempt_profile, request))

    async def _attempt_profile(
        self, request: api.ListPlayerEntriesRequest, left_s: float
    ) -> api.ListPlayerEntriesResponse:
        player = player_id(request.player)
        size = at_most(request.page_size, "page_size", limits.PAGE_SIZE_MAX) or _PROFILE_SIZE_DEFAULT
        after = decode_token(request.page_token, tuple[str, str, str]) if request.page_token else ()
        only = await self._targets.board(request.board) if request.board else None
        profile = await self._homes.profile(player)
        await self._view.catch_up(profile.revision)
        ordered = await self._first_ladders(list(profile.records), only, after, size + 1)
        reply, asked = api.ListPlayerEntriesResponse(), []
        if len(ordered) > size:
            reply.next_page_token = encode_token(ordered[size - 1][0])
        for _, name, board in ordered[:size]:
            target = target_named(board, name)
            asked.append((reply.entries.add(ladder=target.message).rank, target, player, profile.records[name]))
        await self._rank(by_ladder(asked)[0], api.PRECISION_UNSPECIFIED, profile.stale, {player: profile.name}, left_s)
        if left_s and (again := _again(asked)):
            raise again
        return reply

    async def _first_ladders(
        self, names: list[str], only: Board | None, after: tuple[str, ...], count: int
    ) -> list[_Listed]:
        """In a profile's order. A player may be in every ladder of the cluster, so this goes a step at a time."""
        view, caller, firsts = self._view, current_caller(), list[_Listed]()
        for at in range(0, len(names), STEP_COST):
            if at:
                await give_way()
            for name in names[at : at + STEP_COST]:
                if not view.dropped(name) and (only is None or only.id == board_of(name)):
                    board = view.boards_by_id[board_of(name)]
                    if (order := (board.name, *ladder_parts(name)[1:])) > after and caller.may_use(board.name):
                        firsts.append((order, name, board))
            firsts = sorted(firsts)[:count]
        return firsts

    async def _attempt(self, kind: _Kind, calls: list[list[Question]], left_s: float) -> list[Again | None]:
        """Writes the answers into the calls' replies."""
        (precision, details, _), (players, newcomers) = kind, by_ladder(chain.from_iterable(calls))
        for answer, *_ in calls[0] if len(calls) == 1 else ():
            answer.Clear()  # An earlier attempt may have written it.
        asks = [(questions.target.name, player) for questions in players for player in questions.players]
        records, names, stale = await self._homes.lookup_named(asks, details)
        if stale and len(calls) > 1:  # It may be only one call's home that is.
            raise home_not_ready()
        if stale and precision == api.PRECISION_EXACT:
            records = [None] * len(asks)
        if left_s and len(calls) == 1 and None in records:
            raise home_not_ready()
        found = iter(records)
        for questions in players:
            questions.found(list(islice(found, len(questions.players))))
        whole = await self._rank([*players, *newcomers], precision, stale, names if details else None, left_s)
        return list(map(_again, calls)) if left_s and (None in records or not whole) else [None] * len(calls)

    async def _rank(
        self,
        groups: Sequence[Questions],
        precision: api.Precision.ValueType,
        stale: bool,
        names: dict[bytes, bytes] | None,
        left_s: float,
    ) -> bool:
        """Whether every question got its rank."""
        by_precision: defaultdict[api.Precision.ValueType, list[Questions]] = defaultdict(list)
        for questions in groups:
            if questions.answers:
                by_precision[precision_for(questions.target, precision)].append(questions)
        whole = True
        for own_precision, own in by_precision.items():
            found = await self._places.of([questions.ask() for questions in own], own_precision, left_s)
            for questions, positions in zip(own, found, strict=True):
                questions.write(ranking := shown_ranks(questions.target, positions), stale, names)
                whole &= 0 not in ranking.ranks
                for answer in (
                    compress(questions.answers, ranking.estimates) if precision == api.PRECISION_EXACT else ()
                ):
                    answer.Clear()
                    fail(answer, below_live_top())
        return whole


def _newcomer(target: Target, score: int, subscores: Sequence[int]) -> bytes:
    if target.board.leagues:
        raise invalid("score", f"has no rank by itself, as ranks in {target.board.name} are within a group")
    return packed_score(target.board, score, subscores)


def _again(asked: list[Question]) -> Again | None:
    failed = (answer.error.message for answer, *_ in asked if answer.error.reason == Reason.NOT_READY)
    return next((Again(Reason.NOT_READY, message) for message in failed), None)


def _require(answer: api.Rank) -> None:
    if answer.HasField("error"):
        raise Failure(Reason(answer.error.reason), answer.error.message)
