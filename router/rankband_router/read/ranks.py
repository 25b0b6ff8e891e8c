"""The calls of LeaderboardService that rank given players or scores."""

from collections.abc import Sequence
from itertools import islice, repeat, starmap
from operator import attrgetter

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Target, Targets, target_named
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.names import board_of, ladder_parts
from rankband_core.server.auth.caller import current_caller
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.columns import Columns
from rankband_router.codec.fields import at_most, known_precision, packed_score, player_id
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.codec.rows import encoded
from rankband_router.read.estimates import estimated_rows
from rankband_router.read.questions import Asked, Questions, fail
from rankband_router.scheduler.bursts import Bursts
from rankband_router.scheduler.retry import WAIT_S, NoTime, home_not_ready

_PROFILE_SIZE_DEFAULT = 100
_PLAIN = Columns(api.GetRanksRequest, "queries", "player", "score")


class Ranks:
    def __init__(self, context: Context, targets: Targets, homes: Homes, places: RankResolver) -> None:
        self._view = context.view
        self._targets = targets
        self._homes = homes
        self._places = places
        # A period that is named may be in the store, which calls about others must not wait for.
        self.get_rank = Bursts(attrgetter("precision", "ladder.period"), self._get_each)

    async def _get_each(
        self, kind: tuple[api.Precision.ValueType, str], requests: list[api.GetRankRequest], no_wait: bool
    ) -> list[api.GetRankResponse | Failure]:
        targets = await self._targets.find_each([request.ladder for request in requests], no_wait)
        replies, asked = [api.GetRankResponse() for _ in requests], Asked()
        answers = [reply.rank for reply in replies]
        for request, target, answer in zip(requests, targets, answers, strict=True):
            try:
                if isinstance(target, Failure):
                    raise target.with_traceback(None)
                asked.player(answer, target, player_id(request.player))
            except Failure as failure:
                fail(answer, failure)
        await self._answer(asked, kind[0], True, no_wait)
        return [_failure(answer) or reply for answer, reply in zip(answers, replies, strict=True)]

    async def get_rank_for_score(self, request: api.GetRankForScoreRequest) -> api.GetRankForScoreResponse:
        reply, asked, target = api.GetRankForScoreResponse(), Asked(), await self._targets.find(request.ladder)
        asked.score(reply.rank, target, packed_score(target.board, request.score, request.subscores))
        await self._answer(asked, request.precision, False)
        if failure := _failure(reply.rank):
            raise failure
        return reply

    async def get_ranks(self, request: api.GetRanksRequest) -> api.GetRanksResponse:
        at_most(len(request.queries), "queries", limits.RANK_QUERIES_MAX)
        reply, asked, columns = api.GetRanksResponse(), Asked(), _PLAIN.of(request)
        if len(columns) == 1 and max(map(len, columns.get("player", [b""]))) <= limits.PLAYER_BYTES_MAX:
            [target] = await self._targets.find_each([request.ladder], no_wait=False)
            if isinstance(target, Target):
                approximate, scores = request.precision == api.PRECISION_APPROXIMATE, columns.get("score", [])
                if approximate and (estimated := estimated_rows(target, scores, self._places)):
                    return await self._complete(target, scores, *estimated)
                asked.alike(list(starmap(reply.ranks.add, repeat((), len(request.queries)))), target, columns)
        if not reply.ranks:
            await self._read_queries(request, reply, asked)
        await self._answer(asked, request.precision, request.with_details)
        return reply

    async def _complete(
        self, target: Target, scores: list[int], rows: list[bytes], indexes: list[int]
    ) -> api.GetRanksResponse:
        """Puts answers from the bands in place of some estimates."""
        asked, parts = Asked(), {n: api.GetRanksResponse() for n in indexes}
        for n, part in parts.items():
            asked.score(part.ranks.add(), target, target.layout.pack(scores[n]))
        await self._answer(asked, api.PRECISION_UNSPECIFIED, False)
        for n, part in parts.items():
            rows[n] = part.SerializeToString()
        return encoded(api.GetRanksResponse, b"".join(rows))

    async def _read_queries(self, request: api.GetRanksRequest, reply: api.GetRanksResponse, asked: Asked) -> None:
        queries = request.queries[:]
        own_ladders: dict[int, pb.Ladder] = {n: one.ladder for n, one in enumerate(queries) if one.HasField("ladder")}
        usual, *own = await self._targets.find_each([request.ladder, *own_ladders.values()], no_wait=False)
        targets = [usual] * len(queries)
        for n, target in zip(own_ladders, own, strict=True):
            targets[n] = target
        new_answer = reply.ranks.add
        for query, target in zip(queries, targets, strict=True):
            answer = new_answer()
            try:
                if isinstance(target, Failure):
                    raise target.with_traceback(None)
                if not query.HasField("score"):
                    asked.player(answer, target, player_id(query.player))
                elif query.player:
                    raise invalid("score", "cannot be given with a player")
                else:
                    asked.score(answer, target, packed_score(target.board, query.score, query.subscores))
            except Failure as failure:
                fail(answer, failure)

    async def list_player_entries(self, request: api.ListPlayerEntriesRequest) -> api.ListPlayerEntriesResponse:
        player = player_id(request.player)
        size = at_most(request.page_size, "page_size", limits.PAGE_SIZE_MAX) or _PROFILE_SIZE_DEFAULT
        after = decode_token(request.page_token, tuple[str, str, str]) if request.page_token else ()
        only = await self._targets.board(request.board) if request.board else None
        profile = await self._homes.profile(player)
        if profile.stale and not profile.records:
            raise home_not_ready()
        await self._view.catch_up(profile.revision)
        boards, caller = self._view.boards_by_id, current_caller()
        ordered = sorted(
            (order, name)
            for name in profile.records
            if not self._view.dropped(name) and (only is None or only.id == board_of(name))
            if (order := (boards[board_of(name)].name, *ladder_parts(name)[1:])) > after and caller.may_use(order[0])
        )
        reply, asked = api.ListPlayerEntriesResponse(), Asked()
        if len(ordered) > size:
            reply.next_page_token = encode_token(ordered[size - 1][0])
        for _, name in ordered[:size]:
            target = target_named(boards[board_of(name)], name)
            answer = reply.entries.add(ladder=target.message).rank
            asked.player(answer, target, player).found([profile.records[name]])
        await self._rank(list(asked.players.values()), api.PRECISION_UNSPECIFIED, profile.stale, {player: profile.name})
        return reply

    async def _answer(
        self, asked: Asked, precision: api.Precision.ValueType, details: bool, no_wait: bool = False
    ) -> None:
        exact = known_precision(precision) == api.PRECISION_EXACT
        if players := list(asked.players.values()):
            asks = [(name, player) for name, questions in asked.players.items() for player in questions.players]
            records, names, stale = await self._homes.lookup_named(asks, details, 0 if no_wait else WAIT_S)
            if stale and no_wait:
                raise NoTime
            found = iter([None] * len(asks) if stale and exact else records)
            for questions in players:
                questions.found(list(islice(found, len(questions.players))))
        else:
            names, stale = {}, False
        await self._rank([*players, *asked.scores.values()], precision, stale, names if details else None, no_wait)

    async def _rank(
        self,
        groups: Sequence[Questions],
        precision: api.Precision.ValueType,
        stale: bool,
        names: dict[bytes, bytes] | None,
        no_wait: bool = False,
    ) -> None:
        groups = [questions for questions in groups if questions.answers]
        asks = [questions.ask() for questions in groups]
        rankings = await self._places.of(asks, precision, no_wait=no_wait) if asks else []
        for questions, ranking in zip(groups, rankings, strict=True):
            questions.write(ranking, stale, names)


def _failure(answer: api.Rank) -> Failure | None:
    return Failure(Reason(answer.error.reason), answer.error.message) if answer.HasField("error") else None
