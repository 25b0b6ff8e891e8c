"""The calls of LeaderboardService that rank given players or scores."""

from collections.abc import Sequence

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.auth.caller import current_caller
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.keys import END
from rankband_core.names import board_of, ladder_parts
from rankband_core.targets import Target, Targets
from rankband_router import fields
from rankband_router.fields import at_most, known_precision, packed_score, player_id
from rankband_router.homes import Homes
from rankband_router.patience import bands_not_ready, home_not_ready
from rankband_router.places import Places
from rankband_router.tokens import decode_token, encode_token

_PROFILE_SIZE_DEFAULT = 100


# Where the answer goes; the ladder; the player, or b"" for a newcomer; and a newcomer's score, or the player's record
# if it is known already. A named tuple would cost a tenth of the whole answer.
_Question = tuple[api.Rank, Target, bytes, bytes | None]


class Ranks:
    def __init__(self, context: Context, targets: Targets, homes: Homes, places: Places) -> None:
        self._view = context.view
        self._targets = targets
        self._homes = homes
        self._places = places

    async def get_rank(self, request: api.GetRankRequest) -> api.GetRankResponse:
        reply, target = api.GetRankResponse(), await self._targets.find(request.ladder)
        await self._answer([(reply.rank, target, player_id(request.player), None)], request.precision, True)
        _raise_if_failed(reply.rank)
        return reply

    async def get_rank_for_score(self, request: api.GetRankForScoreRequest) -> api.GetRankForScoreResponse:
        reply, target = api.GetRankForScoreResponse(), await self._targets.find(request.ladder)
        score = packed_score(target.board, request.score, request.subscores)
        await self._answer([(reply.rank, target, b"", score)], request.precision, False)
        _raise_if_failed(reply.rank)
        return reply

    async def get_ranks(self, request: api.GetRanksRequest) -> api.GetRanksResponse:
        at_most(len(request.queries), "queries", limits.RANK_QUERIES_MAX)
        queries = request.queries[:]
        own_ladders = [query.ladder for query in queries if query.HasField("ladder")]
        await self._targets.learn_of({ladder.board for ladder in (request.ladder, *own_ladders)})
        reply, questions, usual = api.GetRanksResponse(), [], None
        new_answer = reply.ranks.add
        for query in queries:
            answer = new_answer()
            try:
                if own_ladders and query.HasField("ladder"):
                    target = self._targets.choose(self._targets.known_board(query.ladder.board), query.ladder)
                else:
                    target = usual = usual or self._targets.choose(
                        self._targets.known_board(request.ladder.board), request.ladder
                    )
                questions.append(_question(answer, target, query))
            except Failure as failure:
                _fail(answer, failure)
        await self._answer(questions, request.precision, request.with_details)
        return reply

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
        reply, questions = api.ListPlayerEntriesResponse(), []
        if len(ordered) > size:
            reply.next_page_token = encode_token(ordered[size - 1][0])
        for _, name in ordered[:size]:
            target = self._targets.named(boards[board_of(name)], name)
            answer = reply.entries.add(ladder=target.message).rank
            questions.append((answer, target, player, profile.records[name]))
        await self._answer(questions, api.PRECISION_UNSPECIFIED, True, profile.stale)
        if profile.name:
            for item in reply.entries:
                if item.rank.HasField("entry"):
                    item.rank.entry.display_name = profile.name.decode()
        return reply

    async def _answer(
        self, questions: Sequence[_Question], precision: api.Precision.ValueType, details: bool, stale: bool = False
    ) -> None:
        exact = known_precision(precision) == api.PRECISION_EXACT
        asks = [(target.name, player) for _, target, player, record in questions if record is None]
        found, names, found_stale = await self._homes.lookup_named(asks, details) if asks else ([], {}, False)
        stale |= found_stale
        looked_up, known, keys = iter(found), [], []
        for answer, target, player, given in questions:
            record = next(looked_up) if given is None else given
            if record is None or (stale and exact):
                _fail(answer, home_not_ready())
                continue
            # A newcomer comes after those who have the score. For a player with no record, only the total is wanted.
            key = record and target.layout.key(record, player) if player else record + END[:9]
            known.append((answer, target, player, record))
            keys.append((target.name, key[: target.place_end], 0))
        places = await self._places.of(keys, precision) if keys else []
        for (answer, target, player, record), place in zip(known, places, strict=True):
            if place is None:
                _fail(answer, bands_not_ready())
                continue
            total = place.total if player else place.total + 1
            if record:
                entry = answer.entry
                entry.player, entry.rank = player.decode(), place.rank
                fields.write_score(entry, target.layout, record)
                if details and player:
                    fields.write_details(entry, target.layout, record, names.get(player))
                if total < place.rank:
                    total = place.rank
                answer.top_percent = 100 * place.rank / total
                if bounds := place.estimate:
                    estimate = answer.estimate
                    estimate.rank_min, estimate.rank_max = bounds.rank_min, min(bounds.rank_max, total)
                    estimate.age_s = bounds.age_s
            answer.total, answer.exact = total, place.exact and not stale
            if target.period_end_us is not None:
                answer.period_end_us = target.period_end_us


def _question(answer: api.Rank, target: Target, query: api.RankQuery) -> _Question:
    if not query.HasField("score"):
        return answer, target, player_id(query.player), None
    if query.player:
        raise invalid("score", "cannot be given with a player")
    return answer, target, b"", packed_score(target.board, query.score, query.subscores)


def _fail(answer: api.Rank, failure: Failure) -> None:
    answer.error.CopyFrom(fields.error_message(failure.reason, str(failure)))


def _raise_if_failed(answer: api.Rank) -> None:
    if answer.HasField("error"):
        raise Failure(Reason(answer.error.reason), answer.error.message)
