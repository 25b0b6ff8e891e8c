"""The calls of LeaderboardService that sum a period up: ListSegments and ListTiers."""

from functools import partial
from heapq import nsmallest

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Target, Targets, check_window
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.keys import END
from rankband_core.model.names import ladder_parts, period_name
from rankband_core.peers.band_queries import in_groups
from rankband_core.peers.positions import PositionQuery, Positions
from rankband_router.backends.bands import Bands
from rankband_router.backends.closed import Finals
from rankband_router.codec.fields import at_most
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.scheduler.retry import bands_not_ready, retrying


class Summaries:
    def __init__(self, context: Context, targets: Targets, bands: Bands, finals: Finals) -> None:
        self._context = context
        self._view = context.view
        self._targets = targets
        self._bands = bands
        self._finals = finals

    async def list_segments(self, request: api.ListSegmentsRequest) -> api.ListSegmentsResponse:
        if request.ladder.segment:
            raise invalid("ladder.segment", "cannot be given, as the call lists them")
        board, view = await self._targets.board(request.ladder.board), self._view
        size = at_most(request.page_size, "page_size", limits.SEGMENTS_PAGE_MAX) or limits.SEGMENTS_PAGE_MAX
        [after] = decode_token(request.page_token, tuple[str]) if request.page_token else [""]
        period = self._targets.period(board, request.ladder)
        await view.sync()  # Another router may have begun a segment a moment ago.
        name = period_name(board.id, period.name)
        reply = api.ListSegmentsResponse(ladder=pb.Ladder(board=board.name, window=period.window, period=period.name))
        if (entry := view.periods.get(name)) and entry.state == "expired":
            raise Failure(Reason.PERIOD_EXPIRED, f"ladder.period: {period.name} is past the retention of {board.name}")
        totals: dict[str, int] = {}
        if self._finals.has(name + "/"):
            closed = await self._finals.period(name, request.revision)
            totals = {ladder: final.count for ladder, final in (await closed.ladders()).items()}
            reply.revision = closed.revision
        elif name not in view.ladders_of:
            check_window(board, period.window)
        known = [*totals] or [*view.ladders_of.get(name, ())]
        ladders = nsmallest(size + 1, (one for one in known if one > f"{name}/{after}"))
        if len(ladders) > size:
            reply.next_page_token = encode_token((ladder_parts(ladders[size - 1])[2],))
        if not totals:
            found = await retrying(self._context, partial(self._ask, [PositionQuery(one, []) for one in ladders]))
            totals = {ladder: positions.total for ladder, positions in zip(ladders, found, strict=True)}
        reply.segments.extend(
            api.Segment(name=ladder_parts(one)[2], total=totals[one]) for one in ladders[:size] if totals[one]
        )
        return reply

    async def list_tiers(self, request: api.ListTiersRequest) -> api.ListTiersResponse:
        return await retrying(self._context, partial(self._attempt_tiers, await self._targets.find(request.ladder)))

    async def _attempt_tiers(self, target: Target, left_s: float) -> api.ListTiersResponse:
        layout, tiers = target.layout, target.board.tiers
        scores = [tier.score for tier in target.board.definition.tiers if tier.HasField("score")]
        [found] = await self._ask(
            [PositionQuery(target.name, [layout.cut_before_score(one) + END for one in scores])], 0
        )
        reply, reaching = api.ListTiersResponse(total=found.total, ladder=target.message), iter(found.before)
        for tier, last_rank in zip(tiers.tiers, tiers.last_ranks(found.total), strict=True) if tiers else ():
            if tier.HasField("score"):
                reply.tiers.add(name=tier.name, last_rank=next(reaching), min_score=tier.score)
            else:
                reply.tiers.add(name=tier.name, last_rank=min(last_rank, found.total))
        by_rank = [cutoff for cutoff in reply.tiers if cutoff.last_rank and not cutoff.HasField("min_score")]
        lasts = [last async for last in in_groups(lambda one: self._last_key(target, one.last_rank), by_rank)]
        for cutoff, (key, _) in zip(by_rank, lasts, strict=True):
            if key:
                cutoff.min_score = layout.score(key)
        reply.exact = not any(found.estimates) and all(exact for _, exact in lasts)
        return reply

    async def _last_key(self, target: Target, rank: int) -> tuple[bytes, bool]:
        """That of the last player up to this position, and whether it is exact. Final standings may have a gap."""
        ladder = self._view.ladders.get(target.name)
        if (key := await self._bands.key_at(target.name, rank)) is None:
            raise bands_not_ready()
        # The tail may begin within the live top while a refill is due, and may move at any time.
        exact = ladder is None or key <= ladder.live.end
        while key:
            [found] = await self._ask([PositionQuery(target.name, [], [(key, -1)])], 0)
            keys, key = found.runs[0] or ((), b"")
            exact &= all(age_s is None for age_s in found.ages_s)
            if keys:
                return keys[0], exact
        return b"", exact

    async def _ask(self, asks: list[PositionQuery], left_s: float) -> list[Positions]:
        found, _ = await self._bands.ask(asks, exact=True, patient=True)
        if any(positions.gap for positions in found):
            raise bands_not_ready()
        return found
