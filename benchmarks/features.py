"""Every other feature, one call at a time through each way in, on a small and a large board. The slowest come first.

The boards are unlike the one that `calls` uses: a season of lap times with a second column, shared ties, metadata,
display names, and ids of 32 digits.
"""

import hashlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, closing
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode
from uuid import uuid4

from benchmarks.calls import rebalance
from benchmarks.crowd import Crowd
from benchmarks.doors import PortSettings, open_doors
from benchmarks.figures import Figure, Options, listed
from benchmarks.usage import cpu_s, own_cpu_s, process_ids
from rankband import AsyncClient, AsyncSubmitter, Client, Submitter, season, submission
from rankband.v1.coordinator_pb2 import GetStatusRequest, GetStatusResponse
from tests.harness.up import Up, wait_for

_SMALL = 2_000
_SEASON = "first"
_MANY = 1_000
# Of `--seconds`, for each feature, way in and board.
_SHARE = 1 / 20
_CLIENTS = ("gRPC", "Client", "AsyncClient")


class Board:
    def __init__(self, client: Client, name: str, size: int) -> None:
        self.name, self.client, self._crowd = name, client, Crowd(size)
        self._ids = [hashlib.md5(f"{name}{number}".encode()).hexdigest() for number in range(size)]
        self._turns = count()
        seasons = [season(_SEASON, datetime(2020, 1, 1, tzinfo=UTC))]
        client.create_board(name, order=["asc", "desc"], decimals=[2, 0], ties="shared", seasons=seasons)
        client.submit_many(
            submission(name, player, score, subscores=[score % 3], metadata=f"replay-{score}")
            for player, score in zip(self._ids, self._crowd.first_scores, strict=True)
        )
        client.set_names({player: f"Driver {player[:6]}" for player in self._ids[::10]})

    def some(self, size: int = _MANY) -> list[str]:
        return [self._ids[number] for number in self._crowd.anyone(size)]

    def one(self) -> str:
        return self.some(1)[0]

    def newcomer(self, **event: Any) -> str:
        """A player to use up, whose one event has their id as its own."""
        player = uuid4().hex
        self.client.submit(self.name, player, 5000, event_id=player, **event)
        return player

    def held(self) -> tuple[str, str]:
        player = uuid4().hex
        return player, self.client.submit(self.name, player, 5000, suspect="too fast").held.id

    def hidden(self) -> str:
        self.client.hide(player := self.newcomer())
        return player

    def many_hidden(self) -> list[str]:
        self.client.hide(players := self.newcomers(_MANY))
        return players

    def newcomers(self, size: int) -> list[str]:
        players = [uuid4().hex for _ in range(size)]
        self.client.submit_many(submission(self.name, player, 5000) for player in players)
        return players

    def next_players(self) -> list[str]:
        return [self.next_player() for _ in range(500)]

    def better(self) -> int:
        return 9000 - next(self._turns) % 9000

    def next_player(self) -> str:
        return self._ids[next(self._turns) % len(self._ids)]


class Feature(NamedTuple):
    name: str
    given: Callable[[Board], Any]  # made before the clock starts
    use: Callable[[Any, str, Any], Any] | None  # takes either client, the board's name, and what was given
    path: Callable[[Any], str] | None = None  # below the board's own, unless it starts with /v1
    command: str = ""  # {0} is the board, {1} what was given, and {2} its items
    doors: tuple[str, ...] = _CLIENTS
    once: bool = False  # It goes through a whole board, or cannot be repeated.
    post: Callable[[str, Any], tuple[str, dict[str, Any]]] | None = None  # a method and its request, for Connect


def _nothing(_: Board) -> None:
    return None


def _new_name(_: Board) -> str:
    return uuid4().hex


def _buffered(client: Client | AsyncClient, board: str, players: list[str]) -> object:
    async def awaited() -> None:
        async with AsyncSubmitter(client) as submitter:
            for player in players:
                await submitter.submit(board, player, 9000)

    if isinstance(client, AsyncClient):
        return awaited()
    with Submitter(client) as submitter:
        for player in players:
            submitter.submit(board, player, 9000)
    return None


def _first_page(client: Client | AsyncClient, board: str, _: None) -> object:
    async def awaited() -> None:
        async with aclosing(client.watch_top(board, 100)) as pages:
            await anext(pages)

    if isinstance(client, AsyncClient):
        return awaited()
    with closing(client.watch_top(board, 100)) as pages:
        return next(pages)


def _friends_path(ids: list[str]) -> str:
    return "/friends?" + urlencode({"player": ids[0], "friend": ids}, doseq=True)


