"""`rankband league`, `join`, `tournament`, `grant` and `tiers`."""

from typing import Annotated

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import (
    DEFAULT_ADDRESS,
    Address,
    BoardName,
    Details,
    Json,
    Period,
    Player,
    Segment,
    Watch,
    Why,
    Window,
    connect,
)
from rankband_cli.output.places import Fields, ladder_fields, ladder_title, print_page
from rankband_cli.output.text import counted, print_json, print_line, print_table
from rankband_cli.output.watching import show_pages

app = typer.Typer()


@app.command()
def league(
    board: BoardName,
    player: Player,
    period: Period = None,
    watch: Watch = False,
    details: Details = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player's league and group, and who would move."""
    if watch and period:
        raise CommandError("--watch follows the current period, so it takes no --period.")
    with connect(address) as client:
        definition = client.get_board(board)
        if watch:
            show_pages(client.watch_league(board, player, details=details), definition, as_json, player)
        else:
            print_page(client.league(board, player, period=period, details=details), definition, as_json, player)


@app.command()
def join(
    board: BoardName, player: Player, period: Period = None, address: Address = DEFAULT_ADDRESS, as_json: Json = False
) -> None:
    """Enter a player in the period that is running, or ahead of time with --period next."""
    from rankband.plain import entrant_fields

    with connect(address) as client:
        reply = client.join(board, player, period=period)
    fields = {
        "player": player,
        "period": reply.entrant.period,
        **entrant_fields(reply.entrant),
        "duplicate": reply.duplicate,
    }
    if as_json:
        print_json(fields)
    else:
        verb = "had already joined" if reply.duplicate else "has joined"
        print_line(f"{player} {verb} {ladder_title(board, reply.entrant.period)}{_attempts(fields)}.")


@app.command()
def tournament(
    board: BoardName,
    player: Annotated[str, typer.Argument(metavar="[PLAYER]", help="Add this player's part.")] = "",
    period: Period = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show the round that is running, or else the next, with its entrants."""
    from rankband.plain import tournament_fields

    with connect(address) as client:
        fields = tournament_fields(client.tournament(board, player, period=period), client.get_board(board))
    if as_json:
        print_json(fields)
        return
    dates = "".join(f" {word} {fields[name]}" for word, name in (("from", "start"), ("until", "end")) if fields[name])
    print_line(f"{ladder_title(board, fields['period'])} is {fields['state']}{':' * bool(dates)}{dates}.")
    if fields["entrants"] is not None:
        cap = f", of at most {fields['max_entrants']:,}" if fields["max_entrants"] else ""
        print_line(f"It has {counted(fields['entrants'], 'entrant')}{cap}.")
    if "joined" in fields:
        print_line(f"{player} has {'' if fields['joined'] else 'not '}joined{_attempts(fields)}.")


@app.command()
def grant(
    board: BoardName,
    player: Player,
    attempts: Annotated[int, typer.Argument(min=1, max=1_000_000, metavar="[ATTEMPTS]", help="How many more.")] = 1,
    period: Period = None,
    reason: Why = "",
    event_id: Annotated[str | None, typer.Option(metavar="ID", help="A repeat with this id counts once.")] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Give a player more attempts in one period."""
    from rankband.plain import entrant_fields

    with connect(address) as client:
        entrant = client.grant_attempts(board, player, attempts, period=period, reason=reason, event_id=event_id)
    if as_json:
        print_json({"player": player, "period": entrant.period, **entrant_fields(entrant)})
    else:
        print_line(
            f"{player} has {counted(entrant.attempts_left, 'attempt')} left in {ladder_title(board, entrant.period)}."
        )


@app.command()
def tiers(
    board: BoardName,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show how far each of a board's tiers reaches now."""
    from rankband import format_of, format_score
    from rankband.plain import tiers_fields

    with connect(address) as client:
        definition = client.get_board(board)
        reply = client.tiers(board, window=window, period=period, segment=segment)
    if as_json:
        print_json(tiers_fields(reply, definition))
    elif reply.tiers:
        unit = definition.columns[0].decimals, format_of(definition.columns[0])
        rows = [
            [tier.name, tier.last_rank or "", format_score(tier.min_score, *unit) if tier.HasField("min_score") else ""]
            for tier in reply.tiers
        ]
        print_table(["TIER", "LAST RANK", "MIN SCORE"], rows, right={"LAST RANK", "MIN SCORE"})
        print_line(f"{counted(reply.total, 'player')} in {ladder_title(board, *ladder_fields(reply.ladder).values())}.")
        if not reply.exact:
            print_line("NOT EXACT: cut-offs below the live top come from a copy that is a little old.")
    elif definition.leagues:
        print_line(f"{board} has leagues, so it takes no tiers. See `rankband league {board} PLAYER`.")
    else:
        print_line(f"{board} has no tiers. Name some with `rankband board update {board} --tier NAME=REACH`.")


def _attempts(fields: Fields) -> str:
    return "" if fields["attempts_left"] is None else f", and has {counted(fields['attempts_left'], 'attempt')} left"
