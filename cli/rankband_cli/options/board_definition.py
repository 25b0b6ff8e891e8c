"""The options that define a board."""

from collections.abc import Callable, Collection
from datetime import timedelta
from enum import StrEnum
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options import board_contests, board_periods, board_rules
from rankband_cli.options.times import parse_duration

if TYPE_CHECKING:
    from rankband import Board

FIXED = (
    *("operator", "order", "ties", "decimals", "timezone", "no_global"),
    *("leagues", "group_size", "promote", "demote", "schedule", "duration"),
)
_Command = Callable[..., None]

# Typer takes a list of choices only as an enum.
OrderName = StrEnum("OrderName", "desc asc")
WindowName = StrEnum("WindowName", "all daily weekly monthly season")

Windows = Annotated[
    list[WindowName] | None,
    typer.Option(
        "--window",
        case_sensitive=False,
        metavar=f"<{'|'.join(WindowName)}>",
        help="A window that each score feeds. Repeat it for more. A new board's default is all.",
    ),
]
Grace = Annotated[
    str | None, typer.Option(metavar="DURATION", help="How long a period takes late events, such as 5m or 7d.")
]
Public = Annotated[
    bool | None, typer.Option("--public/--private", help="Over HTTP, may any web page read it, and a CDN keep its top?")
]
Cache = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="How long a CDN keeps a public top: 1s to 1h. The default is 10s."),
]
Format = Annotated[
    Literal["number", "time"] | None,
    typer.Option(case_sensitive=False, help="With time, the first column is seconds, shown and typed as 1:07.075."),
]
AnnounceTop = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=0, max=100, help="Put an event in the feed when the first N places change. 0 is off."
    ),
]
LiveTop = Annotated[
    str | None,
    typer.Option(metavar="N|off", help="Keep only about the best N of each ladder in Redis, and estimate lower ranks."),
]
Description = Annotated[str | None, typer.Option(metavar="TEXT", help="Free text, such as a title.")]


def definition(
    old: "Board | None",
    operator: Annotated[
        Literal["best", "set", "add"] | None,
        typer.Option(case_sensitive=False, help="Keep the best score, the latest, or the sum. The default is best."),
    ] = None,
    order: Annotated[
        list[OrderName] | None,
        typer.Option(
            case_sensitive=False,
            metavar="<desc|asc>",
            help="One for each column. The default is desc: higher is better.",
        ),
    ] = None,
    ties: Annotated[
        Literal["first", "shared", "random"] | None,
        typer.Option(
            case_sensitive=False, help="Equal scores rank earliest first (the default), as 1, 2, 2, 4, or by lot."
        ),
    ] = None,
    decimals: Annotated[
        list[int] | None,
        typer.Option(min=0, max=18, metavar="N", help="Decimal places: once for all columns, or once for each."),
    ] = None,
    format: Format = None,
    windows: Windows = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Where days begin, such as Europe/Paris. The default is UTC.")
    ] = None,
    grace: Grace = None,
    seasons: board_periods.Seasons = None,
    season_length: board_periods.SeasonLength = None,
    retention: board_periods.Retention = None,
    segments: board_periods.Segments = None,
    segments_max: board_periods.SegmentsMax = None,
    exclusive: board_periods.Exclusive = None,
    no_global: board_periods.NoGlobal = None,
    leagues: board_contests.Leagues = None,
    group_size: board_contests.GroupSize = None,
    promote: board_contests.Promote = None,
    demote: board_contests.Demote = None,
    schedule: board_contests.Schedule = None,
    duration: board_contests.Duration = None,
    join: board_contests.Join = None,
    max_entrants: board_contests.MaxEntrants = None,
    max_attempts: board_contests.MaxAttempts = None,
    tiers: board_contests.Tiers = None,
    min_score: board_rules.Min = None,
    max_score: board_rules.Max = None,
    max_gain: board_rules.MaxGain = None,
    max_hourly_gain: board_rules.HourlyGain = None,
    gain_from: board_rules.GainFrom = None,
    max_hourly_submissions: board_rules.Submissions = None,
    max_hourly_devices: board_rules.Devices = None,
    max_hourly_addresses: board_rules.Addresses = None,
    verify_keys: board_rules.VerifyKeys = None,
    public: Public = None,
    cache: Cache = None,
    live_top: LiveTop = None,
    announce_top: AnnounceTop = None,
    description: Description = None,
) -> dict[str, Any]:
    """The client's arguments for the options that were given. A clone or an update has the rest from `old`."""
    from rankband import format_of
    from rankband.messages import enum_number
    from rankband.v1.types_pb2 import Column

    first = old.columns[0] if old else Column()
    shown = format or format_of(first)
    column = Column(decimals=decimals[0] if decimals else first.decimals, format=enum_number("format", shown))
    zone = timezone or (old.timezone if old else "UTC")
    rules = (min_score, max_score, max_gain, max_hourly_gain, gain_from)
    rates = (max_hourly_submissions, max_hourly_devices, max_hourly_addresses)
    given = {
        "operator": operator,
        "order": order or None,
        "decimals": decimals or None,
        "format": format,
        "ties": ties,
        "timezone": timezone,
        "no_global": no_global,
        "schedule": schedule,
        "duration": _duration(duration),
        "leagues": _names(leagues),
        "group_size": group_size,
        "promote": promote,
        "demote": demote,
        "seasons": board_periods.merged_seasons(old.seasons if old else [], seasons, [], zone) if seasons else None,
        "season_length": _duration(season_length),
        "retention": _duration(retention),
        "segments": _names(segments),
        "segments_max": segments_max,
        "exclusive": _names(exclusive),
        "join": join,
        "max_entrants": max_entrants,
        "max_attempts": max_attempts,
        **board_contests.tier_settings(tiers, column),
        **board_rules.settings(column.decimals, shown, (*rules, *rates), verify_keys),
        "windows": windows or None,
        "grace": _duration(grace),
        "description": description,
        "public": public,
        "cache": _duration(cache),
        "live_top": None if live_top is None else _live_top(live_top),
        "announce_top": announce_top,
    }
    return {name: value for name, value in given.items() if value is not None}


def defining(without: Collection[str] = ()) -> Callable[[_Command], _Command]:
    """Gives a command the options of `definition`, in place of its `**options`."""

    def decorate(command: _Command) -> _Command:
        *own, address, as_json, _ = signature(command).parameters.values()
        _, *shared = (one for one in signature(definition).parameters.values() if one.name not in without)
        command.__signature__ = Signature([*own, *shared, address, as_json])  # type: ignore[attr-defined]
        return command

    return decorate


def _duration(text: str | None) -> timedelta | None:
    return None if text is None else parse_duration(text)


def _names(given: list[str] | None) -> list[str] | None:
    """An empty name alone clears a list."""
    return list(filter(None, given)) if given else None


def _live_top(text: str) -> int | str:
    digits = text.strip().replace(",", "").replace("_", "")
    if digits.lower() == "off":
        return "off"
    if not (digits.isdecimal() and len(digits) <= 9 and int(digits)):
        raise CommandError("--live-top takes a number of players from 1 to 999,999,999, or off.")
    return int(digits)
