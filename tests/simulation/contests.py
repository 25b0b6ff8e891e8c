"""A league and a tournament under load, with seasons that close, scores that are held, and voids.

Both boards add, and each of a player's events adds a bit of its own, so a score shows exactly which events it holds.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import audit_pb2 as audit
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import moderation_pb2 as moderation
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure, Reason
from tests.simulation.workload import PLAYERS

LEAGUES, GROUP_SIZE = ("bronze", "silver", "gold"), 3
ENTRANTS, ATTEMPTS = 7, 2
_NOTHING_DONE = (Reason.NOT_READY, Reason.OVERLOADED, Reason.BOARD_NOT_FOUND)
_PASSING = (*_NOTHING_DONE, Reason.OUTCOME_UNKNOWN, Reason.PERIOD_NOT_FINAL)
_REFUSALS = (Reason.TOURNAMENT_FULL, Reason.NO_ATTEMPTS_LEFT, Reason.NOT_JOINED, Reason.PERIOD_CLOSED)


@dataclass
class Event:
    board: str
    player: str
    bit: int
    fate: str = ""  # counted, held, voided, or the reason of a refusal
    unsure: bool = False  # a sending got no answer, so it may yet arrive after a refusal
    held_id: str = ""

    @property
    def id(self):
        return f"bit-{self.bit}"


@dataclass
class Ledger:
    events: list = field(default_factory=list)
    joins: dict = field(default_factory=dict)  # by player: "joined", or the reason of a refusal
    grants: Counter = field(default_factory=Counter)
    groups: list = field(default_factory=list)  # each page that GetLeague gave
    # As they were read at the end: the league's entries by season, at the close and now; and the cup's.
    firsts: list = field(default_factory=list)
    seasons: list = field(default_factory=list)
    cup: list = field(default_factory=list)
    entrants: dict = field(default_factory=dict)


class Contests:
    def __init__(self, run):
        run.contests = self
        self.ledger = run.callers.history.ledger = Ledger()
        self.season = 1
        self._callers, self._world, self._workload = run.callers, run.world, run.workload
        self._bits = Counter()

    async def create(self, grace_s=1, join=False):
        shared = {"operator": pb.OPERATOR_ADD, "min_score": 0}
        groups = {"leagues": LEAGUES, "group_size": GROUP_SIZE, "promote": 1, "demote": 1}
        for board in (
            pb.Board(name="league", windows=[pb.WINDOW_SEASON], grace_s=grace_s, **groups, **shared),
            pb.Board(name="cup", max_entrants=ENTRANTS, max_attempts=ATTEMPTS, join_required=join, **shared),
        ):
            await self.ask("CreateBoard", admin.CreateBoardRequest(board=board), Reason.BOARD_EXISTS)

    async def ask(self, method, request, *final):
        """The reply, or one of these reasons. It is sent until there is one."""

        async def attempt():
            reply = await self._callers.call(method, request, (*_PASSING, *final))
            return None if isinstance(reply, Reason) and reply not in final else [reply]

        return (await self._callers.insist(attempt))[0]

    async def submit(self, board, players, suspect=""):
        events = []
        for player in players:
            events.append(Event(board, player, self._bits[board, player]))
            self._bits[board, player] += 1
        self.ledger.events += events
        await self.send(events, suspect)
        return events

    async def send(self, events, suspect=""):
        await self._callers.insist(partial(self._send, events, suspect))

    async def _send(self, events, suspect):
        left = [event for event in events if not event.fate]
        items = [
            api.Submission(board=it.board, player=it.player, score=1 << it.bit, event_id=it.id, suspect=suspect)
            for it in left
        ]
        reply = await self._callers.call("SubmitScores", api.SubmitScoresRequest(submissions=items, with_rank=True))
        for n, event in enumerate(left):
            reason = reply if isinstance(reply, Reason) else reply.results[n].error.reason
            if not reason:
                event.held_id = reply.results[n].held.id
                event.fate = "held" if event.held_id else "counted"
                self._world.note("contest score", event)
            elif reason in _REFUSALS:
                event.fate = reason
            else:
                assert reason in _PASSING, reason
                event.unsure |= reason not in _NOTHING_DONE
        return all(event.fate for event in events)

    async def join(self, player):
        reply = await self.ask(
            "JoinPeriod", api.JoinPeriodRequest(ladder={"board": "cup"}, player=player), Reason.TOURNAMENT_FULL
        )
        self.ledger.joins[player] = reply if isinstance(reply, Reason) else "joined"

    async def grant(self, player):
        request = admin.GrantAttemptsRequest(
            ladder={"board": "cup"}, player=player, attempts=1, event_id=self._workload.new_id()
        )
        reply = await self.ask("GrantAttempts", request, Reason.TOURNAMENT_FULL, Reason.NOT_JOINED)
        self.ledger.grants[player] += not isinstance(reply, Reason)

    async def approve(self, event):
        await self.ask(
            "ApproveScore", moderation.ApproveScoreRequest(board=event.board, player=event.player, id=event.held_id)
        )
        event.fate = "counted"

    async def void(self, event):
        await self.ask("VoidEvent", audit.VoidEventRequest(board=event.board, player=event.player, event_id=event.id))
        event.fate = "voided"

    async def close(self, season=None, skip_grace=False):
        request = admin.CloseSeasonRequest(board="league", season=f"S{season or self.season}", skip_grace=skip_grace)
        # A router whose clock is behind thinks that the season has not begun.
        while isinstance(await self.ask("CloseSeason", request, Reason.NOT_POSSIBLE), Reason):
            await asyncio.sleep(0.3)
        self.season += season is None

    async def play(self):
        world, random = self._world, self._world.random
        while self._workload.running:
            board, player, kind = random.choice(["league", "league", "cup"]), random.choice(PLAYERS), random.random()
            if kind < 0.5:
                await self.submit(board, random.choices(PLAYERS, k=random.choice([1, 4])))
            elif kind < 0.6:
                [event] = await self.submit(board, [player], suspect="odd")
                if event.fate == "held":
                    await world.pause(0.5)
                    await self.approve(event)
            elif kind < 0.7:
                [event] = await self.submit(board, [player])
                if event.fate == "counted":
                    await world.pause(0.5)
                    await self.void(event)
            elif kind < 0.85:
                await self.join(player)
                if kind > 0.8:
                    await self.grant(player)
            else:
                request = api.GetLeagueRequest(ladder={"board": "league"}, player=player)
                reply = await self._callers.call("GetLeague", request, [Reason.PLAYER_NOT_RANKED])
                self.ledger.groups += [] if isinstance(reply, Reason) else [reply.page]
            await world.pause(0.2)

    async def close_seasons(self):
        while self._workload.running and self.season < 5:
            await self._world.pause(2)
            # Nobody waits for a season that has no score, so one that came late would find its player seated.
            while not any(name.endswith(f"/S{self.season}") for name in self._callers.cluster.view.ladders_of):
                await self.submit("league", [self._world.random.choice(PLAYERS)])
                await asyncio.sleep(0.3)
            await self.close(skip_grace=self._world.chance(0.3))

    async def read(self):
        """All that the boards hold, once the seasons that have ended are final and everyone is seated."""
        ledger, ended = self.ledger, [f"S{number}" for number in range(1, self.season)]
        ledger.firsts = [await self._callers.insist(partial(self._standings, season, 1)) for season in ended]
        ledger.seasons = [await self._callers.insist(partial(self._standings, season, 0)) for season in ended]
        while not all(map(attrgetter("group"), current := await self._entries("league"))):
            await asyncio.sleep(0.3)
        ledger.firsts, ledger.seasons = (
            [*(run[0] for run in runs), current] for runs in (ledger.firsts, ledger.seasons)
        )
        ledger.cup = await self._entries("cup")
        for player in PLAYERS:
            request = api.GetTournamentRequest(ladder={"board": "cup"}, player=player)
            ledger.entrants[player] = (await self.ask("GetTournament", request)).entrant
        return {"the league": (ledger.firsts, ledger.seasons), "the cup": (ledger.cup, dict(ledger.entrants))}

    async def _entries(self, board):
        request = api.ListEntriesRequest(
            ladder={"board": board}, page_size=len(PLAYERS) + 1, precision=api.PRECISION_EXACT
        )
        return list((await self.ask("ListEntries", request)).page.entries)

    async def _standings(self, season, revision):
        """The entries, in a list of their own, or None for now."""
        cluster, router = self._callers.cluster, self._callers.routers[0]
        handlers = cluster._handlers.get(cluster.processes[router], {})

        async def collect(request):
            return [entry async for run in handlers["StreamStandings"](request) for entry in run.entries]

        handlers["Standings"] = collect
        request = api.StreamStandingsRequest(ladder={"board": "league", "period": season}, revision=revision)
        try:
            return [await cluster.call(router, "Standings", request)]
        except Failure as failure:
            assert failure.reason in _PASSING, failure
            return None
