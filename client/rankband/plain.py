"""Replies as plain data, ready for JSON: what the command line prints and the HTTP port serves.

Scores are decimal strings with the board's decimals, since JSON's numbers lose digits past 2^53. A board of times
adds `score_text`, the score as a clock shows it.
"""

from collections.abc import Iterable
from typing import Any

from rankband.durations import to_clock
from rankband.messages import enum_name
from rankband.scores import format_of, format_score
from rankband.tiers import format_reach
from rankband.times import format_time
from rankband.v1.leaderboard_pb2 import (
    GetTournamentResponse,
    ListSegmentsResponse,
    ListTiersResponse,
    Page,
    Rank,
    Standing,
    Submission,
    SubmitResult,
)
from rankband.v1.types_pb2 import Board, Entrant, Entry, Ladder, Period, PeriodState

Fields = dict[str, Any]
Scored = Entry | Standing | Submission | SubmitResult


def board_fields(board: Board) -> Fields:
    return {
        "name": board.name,
        "operator": enum_name("operator", board.operator),
        "columns": [
            {"order": enum_name("order", column.order), "decimals": column.decimals} for column in board.columns
        ],
        **({"format": "time"} if _is_timed(board) else {}),
        "ties": enum_name("ties", board.ties),
        "windows": [enum_name("window", window) for window in board.windows],
        "timezone": board.timezone,
        "grace_s": board.grace_s,
        "public": board.public,
        "cache_s": board.cache_s,
        "description": board.description,
        **({"live_top": board.live_top} if board.live_top else {}),
        **({"announce_top": board.announce_top} if board.announce_top else {}),
    }


def contest_fields(board: Board) -> Fields:
    """Those of a board's schedule, limits on entry, leagues and tiers that it has."""
    fields: Fields = {
        "schedule": board.schedule,
        "duration_s": board.duration_s,
        "join": board.join_required,
        "max_entrants": board.max_entrants,
        "max_attempts": board.max_attempts,
        "leagues": list(board.leagues),
        "tiers": [{"name": tier.name, "reach": format_reach(tier, board.columns[0].decimals)} for tier in board.tiers],
    }
    groups = {"group_size": board.group_size, "promote": board.promote, "demote": board.demote} if board.leagues else {}
    return {name: value for name, value in fields.items() if value} | groups


def period_fields(period: Period, board: Board) -> Fields:
    times = {
        name.removesuffix("_us"): format_time(getattr(period, name), board.timezone) if period.HasField(name) else None
        for name in ("start_us", "end_us", "closes_us")
    }
    return {
        "name": period.name,
        "window": enum_name("window", period.window),
        "state": PeriodState.Name(period.state).removeprefix("PERIOD_STATE_").lower(),
        "current": period.current,
        **times,
        "ladders": period.ladders,
        "revision": period.revision or None,
    }


def score_fields(place: Scored, board: Board) -> Fields:
    return _add_scores({}, place, _decimals(board), _is_timed(board))


def entry_fields(entry: Entry, board: Board) -> Fields:
    return _entry_fields(entry, _decimals(board), _is_timed(board), board.timezone)


def entries_fields(entries: Iterable[Entry], board: Board) -> list[Fields]:
    """Reads the board's columns once, as that takes longer than formatting a score."""
    decimals, timed, zone = _decimals(board), _is_timed(board), board.timezone
    return [_entry_fields(entry, decimals, timed, zone) for entry in entries]


def _decimals(board: Board) -> list[int]:
    # A slice, because iterating over a repeated field ends with an exception, which costs more than a short list.
    return [column.decimals for column in board.columns[:]]


def _is_timed(board: Board) -> bool:
    return format_of(board.columns[0]) == "time"


def _add_scores(fields: Fields, place: Scored, decimals: list[int], timed: bool) -> Fields:
    fields["score"] = format_score(place.score, decimals[0])
    if timed:
        fields["score_text"] = to_clock(fields["score"])
    if len(decimals) > 1 and (subscores := place.subscores[:]):
        fields["subscores"] = list(map(format_score, subscores, decimals[1:]))
    return fields


