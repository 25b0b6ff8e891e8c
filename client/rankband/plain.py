"""Replies as plain data, ready for JSON: what the command line prints and the HTTP port serves.

Scores are decimal strings with the board's decimals, since JSON's numbers lose digits past 2^53. A board of times
adds `score_text`, the score as a clock shows it.
"""

from collections.abc import Iterable
from typing import Any

from rankband.durations import to_clock
from rankband.messages import enum_name
from rankband.scores import format_of, format_score
from rankband.times import format_time
from rankband.v1.leaderboard_pb2 import Page, Rank, Standing, Submission, SubmitResult
from rankband.v1.types_pb2 import Board, Entry, Ladder, Period, PeriodState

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
    }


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
    if entry.friend_rank:
        fields["friend_rank"] = entry.friend_rank
    if entry.display_name:
        fields["name"] = entry.display_name
    if entry.HasField("time_us"):
        fields["time"] = format_time(entry.time_us, zone)
    if entry.metadata:
        fields["metadata"] = entry.metadata
    return fields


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
    fields |= {"total": rank.total, "top_percent": rank.top_percent, "exact": rank.exact}
    if rank.HasField("estimate"):
        fields |= {"rank_min": rank.estimate.rank_min, "rank_max": rank.estimate.rank_max}
    return fields | _period_end(rank, board)


def _period_end(reply: Page | Rank, board: Board) -> Fields:
    return {"period_end": format_time(reply.period_end_us, board.timezone)} if reply.HasField("period_end_us") else {}
