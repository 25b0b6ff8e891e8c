"""The events that the cluster's state calls for. A fact's key starts with its kind and its board's id."""

from hashlib import blake2b

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1.events_pb2 import FeedEvent
from rankband.v1.moderation_pb2 import HeldScore
from rankband_core.cluster.final_standings.amendments import Amendments
from rankband_core.model.boards import Board
from rankband_core.model.names import period_parts
from rankband_core.shardmap.entries import PeriodEntry
from rankband_router.events.feed import Fact

STANDINGS, HELD, TOP = "standings/", "held/", "top/"


def standings_mark(period: str, entry: PeriodEntry, revision: int) -> tuple[str, str]:
    """A period that closes again after a restore has another edition, and is announced again."""
    return f"{STANDINGS}{period}/{revision}", entry.editions[0].id


def standings(
    board: Board,
    period: str,
    entry: PeriodEntry,
    revision: int,
    amendments: Amendments,
    time_us: int,
    run: api.StreamStandingsResponse | None,
) -> Fact:
    """Its id outlasts an erasure, as the checksum does not, and tells it from a revision that a restore undid."""
    key, value = standings_mark(period, entry, revision)
    event = FeedEvent(
        id=_id(key, value, amendments.names.get(revision - len(entry.editions), "")),
        type="period.closed" if revision == 1 else "standings.revised",
        time_us=time_us,
        board=board.name,
        period=period_parts(period)[1],
        revision=revision,
    )
    if run:
        event.total, event.checksum = run.total, run.checksum
    return Fact(key, value, event)


def held(board: Board, score: HeldScore) -> Fact:
    key, hold = f"{HELD}{board.id}/{score.hold.id}/{score.held_us}", score.hold
    fields = {"time_us": score.held_us, "board": board.name, "hold_id": hold.id, "rule": hold.rule}
    return Fact(key, "", FeedEvent(id=_id(key), type="score.held", **fields))  # type: ignore[arg-type]


def top(board: Board, page: api.Page, time_us: int) -> Fact:
    """Its value is "" for an empty top."""
    key, period = TOP + board.id, "" if page.ladder.period == "all" else page.ladder.period
    places = [(entry.player, entry.score, *entry.subscores) for entry in page.entries]
    value = _id(period, places) if places else ""
    event = FeedEvent(id=_id(key, value, time_us), type="top.changed", time_us=time_us, board=board.name, period=period)
    return Fact(key, value, event)


def _id(*parts: object) -> str:
    return "evt_" + blake2b(repr(parts).encode(), digest_size=12).hexdigest()
