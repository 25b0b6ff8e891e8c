"""`rankband periods`, `standings` and `season close`."""

import json
import time
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, BoardName, Json, Segment, WindowName, connect
from rankband_cli.options.tiers import parse_tiers, tier_of
from rankband_cli.output.places import Fields, ladder_fields, ladder_title, score_text
from rankband_cli.output.text import counted, print_json, print_line, print_note, print_table

if TYPE_CHECKING:
    from rankband import Board, Client, Period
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
    period: Annotated[str, typer.Option(metavar="NAME", help="A closed period, such as S1 or 2025-W01.")],
    segment: Segment = None,
    tiers: Annotated[
        str | None, typer.Option(metavar="LIST", help="Label each row with the first that it is in: 500,1%,10%.")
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
    wanted = [] if tiers is None else parse_tiers(tiers)
    with connect(address) as client:
        definition = client.get_board(board)
        runs = client.standings(board, period, segment=segment, revision=revision, names=names)
        first = next(runs)
        last_ranks = {tier.label: tier.last_rank(first.total) for tier in wanted}
        (_print_json if as_json else _print_csv if as_csv else _print_table)(
            chain([first], runs), definition, last_ranks
        )
    if not as_json:
        title = ladder_title(board, *ladder_fields(first.ladder).values())
        summary = f"{counted(first.total, 'player')} in {title}, revision {first.revision}, SHA-256 {first.checksum}"
        (print_note if as_csv else print_line)(summary)
        if not first.revision:
            print_note(f"{period} of {board} never had a score. Check its name with `rankband periods {board}`.")
    if note := _held_note(first, board, period):
        print_note(note)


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


def _rows(run: "Run", board: "Board", last_ranks: dict[str, int]) -> list[Fields]:
    from rankband.plain import entries_fields

    rows = entries_fields(run.entries, board)
    return [row | {"tier": tier_of(row["rank"], last_ranks) or None} for row in rows] if last_ranks else rows


def _print_json(runs: Iterable["Run"], board: "Board", last_ranks: dict[str, int]) -> None:
    """One object, written a run at a time. A failure leaves it unclosed, so no program takes part for the whole."""
    separator = ""
    print('{"entries": [', end="")
    for run in runs:
        if rows := _rows(run, board, last_ranks):
            print(separator + json.dumps(rows)[1:-1], end="")
            separator = ", "
    facts = {
        "total": run.total,
        "checksum": run.checksum,
        "revision": run.revision,
        "held": _held(run),
        **ladder_fields(run.ladder),
    }
    print("], " + json.dumps(facts | ({"tiers": last_ranks} if last_ranks else {}))[1:])


def _print_csv(runs: Iterable["Run"], board: "Board", last_ranks: dict[str, int]) -> None:
    from rankband_cli.transfer.columns import export_header
    from rankband_cli.transfer.exporting import csv_lines, write_lines

    decimals = [column.decimals for column in board.columns]
    write_lines([",".join([*export_header(len(decimals)), "tier"])])
    for run in runs:
        tiers = (tier_of(entry.rank, last_ranks) for entry in run.entries)
        write_lines(map(",".join, zip(csv_lines(run.entries, decimals), tiers, strict=True)))


def _print_table(runs: Iterable["Run"], board: "Board", last_ranks: dict[str, int]) -> None:
    """A table for each run, as the whole may not fit in memory."""
    headers = ["RANK", "PLAYER", "SCORE", "TIER"][: 4 if last_ranks else 3]
    for run in runs:
        if rows := _rows(run, board, last_ranks):
            cells = [
                [row["rank"], row["player"], score_text(row), row.get("tier") or ""][: len(headers)] for row in rows
            ]
            named = ["NAME"] if any("name" in row for row in rows) else []
            cells = [line + [row.get("name", "")] * len(named) for line, row in zip(cells, rows, strict=True)]
            print_table(headers + named, cells, right={"RANK", "SCORE"})
