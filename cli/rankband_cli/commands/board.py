"""`rankband board`: board definitions."""

from collections.abc import Callable
from enum import StrEnum
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options import board_contests, board_periods, board_rules
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, BoardName, Json, Yes, confirm, connect
from rankband_cli.options.times import format_duration, parse_duration
from rankband_cli.output.text import print_json, print_line, print_table

if TYPE_CHECKING:
    from rankband import Board

app = typer.Typer(help="Create, list, show, update, clone and delete boards.")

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


def _definition(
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
    """The client's arguments for the options that were given. A clone has the rest from the `old` board."""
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
        "duration": None if duration is None else parse_duration(duration),
        "leagues": list(filter(None, leagues)) if leagues else None,
        "group_size": group_size,
        "promote": promote,
        "demote": demote,
        "seasons": board_periods.merged_seasons(old.seasons if old else [], seasons, [], zone) if seasons else None,
        **board_periods.settings(season_length, retention, segments, segments_max, exclusive),
        **board_contests.settings(join, max_entrants, max_attempts),
        **board_contests.tier_settings(tiers, column),
        **board_rules.settings(column.decimals, shown, (*rules, *rates), verify_keys),
        **_changes(windows, grace, description, public, cache, live_top, announce_top),
    }
    return {name: value for name, value in given.items() if value is not None}