# fmt: off
_OPEN = [
    Feature("Show a board", _nothing, lambda c, b, _: c.get_board(b), lambda _: "", "board show {0}"),
    Feature("List boards", _nothing, lambda c, b, _: c.list_boards(), lambda _: "/v1/boards"),
    Feature("Edit a board", lambda _: uuid4().hex, lambda c, b, text: c.update_board(b, description=text)),
    Feature("Periods", _nothing, lambda c, b, _: c.periods(b), lambda _: "/periods"),
    Feature("Status", _nothing, lambda c, b, _: c.call(GetStatusRequest(), GetStatusResponse), command="status"),
    Feature("Submit, with rank", lambda b: (b.one(), b.better()), lambda c, b, x: c.submit(b, *x, with_rank=True),
            command="submit {0} {1[0]} {1[1]}"),
    Feature("Submit 1,000", lambda b: (b.some(), b.better()),
            lambda c, b, x: c.submit_many(submission(b, player, x[1]) for player in x[0])),
    Feature("Buffered submitter, 20,000", lambda b: b.some(20_000), _buffered, doors=_CLIENTS[1:], once=True),
    Feature("Delete a score", Board.newcomer, lambda c, b, p: c.delete_score(b, p)),
    Feature("Rank", Board.one, lambda c, b, p: c.rank(b, p), "/rank?player={}".format, "rank {0} {1}"),
    Feature("1,000 ranks", Board.some, lambda c, b, ids: c.ranks(b, ids)),
    Feature("1,000 ranks, with details", Board.some, lambda c, b, ids: c.ranks(b, ids, details=True)),
    Feature("1,000 ranks across boards", Board.some, lambda c, b, ids: c.ranks_across((b, p) for p in ids)),
    Feature("Rank for a score", Board.better, lambda c, b, s: c.rank_for_score(b, s),
            "/rank-for-score?score={}".format),
    Feature("Top 10", _nothing, lambda c, b, _: c.top(b), lambda _: "/top", "top {0}"),
    Feature("A page of 2,000, with details", _nothing, lambda c, b, _: c.top(b, 2000, details=True),
            lambda _: "/top?n=2000&details=true", "top {0} -n 2000 --details"),
    Feature("100 from the middle", lambda b: b.client.top(b.name).total // 2,
            lambda c, b, rank: c.top(b, 100, from_rank=rank), "/top?n=100&from_rank={}".format),
    Feature("Around a player", Board.one, lambda c, b, p: c.around(b, p), "/around?player={}".format),
    Feature("100 friends", lambda b: b.some(100), lambda c, b, ids: c.friends(b, ids[0], ids), _friends_path),
    Feature("1,000 friends, with details", Board.some, lambda c, b, ids: c.friends(b, ids[0], ids, details=True),
            lambda ids: _friends_path(ids) + "&details=true"),
    Feature("A profile", Board.one, lambda c, b, p: c.player_entries(p), "/v1/profile?player={}".format),
    Feature("A watch's first page", _nothing, _first_page),
    Feature("Set 1,000 names", lambda b: dict.fromkeys(b.some(), uuid4().hex), lambda c, b, x: c.set_names(x)),
    Feature("Read 1,000 names", Board.some, lambda c, b, ids: c.names(ids)),
    Feature("Replace metadata", Board.one, lambda c, b, p: c.update_metadata(b, p, uuid4().hex)),
    Feature("Approve a held score", Board.held, lambda c, b, held: c.approve(b, *held)),
    Feature("Reject a held score", Board.held, lambda c, b, held: c.reject(b, *held)),
    Feature("List the quarantine", Board.held, lambda c, b, _: c.held_scores(b)),
    Feature("Hide a player", Board.newcomer, lambda c, b, p: c.hide(p)),
    Feature("Unhide a player", Board.hidden, lambda c, b, p: c.unhide(p)),
    Feature("List hidden players", _nothing, lambda c, b, _: c.hidden_players()),
    Feature("History", Board.one, lambda c, b, p: c.history(p), command="history {1}"),
    Feature("Correct a score", Board.one, lambda c, b, p: c.correct(b, p, 7000, reason="a test")),
    Feature("Void an event", Board.newcomer, lambda c, b, p: c.void(b, p, p)),
    Feature("Export a player", Board.one, lambda c, b, p: c.holdings(p)),
    Feature("Erase a player", Board.newcomer, lambda c, b, p: c.erase(p), doors=("Client",), once=True),
    Feature("Merge two players", lambda b: (b.newcomer(), b.one()), lambda c, b, x: c.merge(*x),
            command="merge {1[0]} {1[1]} --yes",
            post=lambda b, x: ("AuditService/MergePlayers", {"player": x[0], "into": x[1]})),
    Feature("Hide 1,000", lambda b: b.newcomers(_MANY), lambda c, b, ids: c.hide(ids), command="hide {2}", once=True,
            post=lambda b, ids: ("ModerationService/HidePlayer", {"players": ids})),
    Feature("Unhide 1,000", Board.many_hidden, lambda c, b, ids: c.unhide(ids), command="unhide {2}", once=True,
            post=lambda b, ids: ("ModerationService/UnhidePlayer", {"players": ids})),
    Feature("Erase 32", lambda b: b.newcomers(32), lambda c, b, ids: c.erase(ids), command="erase {2} --yes",
            doors=("Client",), once=True),
    Feature("Clone a board", _new_name, lambda c, b, new: c.clone_board(b, new), command="board clone {0} {1}",
            once=True, post=lambda b, new: ("AdminService/CloneBoard", {"source": b, "board": {"name": new}})),
    Feature("Clone with scores", _new_name, lambda c, b, new: c.clone_board(b, new, scores=True),
            doors=("Client",), once=True),
    Feature("Every entry", _nothing, lambda c, b, _: c.entries(b), command="export {0}", once=True),
]
_CLOSED = [
    Feature("Final standings", _nothing, lambda c, b, _: c.standings(b, _SEASON),
            command=f"standings {{0}} --period {_SEASON}", once=True),
    Feature("Rank in a closed season", Board.one, lambda c, b, p: c.rank(b, p, period=_SEASON),
            f"/rank?period={_SEASON}&player={{}}".format),
    Feature("Top 100 of a closed season", _nothing, lambda c, b, _: c.top(b, 100, period=_SEASON),
            lambda _: f"/top?period={_SEASON}&n=100"),
    Feature("Disqualify a player", Board.next_player, lambda c, b, p: c.disqualify(b, _SEASON, p),
            doors=("Client",), once=True),
    Feature("Disqualify 500", Board.next_players, lambda c, b, ids: c.disqualify(b, _SEASON, ids),
            command=f"disqualify {{0}} {{2}} --period {_SEASON} --yes", doors=("Client",), once=True),
    Feature("Clone with final standings", _new_name, lambda c, b, new: c.clone_board(b, new, scores=True),
            doors=("Client",), once=True),
]
# fmt: on


