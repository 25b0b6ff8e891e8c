"""`rankband periods`, `segments`, `standings` and `season close`."""

import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import (
    DEFAULT_ADDRESS,
    Address,
    AllSegments,
    BoardName,
    Json,
    Segment,
    Window,
    WindowName,
    connect,
)
from rankband_cli.options.common import Period as PeriodName
from rankband_cli.options.tiers import chosen_tiers
from rankband_cli.output.places import ladder_fields, ladder_title
from rankband_cli.output.standings import Standings
from rankband_cli.output.text import counted, print_json, print_line, print_note, print_table

if TYPE_CHECKING:
    from rankband import Client, Period
    from rankband.v1.admin_pb2 import CloseSeasonResponse
    from rankband.v1.leaderboard_pb2 import StreamStandingsResponse as Run

app = typer.Typer()
season_app = typer.Typer(help="End a season.")
app.add_typer(season_app, name="season")

# `season close` waits out a grace no longer than this.
_WAIT_MAX_S = 10
_POLL_S = 0.1


@app.command()
def periods(
    board: BoardName,
    window: Annotated[WindowName | None, typer.Option(case_sensitive=False, help="List this window alone.")] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List a board's periods, the latest first."""
    from rankband.plain import period_fields

    with connect(address) as client:
        definition = client.get_board(board)
        rows = [period_fields(period, definition) for period in client.periods(board, window=window)]
    if as_json:
        print_json({"periods": rows})
    elif rows:
        cells = [[_cell(value) for value in row.values()] for row in rows]
        print_table([name.upper() for name in rows[0]], cells, right={"LADDERS", "REVISION"})
    else:
        print_line(f"{board} has no such periods.")


@app.command()
def standings(
    board: BoardName,
    period: Annotated[str, typer.Option(metavar="NAME", help="A closed period, such as S1, 2025-W01 or `previous`.")],
    segment: Segment = None,
    all_segments: AllSegments = False,
    tiers: Annotated[
        str | None, typer.Option(metavar="LIST", help="In place of the board's tiers, such as 500,1%,10%.")
    ] = None,
    revision: Annotated[int, typer.Option(min=0, max=2**31, metavar="N", help="An earlier one. 0 is the latest.")] = 0,
    names: Annotated[bool, typer.Option("--names", help="Add display names to the table or the JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, as `export` does, with a tier column.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Print the final standings of a closed period, with their count and checksum."""
    if as_csv and as_json:
        raise CommandError("--csv and --json contradict each other: give one.")
    if as_csv and names:
        raise CommandError("the CSV has no column for --names. Use --json.")
    if segment is not None and all_segments:
        raise CommandError("--segment and --all-segments contradict each other: give one.")
    firsts: list[Run] = []
    with connect(address) as client:
        definition = client.get_board(board)
        printer, segments = Standings(definition, chosen_tiers(tiers, definition), all_segments), [segment]
        if all_segments:
            listed = client.segments(board, period=period, revision=revision)
            period = listed.ladder.period or period
            if not listed.revision and (listed.segments or not definition.no_global):
                # Asking for any standings waits for a close that is under way, or says why there are none.
                next(client.standings(board, period, segment=listed.segments[0].name if listed.segments else None))
                listed = client.segments(board, period=period, revision=revision)
            segments, revision = [one.name for one in listed.segments], listed.revision

        def runs() -> Iterator["Run"]:
            for name in segments:
                own = client.standings(board, period, segment=name, revision=revision, names=names)
                firsts.append(first := next(own))
                yield from chain([first], own)
                del first.entries[:]

        found = runs()
        begun = chain(list(islice(found, 1)), found)  # A failure at the start prints nothing.
        (printer.print_json if as_json else printer.print_csv if as_csv else printer.print_table)(begun)
    for first in () if as_json else firsts:
        title = ladder_title(board, *ladder_fields(first.ladder).values())
        summary = f"{counted(first.total, 'player')} in {title}, revision {first.revision}, SHA-256 {first.checksum}"
        (print_note if as_csv else print_line)(summary)
    if not (as_json or (firsts and firsts[0].revision)):
        period, where = firsts[0].ladder.period if firsts else period, " in a segment" * all_segments
        print_note(f"{period} of {board} never had a score{where}. Check its name with `rankband periods {board}`.")
    if firsts and (note := _held_note(firsts[0], board, firsts[0].ladder.period)):
        print_note(note)


@app.command()
def segments(
    board: BoardName,
    window: Window = None,
    period: PeriodName = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the segments that have players in a period, with their sizes."""
    from rankband.plain import segments_fields

    with connect(address) as client:
        listed = client.segments(board, window=window, period=period)
    if as_json:
        print_json(segments_fields(listed))
        return
    if listed.segments:
        print_table(["SEGMENT", "PLAYERS"], [[one.name, one.total] for one in listed.segments], right={"PLAYERS"})
    print_line(f"{counted(len(listed.segments), 'segment')} in {ladder_title(board, listed.ladder.period)}.")


@season_app.command()
def close(
    board: BoardName,
    season: Annotated[str | None, typer.Option(metavar="NAME", help="The default is the one that is running.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Skip the grace: take no late events for it.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """End a season, and start the next unless that has dates of its own.

    Its standings become final when the board's grace has passed. With --now, that is before this returns.
    """
    from rankband.plain import period_fields

    with connect(address) as client:
        definition = client.get_board(board)
        name = _running_season(client, board) if season is None else season
        reply = client.close_season(board, name, skip_grace=now)
        ended = period_fields(_awaited(client, board, reply.ended), definition)
    current = period_fields(reply.current, definition) if reply.HasField("current") else None
    if as_json:
        print_json({"ended": ended, "current": current, "held": _held(reply)})
        return
    print_line(f"{name} of {board} ended at {ended['end']}." + (f" {current['name']} is running." if current else ""))
    if ended["state"] == "open":
        hurry = f"rankband season close {board} --season {name} --now"
        print_line(f"It takes late events until {ended['closes']}. To make it final sooner: `{hurry}`.")
    else:
        print_line(f"Its standings are final: `rankband standings {board} --period {name}`.")
    if note := _held_note(reply, board, name):
        print_line(note)


def _held(reply: "Run | CloseSeasonResponse") -> int | None:
    return reply.held if reply.HasField("held") else None


def _held_note(reply: "Run | CloseSeasonResponse", board: str, period: str) -> str:
    if (held := _held(reply)) is None:
        return f"A node did not answer, so scores for {period} may still be held."
    still = f"{counted(held, 'score')} for {period} {'is' if held == 1 else 'are'} still held"
    return f"{still}. Approving one revises the standings: see `rankband quarantine list {board}`." if held else ""


def _running_season(client: "Client", board: str) -> str:
    running = [period.name for period in client.periods(board, window="season") if period.current]
    if not running:
        raise CommandError(f"no season of {board} is running. See `rankband periods {board}`.")
    return running[0]


def _awaited(client: "Client", board: str, period: "Period") -> "Period":
    """The period once it is closed, unless its grace is long."""
    from rankband.v1.types_pb2 import PERIOD_STATE_CLOSING, PERIOD_STATE_OPEN

    if period.state == PERIOD_STATE_OPEN and period.closes_us - period.end_us > _WAIT_MAX_S * 10**6:
        return period
    while period.state in (PERIOD_STATE_OPEN, PERIOD_STATE_CLOSING):
        time.sleep(_POLL_S)
        [period] = [found for found in client.periods(board, window="season") if found.name == period.name]
    return period


def _cell(value: object) -> object:
    return "yes" if value is True else "" if value is None or value is False else value
