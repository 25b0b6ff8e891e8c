"""Checks and edits a board's list of seasons. Pure functions."""

from collections.abc import Container, Iterable
from itertools import pairwise
from zoneinfo import ZoneInfo

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.names import NAME, NAME_RULE
from rankband_core.model.periods import NEVER_US, Calendar, Period, day_of, day_start_us, is_calendar_name, later_name


def complete_seasons(board: pb.Board, now_us: int) -> None:
    if not (board.seasons or board.schedule) and (pb.WINDOW_SEASON in board.windows or board.season_days):
        board.seasons.add()
    if len(board.seasons) > limits.SEASONS_MAX:
        raise invalid("board.seasons", f"a board lists at most {limits.SEASONS_MAX:,}")
    if board.season_days > limits.SEASON_DAYS_MAX:
        raise invalid("board.season_days", f"must be 1 to {limits.SEASON_DAYS_MAX:,}")
    before = pb.Season(name="S0")
    for season in board.seasons:
        season.name = season.name or later_name(before.name, 1)
        if not season.HasField("start_us") and before.HasField("end_us"):
            season.start_us = before.end_us
        _check_season(season)
        before = season
    for season, following in pairwise(board.seasons):
        if not season.HasField("end_us") and following.HasField("start_us"):
            season.end_us = following.start_us
            _check_season(season)
        if not season.HasField("end_us") or following.start_us < season.end_us:
            raise invalid("board.seasons", f"{following.name} must start when {season.name} ends, or later")
    if board.season_days:
        _complete_series(board, now_us)
    calendar, names = Calendar(board), [season.name for season in board.seasons]
    if len(set(names)) < len(names) or any(calendar.in_series(season.name) for season in calendar.listed):
        raise invalid("board.seasons", "two seasons would have the same name")


def _check_season(season: pb.Season) -> None:
    if not NAME.fullmatch(season.name):
        raise invalid("board.seasons.name", NAME_RULE)
    if season.name == "all" or is_calendar_name(season.name):
        raise invalid("board.seasons.name", f"{season.name} names a period of another window")
    if not all(limits.TIME_MIN_US <= time_us <= limits.TIME_MAX_US for time_us in (season.start_us, season.end_us)):
        raise invalid("board.seasons", f"{season.name} is not within the years 1 to 9000")
    if season.HasField("start_us") and season.HasField("end_us") and season.end_us <= season.start_us:
        raise invalid("board.seasons", f"{season.name} must end after it starts")
    if season.grace_s > limits.DURATION_MAX_S:
        raise invalid("board.seasons.grace_s", "is longer than 10,000 years")


def _complete_series(board: pb.Board, now_us: int) -> None:
    last, zone = board.seasons[-1], ZoneInfo(board.timezone)
    if last.HasField("end_us"):
        last = board.seasons.add(name=later_name(last.name, 1), start_us=last.end_us)
    elif not last.HasField("start_us"):
        last.start_us = day_start_us(zone, day_of(zone, now_us))
    if is_calendar_name(later_name(last.name, 1)) or is_calendar_name(later_name(last.name, 10)):
        raise invalid("board.seasons.name", f"the seasons after {last.name} would be named like months")


def end_season(board: pb.Board, name: str, now_us: int, skip_grace: bool) -> None:
    """Ends a season that is running, and starts the next unless that has dates of its own. Safe to repeat."""
    if board.schedule:
        raise Failure(Reason.NOT_POSSIBLE, f"season: the rounds of {board.name} end by its schedule")
    calendar = Calendar(board)
    period = calendar.named(name)
    if period is None or period.window != pb.WINDOW_SEASON:
        raise invalid("season", f"{board.name} has no season of that name")
    if now_us <= period.start_us:
        raise Failure(Reason.NOT_POSSIBLE, f"season: {name} has not begun")
    if period.end_us <= now_us and not skip_grace:
        return
    repeats = calendar.series is not None and period.end_us >= calendar.series.start_us
    if repeats:
        # The next is written out too, so that those after it keep their dates.
        _write_out(board, calendar, calendar.series_index(period.end_us) + 1)
    index = [season.name for season in board.seasons].index(name)
    season = board.seasons[index]
    if skip_grace:
        season.grace_s = 0
    if now_us < period.end_us:
        season.end_us = now_us
        if repeats:
            board.seasons[index + 1].start_us = now_us
        elif period.end_us == NEVER_US:
            taken = {other.name for other in board.seasons}
            names = (later_name(name, count) for count in range(1, len(taken) + 1))
            board.seasons.add(name=next(later for later in names if later not in taken), start_us=now_us)


def fix_past_seasons(board: pb.Board, now_us: int) -> None:
    """Lists the repeating seasons that have begun, so that a new length holds only for those to come."""
    calendar = Calendar(board)
    if calendar.series and calendar.series.start_us <= now_us:
        _write_out(board, calendar, calendar.series_index(now_us) + 1)


def _write_out(board: pb.Board, calendar: Calendar, count: int) -> None:
    """Gives the first seasons of the series dates of their own. The series goes on from the next."""
    if len(board.seasons) + count > limits.SEASONS_MAX:
        raise Failure(Reason.LIMIT_REACHED, f"season: a board lists at most {limits.SEASONS_MAX:,}")
    del board.seasons[-1]
    board.seasons.extend(_message(calendar.repeated(n)) for n in range(count + 1))
    board.seasons[-1].ClearField("end_us")


def _message(period: Period) -> pb.Season:
    return pb.Season(name=period.name, start_us=period.start_us, end_us=period.end_us, grace_s=period.grace_s)


def check_recut(old: Calendar, new: Calendar, used: Iterable[str], shut: Container[str], now_us: int) -> list[str]:
    """Of the periods that have had scores, those that an edit re-cuts. Refuses to leave scores in the wrong one."""
    recut = []
    for name in used:
        before, after = old.named(name), new.named(name)
        if before is None or (after and (before.start_us, before.end_us) == (after.start_us, after.end_us)):
            continue
        if name in shut or before.end_us <= now_us:
            raise Failure(Reason.NOT_POSSIBLE, f"board.seasons: {name} has ended, so it must keep its name and dates")
        if after is None or after.start_us > max(before.start_us, now_us) or after.end_us < now_us:
            raise Failure(
                Reason.NOT_POSSIBLE, f"board.seasons: {name} has scores, so it must stay, and cover the present"
            )
        recut.append(name)
    return recut