def _entry_fields(entry: Entry, decimals: list[int], timed: bool, zone: str) -> Fields:
    fields = _add_scores({"player": entry.player}, entry, decimals, timed)
    fields["rank"] = entry.rank
    if entry.tier or entry.group:
        fields |= label_fields(entry)
        if entry.move:
            fields["move"] = enum_name("move", entry.move)
    if entry.friend_rank:
        fields["friend_rank"] = entry.friend_rank
    if entry.display_name:
        fields["name"] = entry.display_name
    if entry.HasField("time_us"):
        fields["time"] = format_time(entry.time_us, zone)
    if entry.metadata:
        fields["metadata"] = entry.metadata
    return fields


def label_fields(place: Entry | Standing) -> Fields:
    return {name: text for name in ("tier", "league", "group") if (text := getattr(place, name))}


def ladder_fields(ladder: Ladder) -> Fields:
    period = "" if ladder.period == "all" else ladder.period
    return {name: text for name, text in (("period", period), ("segment", ladder.segment)) if text}


def page_fields(page: Page, board: Board) -> Fields:
    return {
        "entries": entries_fields(page.entries, board),
        "total": page.total,
        "next": page.next_page_token or None,
        "previous": page.previous_page_token or None,
        "exact": page.exact,
        **({"age_s": round(page.age_s, 3)} if page.HasField("age_s") else {}),
        **ladder_fields(page.ladder),
        **_period_end(page, board),
    }


def rank_fields(rank: Rank, board: Board) -> Fields:
    fields = entry_fields(rank.entry, board)
    if board.tiers:
        fields.setdefault("tier", None)
    fields |= {"total": rank.total, "top_percent": rank.top_percent, "exact": rank.exact}
    return fields | estimate_fields(rank) | _period_end(rank, board)


def estimate_fields(place: Rank | Standing) -> Fields:
    if not place.HasField("estimate"):
        return {}
    return {"rank_min": place.estimate.rank_min, "rank_max": place.estimate.rank_max}


def league_fields(page: Page, board: Board) -> Fields:
    fields = {name: value for name, value in page_fields(page, board).items() if name not in ("next", "previous")}
    for entry in fields["entries"]:
        del entry["league"], entry["group"]
    return {"league": page.league or None, "group": page.group or None, "waiting": page.waiting, **fields}


def tiers_fields(reply: ListTiersResponse, board: Board) -> Fields:
    decimals = board.columns[0].decimals
    tiers = [
        {
            "name": tier.name,
            "last_rank": tier.last_rank,
            "min_score": format_score(tier.min_score, decimals) if tier.HasField("min_score") else None,
        }
        for tier in reply.tiers
    ]
    return {"tiers": tiers, "total": reply.total, "exact": reply.exact, **ladder_fields(reply.ladder)}


def segments_fields(reply: ListSegmentsResponse) -> Fields:
    return {
        "segments": [{"name": one.name, "total": one.total} for one in reply.segments],
        **ladder_fields(reply.ladder),
    }


def entrant_fields(entrant: Entrant) -> Fields:
    left = entrant.attempts_left if entrant.HasField("attempts_left") else None
    return {"joined": entrant.joined, "attempts_used": entrant.attempts_used, "attempts_left": left}


def tournament_fields(reply: GetTournamentResponse, board: Board) -> Fields:
    period = period_fields(reply.period, board)
    return {
        "period": period["name"],
        **{name: period[name] for name in ("state", "start", "end")},
        "entrants": reply.entrants if reply.HasField("entrants") else None,
        "max_entrants": board.max_entrants or None,
        "max_attempts": board.max_attempts or None,
        **(entrant_fields(reply.entrant) if reply.HasField("entrant") else {}),
    }


def _period_end(reply: Page | Rank, board: Board) -> Fields:
    return {"period_end": format_time(reply.period_end_us, board.timezone)} if reply.HasField("period_end_us") else {}
