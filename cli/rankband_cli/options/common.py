"""The options that commands share, and what they lead to."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.output.text import printable

if TYPE_CHECKING:
    from rankband import Board, Client

DEFAULT_ADDRESS = "127.0.0.1:7420"

BoardName = Annotated[str, typer.Argument(metavar="BOARD", help="The board's name.")]
Player = Annotated[str, typer.Argument(metavar="PLAYER", help="The player's id.")]

Address = Annotated[
    str,
    typer.Option("--address", envvar="RANKBAND_ADDRESS", metavar="HOST:PORT", help="A router, or several with commas."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Why = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. It is kept in the player's history.")]
Page = Annotated[str, typer.Option("--page", metavar="TOKEN", help="Go on from an earlier page.")]
Details = Annotated[bool, typer.Option("--details", help="Add display names, and each score's time and metadata.")]
Watch = Annotated[bool, typer.Option("--watch", help="Show each change until Ctrl-C. With --json, a line for each.")]

WindowName = Literal["all", "daily", "weekly", "monthly", "season"]
Window = Annotated[
    WindowName | None,
    typer.Option("--window", case_sensitive=False, help="The current period of this window."),
]
Period = Annotated[
    str | None,
    typer.Option("--period", metavar="NAME", help="A period: 2025-06-10, 2025-W01, 2025-06, a season or `previous`."),
]
Segment = Annotated[str | None, typer.Option("--segment", metavar="NAME", help="A segment, such as region:eu.")]
AllSegments = Annotated[bool, typer.Option("--all-segments", help="Cover every segment in turn, with a column for it.")]


def connect(address: str) -> "Client":
    """A client that sends RANKBAND_TOKEN, and fails at once if the service is not running."""
    from rankband import Client

    return Client(address, wait_for_service=False)


def typed_scores(texts: list[str], board: "Board") -> list[int]:
    """A score and any subscores, in the board's smallest units."""
    from rankband.scores import ScoreError, parse_scores

    try:
        return parse_scores(texts, board.columns)
    except ScoreError as error:
        raise CommandError(f"{error}. See `rankband board show {board.name}`.") from None


def confirm(action: str, yes: bool) -> None:
    """Ask before destroying data. `action` reads like "delete the board laps"."""
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise CommandError(f"will not {action} without a terminal to ask on. Add --yes to go ahead.")
    if not typer.confirm(f"Really {printable(action)}?", err=True):
        raise CommandError("nothing was changed.")