def _defining(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `_definition`, in place of its `**options`."""
    *own, address, as_json, _ = signature(command).parameters.values()
    _, *shared = signature(_definition).parameters.values()
    command.__signature__ = Signature([*own, *shared, address, as_json])  # type: ignore[attr-defined]
    return command


@app.command()
@_defining
def create(board: BoardName, address: Address = DEFAULT_ADDRESS, as_json: Json = False, **options: Any) -> None:
    """Create a board."""
    with connect(address) as client:
        created = client.create_board(board, **_definition(None, **options))
    _print_board(created, as_json, "Created the board")


@app.command()
@_defining
def clone(
    board: BoardName,
    new: Annotated[str, typer.Argument(metavar="NEW", help="The new board's name.")],
    scores: Annotated[bool, typer.Option("--scores", help="Copy its ladders and final standings too.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Copy a board under a new name, which is the way to rename it or to change what is fixed.

    An option that is not given keeps the old board's value. Run it again to go on with a copy that was cut short.
    """
    from rankband_cli.transfer.progress import progress

    shares = [0]

    def moved(done: int, steps: int) -> None:
        shares.append(100 * done // steps)
        advance(shares[-1] - shares[-2])

    with connect(address) as client, progress("Copying", 100, scores) as advance:
        changes = _definition(client.get_board(board), **options)
        reply = client.clone_board(board, new, scores=scores, progress=moved, **changes)
    left_out = list(reply.periods_left_out)
    if as_json:
        print_json(_all_fields(reply.board) | {"cloned_from": board, "scores": scores, "periods_left_out": left_out})
    else:
        _print_board(reply.board, False, f"Cloned {board} as")
        if scores:
            print_line(f"Scores are copied once. Any that reach {board} after that stay there.")
    if left_out:
        raise CommandError(
            f"the rest is copied, but {new} lacks scores of {', '.join(left_out)}. Such a period closed at another "
            f"time on one board, or is too large to rank anew. Keep {board} for it, or delete {new} and clone again."
        )


@app.command("list")
def list_boards(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """List the boards."""
    with connect(address) as client:
        boards = client.list_boards()
    if as_json:
        print_json({"boards": [_all_fields(board) for board in boards]})
    elif boards:
        rows = [_readable(_fields(board)) for board in boards]
        print_table([name.upper() for name in rows[0]], [list(row.values()) for row in rows])
    else:
        print_line("No boards yet. Make one with `rankband board create BOARD`.")


@app.command()
def show(board: BoardName, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show a board's definition."""
    with connect(address) as client:
        _print_board(client.get_board(board), as_json, "Board")


@app.command()
def update(
    board: BoardName,
    format: Format = None,
    windows: Windows = None,
    grace: Grace = None,
    seasons: board_periods.Seasons = None,
    season_length: board_periods.SeasonLength = None,
    retention: board_periods.Retention = None,
    segments: board_periods.Segments = None,
    segments_max: board_periods.SegmentsMax = None,
    exclusive: board_periods.Exclusive = None,
    dropped: board_periods.DroppedSeasons = None,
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
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Change a board's format, windows, grace, seasons, retention, segments, entry, tiers, rules or description.

    The rest is fixed, and changes only by `rankband board clone`. The windows, segments and tiers given replace the old
    ones; seasons are added, or changed by name. It asks before it stops feeding a ladder that has scores, or drops
    final standings.
    """
    from rankband import RankbandError, format_of

    changes = _changes(windows, grace, description, public, cache, live_top, announce_top)
    changes |= board_periods.settings(season_length, retention, segments, segments_max, exclusive)
    changes |= board_contests.settings(join, max_entrants, max_attempts)
    rules = (min_score, max_score, max_gain, max_hourly_gain, gain_from)
    rates = (max_hourly_submissions, max_hourly_devices, max_hourly_addresses)
    new_rules = verify_keys or any(text is not None for text in (*rules, *rates))
    if not (changes or format or seasons or dropped or new_rules or tiers):
        raise CommandError("nothing to change. Give --window, --grace, --description or another option of --help.")
    with connect(address) as client:
        if new_rules:
            column = client.get_board(board).columns[0]
            changes |= board_rules.settings(column.decimals, format or format_of(column), (*rules, *rates), verify_keys)
        if tiers:
            changes |= board_contests.tier_settings(tiers, client.get_board(board).columns[0])
        if seasons or dropped:
            old = client.get_board(board)
            changes["seasons"] = board_periods.merged_seasons(old.seasons, seasons or [], dropped or [], old.timezone)
        try:
            updated = client.update_board(board, format=format, force=yes, **changes)
        except RankbandError as error:
            if error.reason != "CONFIRMATION_NEEDED":
                raise
            confirm(error.message.partition("this update would ")[2], yes)
            updated = client.update_board(board, format=format, force=True, **changes)
    _print_board(updated, as_json, "Updated the board")


@app.command()
def delete(board: BoardName, yes: Yes = False, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Delete a board and all of its scores."""
    with connect(address) as client:
        client.get_board(board)  # Do not ask about a board that is not there.
        confirm(f"delete the board {board} and all of its scores", yes)
        client.delete_board(board)
    if as_json:
        print_json({"name": board, "deleted": True})
    else:
        print_line(f"Deleted the board {board}.")


def _changes(
    windows: list[WindowName] | None,
    grace: str | None,
    description: str | None,
    public: bool | None,
    cache: str | None,
    live_top: str | None,
    announce_top: int | None,
) -> dict[str, Any]:
    given = {
        "windows": windows or None,
        "grace": None if grace is None else parse_duration(grace),
        "description": description,
        "public": public,
        "cache": None if cache is None else parse_duration(cache),
        "live_top": None if live_top is None else _live_top(live_top),
        "announce_top": announce_top,
    }
    return {name: value for name, value in given.items() if value is not None}


def _live_top(text: str) -> int | str:
    digits = text.strip().replace(",", "").replace("_", "")
    if digits.lower() == "off":
        return "off"
    if not (digits.isdecimal() and len(digits) <= 9 and int(digits)):
        raise CommandError("--live-top takes a number of players from 1 to 999,999,999, or off.")
    return int(digits)


def _fields(board: "Board") -> dict[str, Any]:
    from rankband.plain import board_fields

    return board_fields(board)


def _all_fields(board: "Board") -> dict[str, Any]:
    from rankband.plain import contest_fields

    return _fields(board) | board_periods.fields(board) | contest_fields(board) | board_rules.fields(board)


def _readable(fields: dict[str, Any]) -> dict[str, str]:
    columns = [f"{c['order']} (0.{'0' * c['decimals']})" if c["decimals"] else c["order"] for c in fields["columns"]]
    if "format" in fields:
        columns[0] = f"{columns[0]} as a time"
    texts = fields | {
        "columns": ", ".join(columns),
        "windows": ", ".join(fields["windows"]),
        "grace_s": format_duration(fields["grace_s"]),
        "public": "yes" if fields["public"] else "",
        "cache_s": format_duration(fields["cache_s"]) if fields["public"] else "",
    }
    return {
        name.removesuffix("_s"): text
        for name, text in texts.items()
        if name not in ("format", "live_top", "announce_top")
    }


def _print_board(board: "Board", as_json: bool, title: str) -> None:
    if as_json:
        print_json(_all_fields(board))
        return
    texts = _readable(_fields(board)) | board_periods.readable(board) | board_contests.readable(board)
    texts |= board_rules.readable(board)
    texts["live top"] = f"{board.live_top:,}" if board.live_top else ""
    texts["announce top"] = str(board.announce_top or "")
    print_line(f"{title} {texts.pop('name')}")
    for name, text in texts.items():
        if text:
            print_line(f"  {name:<13}{text}")
