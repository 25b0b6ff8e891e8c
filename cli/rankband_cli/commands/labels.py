"""`rankband name` and `metadata`: what is shown beside a score."""

from typing import Annotated

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import (
    DEFAULT_ADDRESS,
    Address,
    BoardName,
    Json,
    Period,
    Player,
    Segment,
    Window,
    connect,
)
from rankband_cli.output.places import ladder_title
from rankband_cli.output.text import print_json, print_line

app = typer.Typer()


@app.command()
def name(
    player: Player,
    text: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The new name, up to 256 bytes.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the name.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show or set a player's display name, for all boards."""
    if clear and text:
        raise CommandError("a name and --clear contradict each other: give one.")
    with connect(address) as client:
        if text is None and not clear:
            text = client.names([player]).get(player)
        else:
            client.set_name(player, text)
    if as_json:
        print_json({"player": player, "name": text or None})
    else:
        print_line(f"{player} is shown as {text}" if text else f"{player} has no display name.")


@app.command()
def metadata(
    board: BoardName,
    player: Player,
    text: Annotated[str, typer.Argument(metavar="TEXT", help='Up to 1 KiB. "" clears it.')],
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Replace the metadata of a player's score. The rank stays."""
    with connect(address) as client:
        client.update_metadata(board, player, text, window=window, period=period, segment=segment)
    if as_json:
        print_json({"player": player, "metadata": text})
    else:
        title = ladder_title(board, period or window, segment)
        print_line(f"{'Set' if text else 'Cleared'} the metadata of {player} in {title}.")
