"""The options of `rankband board` for seasons, retention and segments, and how it shows them."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.times import format_duration, format_time, parse_time

if TYPE_CHECKING:
    from rankband import Board, Season

Seasons = Annotated[
    list[str] | None,
    typer.Option(
        "--season",
        metavar="NAME=START..END",
        help="A season, such as spring=2027-03-01..2027-05-31, which includes both days. Repeat it for more.",
    ),
]
SeasonLength = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Repeat seasons of this many days or weeks, such as 6w.")
]
Retention = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Keep a closed period this long. The default, 0, is for good.")
]
Segments = Annotated[
    list[str] | None,
    typer.Option("--segment", metavar="NAME", help="Take only the segments given, such as region:eu or 'track:*'."),
]
SegmentsMax = Annotated[
    int | None,
    typer.Option(
        "--max-segments", min=0, max=2**31, metavar="N", help="How many segments may be open. 1,000 at first."
    ),
]
Exclusive = Annotated[
    list[str] | None,
    typer.Option(
        metavar="DIMENSION", help="A player is in one segment of this, such as region, and scores move along."
    ),
]
NoGlobal = Annotated[bool | None, typer.Option("--no-global/--global", help="Rank within segments only.")]
DroppedSeasons = Annotated[
    list[str] | None, typer.Option("--drop-season", metavar="NAME", help="Remove a season that has no scores.")
]


def merged_seasons(old: Sequence["Season"], texts: Sequence[str], dropped: Sequence[str], zone: str) -> list["Season"]:
    """A season given by a name that is there already changes the dates that are given."""
    from rankband import Season

    seasons = {season.name: season for season in old}
    for name in dropped:
        if seasons.pop(name, None) is None:
            raise CommandError(f"the board lists no season {name!r}. See `rankband board show`.")
    given = [_parse_season(text, zone) for text in texts]
    if len({season.name for season in given}) < len(given):
        raise CommandError("two --season options have the same name.")
    for season in given:
        seasons.setdefault(season.name, Season()).MergeFrom(season)
    if all(season.HasField("start_us") for season in list(seasons.values())[1:]):
        return sorted(seasons.values(), key=lambda season: (season.HasField("start_us"), season.start_us))
    return list(seasons.values())


def _parse_season(text: str, zone: str) -> "Season":
    from rankband import season

    name, _, dates = text.partition("=")
    start, _, end = (part.strip() for part in dates.partition(".."))
    if not name or ".." in name:
        raise CommandError(f"{text!r} is not a season. Write it like spring=2027-03-01..2027-05-31.")
    if end and len(end) <= len("2027-05-31"):
        last_day = min(parse_time(end, zone).date(), date.max - timedelta(1))
        end = (last_day + timedelta(1)).isoformat()
    return season(name.strip(), parse_time(start, zone) if start else None, parse_time(end, zone) if end else None)


def fields(board: "Board") -> dict[str, Any]:
    def moment(season: "Season", name: Any) -> str | None:
        return format_time(getattr(season, name), board.timezone) if season.HasField(name) else None

    return {
        "seasons": [
            {"name": s.name, "start": moment(s, "start_us"), "end": moment(s, "end_us")} for s in board.seasons
        ],
        "season_days": board.season_days,
        "retention_s": board.retention_s,
        "segments": list(board.segments),
        "segments_max": board.segments_max,
        "exclusive": list(board.exclusive_dimensions),
        "global": not board.no_global,
    }


def readable(board: "Board") -> dict[str, str]:
    seasons = [f"{s['name']}={s['start'] or ''}..{s['end'] or ''}" for s in fields(board)["seasons"]]
    segments = f"{', '.join(board.segments) or 'any'}; at most {board.segments_max:,}"
    return {
        "seasons": ", ".join(seasons) + (f", repeating every {board.season_days}d" if board.season_days else ""),
        "retention": format_duration(board.retention_s) if board.retention_s else "",
        "segments": "" if board.leagues else segments + "; no global ranking" * board.no_global,
        "exclusive": ", ".join(board.exclusive_dimensions),
    }
