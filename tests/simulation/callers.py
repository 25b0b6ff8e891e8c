"""Calls of the public API, each recorded in the history as succeeded, failed or unknown."""

import asyncio
from dataclasses import replace
from itertools import count

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import audit_pb2 as audit
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure, Reason
from rankband_core.model.keys import unpack_time
from rankband_core.model.names import ladder_name
from tests.simulation.cluster import ROUTERS, Cluster
from tests.simulation.model import ALL_TIME, Attempt, Erasure, History, Ladder, Placed, Reading, Rules, Sighting

_OUTCOMES = {
    Reason.SCORE_OVERFLOW: "overflow",
    Reason.PLAYER_ERASED: "erased",
    Reason.OUTCOME_UNKNOWN: "unknown",
    Reason.NOT_READY: "refused",
    Reason.OVERLOADED: "refused",
    Reason.BOARD_NOT_FOUND: "refused",
}
_RETRY_S = 0.3


class Callers:
    def __init__(self, world):
        self.world = world
        self.history = History()
        self.cluster = Cluster(world, self._note_stamps)
        self.routers = ROUTERS
        self.excuses = []  # more reasons that any call may fail for
        self._attempts = {}
        self._labels = count()

    def _note_stamps(self, writes):
        for write in writes:
            if attempt := self._attempts.get(write.metadata.decode()):
                attempt.stamp = unpack_time(write.time)

    async def call(self, method, request, expected=()):
        """The reply, or the reason why there is none."""
        try:
            return await self.cluster.call(self.world.random.choice(self.routers), method, request)
        except Failure as failure:
            self.world.note("failed", method, failure.reason, failure)
            if failure.reason not in (*_OUTCOMES, *expected, *self.excuses):
                raise
            return failure.reason

    async def insist(self, attempt):
        while not (result := await attempt()):
            await asyncio.sleep(_RETRY_S)
        return result

    async def create(self, definition):
        """True once the board is in effect."""
        request = admin.CreateBoardRequest(board=definition)
        reply = await self.call("CreateBoard", request, [Reason.BOARD_EXISTS])
        board = self.cluster.view.boards.get(definition.name)
        if not board or (isinstance(reply, Reason) and reply != Reason.BOARD_EXISTS):
            return False
        rules = self.history.rules[definition.name] = Rules(definition)
        zero = board.columns.nothing
        rules.lot = lambda ladder, player: board.layout(ladder_name(board.id, *ladder)).key(zero, player.encode())
        return True

    def _begin(self, board, player, write):
        attempt = replace(write, label=f"#{next(self._labels)}", began=self.world.instant())
        self._attempts[attempt.label] = attempt
        return self.history.add(board, player, attempt)

    def _end(self, attempt, result):
        """True if its caller knows what became of it."""
        if isinstance(result, api.SubmitResult) and result.HasField("error"):
            result = Reason(result.error.reason)
        if isinstance(result, Reason):
            attempt.outcome = _OUTCOMES[result]
        else:
            attempt.outcome = "duplicate" if result.duplicate else "applied"
            if attempt.action != "delete" and result.HasField("score"):
                attempt.shown, attempt.missed = _score(result), tuple(result.missed_periods)
        if known := attempt.outcome not in ("unknown", "refused"):
            attempt.ended = self.world.instant()
        self.world.note(attempt.outcome, attempt)
        return known

    async def submit(self, board, player, write):
        attempt = self._begin(board, player, write)
        request = api.SubmitScoreRequest(
            submission=_submission(board, player, attempt), with_rank=self.world.chance(0.3)
        )
        reply = await self.call("SubmitScore", request)
        result = reply if isinstance(reply, Reason) else reply.result
        self._note_standings(board, player, attempt, result)
        return self._end(attempt, result)

    def _note_standings(self, board, player, attempt, result):
        for standing in () if isinstance(result, Reason) else result.standings:
            if standing.HasField("rank"):
                placed = [Placed(player, _score(standing), standing.rank)]
                ladder = Ladder(standing.ladder.period, standing.ladder.segment)
                self._read(board, ladder, attempt.began, placed, standing)

    async def submit_all(self, writes, source=""):
        """Takes a board, a player and a write for each."""
        attempts = [self._begin(*write) for write in writes]
        submissions = [_submission(*write[:2], attempt) for write, attempt in zip(writes, attempts, strict=True)]
        request = api.SubmitScoresRequest(
            submissions=submissions, source=source, replace=attempts[0].action == "replace"
        )
        request.with_rank = self.world.chance(0.3)
        reply = await self.call("SubmitScores", request)
        results = [reply] * len(writes) if isinstance(reply, Reason) else reply.results
        for (board, player, _), attempt, result in zip(writes, attempts, results, strict=True):
            self._note_standings(board, player, attempt, result)
        return all(list(map(self._end, attempts, results)))

    async def delete(self, board, player, write):
        attempt = self._begin(board, player, write)
        request = api.DeleteScoreRequest(ladder=pb.Ladder(board=board), player=player, event_id=write.identity)
        return self._end(attempt, await self.call("DeleteScore", request))

    async def erase(self, player):
        """Returns when it is acknowledged. `hear_of` must follow."""

        async def send():
            return not isinstance(await self.call("ErasePlayer", audit.ErasePlayerRequest(player=player)), Reason)

        attempt = Attempt("erase", began=self.world.instant())
        self.history.erasures[player] = Erasure(attempt)
        await self.insist(send)
        attempt.outcome, attempt.ended = "applied", self.world.instant()
        self.world.note("erasure", player)

    async def hear_of(self, player):
        await self.cluster.routers_caught_up()
        self.history.erasures[player].heard = self.world.instant()

    async def ranks(self, board, players, ladder=ALL_TIME, exact=False, final=False):
        """True if every answer was exact."""
        named, began = _named(board, ladder), self.world.instant()
        queries = [api.RankQuery(player=player) for player in players]
        request = api.GetRanksRequest(ladder=named, queries=queries, with_details=True, precision=_precision(exact))
        if isinstance(reply := await self.call("GetRanks", request), Reason):
            return False
        for player, rank in zip(players, reply.ranks, strict=True):
            entry = rank.entry if rank.HasField("entry") else None
            if rank.exact:
                seen = entry and (_score(entry), entry.time_us, entry.metadata)
                self.history.add(board, player, Sighting(ladder, began, self.world.instant(), seen, final))
            if not rank.HasField("error"):
                self._read(board, ladder, began, _placed([entry] if entry else []), rank, insisted=exact)
        return all(rank.exact for rank in reply.ranks)

    async def page(self, board, size, ladder=ALL_TIME, exact=False, offset=0, after=None, before=None):
        """By rank, or after or before another page."""
        named, began = _named(board, ladder), self.world.instant()
        request = api.ListEntriesRequest(ladder=named, page_size=size, precision=_precision(exact), with_details=exact)
        if after:
            request.page_token, how = after.next_page_token, {"after": _placed(after.entries)[-1]}
        elif before:
            request.page_token, how = before.previous_page_token, {"backward": True}
        else:
            request.from_rank, how = offset + 1, {"offset": offset}
        if isinstance(reply := await self.call("ListEntries", request), Reason):
            return None
        self._read(board, ladder, began, _placed(reply.page.entries), reply.page, insisted=exact, size=size, **how)
        return reply.page

    async def around(self, board, player, above, below, ladder=ALL_TIME, exact=False):
        named, began = _named(board, ladder), self.world.instant()
        request = api.ListAroundRequest(
            ladder=named, player=player, above=above, below=below, precision=_precision(exact)
        )
        if not isinstance(reply := await self.call("ListAround", request, [Reason.PLAYER_NOT_RANKED]), Reason):
            page = reply.page
            self._read(
                board, ladder, began, _placed(page.entries), page, insisted=exact, size=above + below + 1, backward=True
            )

    async def friends(self, board, players, ladder=ALL_TIME, exact=False):
        named, began = _named(board, ladder), self.world.instant()
        request = api.ListFriendsRequest(ladder=named, player=players[0], friends=players, precision=_precision(exact))
        if not isinstance(reply := await self.call("ListFriends", request), Reason):
            self._read(board, ladder, began, _placed(reply.page.entries), reply.page, insisted=exact)

    def _read(self, board, ladder, began, placed, answer, **how):
        now = self.world.instant()
        reading = Reading(board, ladder, began, now, placed, answer.total, answer.exact, **how)
        self.world.note("exact read" if answer.exact else "marked read", reading)
        self.history.readings.append(reading)


def _named(board, ladder):
    return pb.Ladder(board=board, period=ladder.period, segment=ladder.segment)


def _precision(exact):
    return api.PRECISION_EXACT if exact else api.PRECISION_UNSPECIFIED


def _score(message):
    return (message.score, *message.subscores)


def _placed(entries):
    return [Placed(entry.player, _score(entry), entry.rank) for entry in entries]


def _submission(board, player, attempt):
    score, identity = attempt.score, attempt.identity
    once = {"position": identity[1]} if isinstance(identity, tuple) else {"event_id": identity}
    return api.Submission(
        board=board,
        player=player,
        score=score[0],
        subscores=score[1:],
        time_us=attempt.time,
        metadata=attempt.label,
        segments=[attempt.segment] if attempt.segment else (),
        **once,
    )