def _close(client: Client, board: str, _: None) -> None:
    client.close_season(board, _SEASON, skip_grace=True)
    wait_for(lambda: any(period.revision for period in client.periods(board)), 300)


_CLOSING = Feature("Close a season, until it is final", _nothing, _close, doors=("Client",), once=True)


def run(options: Options) -> Iterator[Figure]:
    figures: list[Figure] = []
    with tempfile.TemporaryDirectory() as name, Up(Path(name)) as up, Client(up.address) as client:
        small, large = Board(client, "small", _SMALL), Board(client, "large", options.players)
        rebalance(up.address)
        with open_doors(up) as doors:
            for feature, port_settings in _chosen(options):
                few, many = (
                    _costs_ms(options, up, feature, port_settings, doors[port_settings], board)
                    for board in (small, large)
                )
                took_ms, note = many.pop("clock"), "CPU ms: " + listed(many)
                figures.append(
                    Figure(f"{feature.name}: {port_settings}", took_ms, "ms", "a small board", few["clock"], note=note)
                )
            # These are not about one board.
            commands = {"Help": ["--help"], "Backup": ["backup", f"{name}/backup"], "Verify": ["coordinator", "verify"]}
            for feature_name, words in commands.items():
                if options.wants(row := f"{feature_name}: CLI"):
                    figures.append(Figure(row, 1000 * doors["CLI"](words), "ms"))
        up.stop()
    yield from sorted(figures, key=lambda figure: -figure.value)


def _chosen(options: Options) -> list[tuple[Feature, str]]:
    def wanted(features: list[Feature]) -> list[tuple[Feature, str]]:
        return [
            (feature, port_settings)
            for feature in features
            for port_settings in (
                *feature.doors,
                *["HTTP"] * bool(feature.path or feature.post),
                *["CLI"] * bool(feature.command),
            )
            if options.wants(f"{feature.name}: {port_settings}")
        ]

    closed = wanted(_CLOSED)
    return wanted(_OPEN) + ([(_CLOSING, "Client")] if closed else wanted([_CLOSING])) + closed


def _costs_ms(
    options: Options, up: Up, feature: Feature, name: str, port_settings: PortSettings, board: Board
) -> dict[str, float]:
    """The median time on the clock, and the mean CPU time here and in the service, which includes any preparing."""

    def once() -> float:
        given = feature.given(board)
        if name == "CLI":
            items = " ".join(given) if isinstance(given, list) else ""
            return port_settings(feature.command.format(board.name, given, items).split())
        if name == "HTTP" and feature.post:
            return port_settings(feature.post(board.name, given))
        if name == "HTTP":
            path = feature.path(given)
            return port_settings(path if path.startswith("/v1") else f"/v1/boards/{board.name}{path}")
        return port_settings(lambda client: feature.use(client, board.name, given))

    serving = process_ids(up)
    own_s, service_s, until = own_cpu_s(), cpu_s(*serving), time.monotonic() + options.seconds * _SHARE
    times_s = [once()]
    while not feature.once and (len(times_s) < options.rounds or time.monotonic() < until):
        times_s.append(once())
    used = {"caller": own_cpu_s() - own_s, "service": cpu_s(*serving) - service_s}
    return {"clock": 1000 * statistics.median(times_s)} | {who: 1000 * s / len(times_s) for who, s in used.items()}
