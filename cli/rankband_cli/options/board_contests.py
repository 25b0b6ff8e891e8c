"""The options of `rankband board` for schedules, limits on entry, leagues and tiers, and how it shows them."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.times import format_duration
from rankband_cli.output.text import counted

if TYPE_CHECKING:
    from rankband import Board
    from rankband.v1.types_pb2 import Column


def _count(text: str, least: int = 0) -> Any:
    return typer.Option(min=least, max=2**31, metavar="N", help=text)


Schedule = Annotated[
    str | None, typer.Option(metavar="CRON", help="When rounds open, in the board's zone, such as '0 18 * * FRI'.")
]
Duration = Annotated[
    str | None,
    typer.Option("--duration", metavar="DURATION", help="How long a round lasts. The default is until the next."),
]
Join = Annotated[
    bool | None, typer.Option("--join/--no-join", help="Must a player join each period before they score?")
]
MaxEntrants = Annotated[int | None, _count("How many players each period takes. 0 is any number.")]
MaxAttempts = Annotated[int | None, _count("How many scores a player submits in each period. 0 is any number.")]
Leagues = Annotated[
    list[str] | None, typer.Option("--league", metavar="NAME", help="A league. Repeat it for each, the lowest first.")
]
GroupSize = Annotated[int | None, _count("The most players in a league's group. The default is 30.", 2)]
Promote = Annotated[int | None, _count("How many of a group's first go up. The default is 7 in 30.")]
Demote = Annotated[int | None, _count("How many of a group's last go down. The default is 5 in 30.")]
Tiers = Annotated[
    list[str] | None,
    typer.Option(
        "--tier",
        metavar="NAME=REACH",
        help="A tier to a rank, a share or a score: top=200, a=1%, b=score:1500. Best first.",
    ),
]


def tier_settings(texts: list[str] | None, column: "Column") -> dict[str, Any]:
    """An empty text alone clears the list."""
    from rankband import tier

    tiers = []
    for text in filter(None, texts or ()):
        name, equals, reach = text.partition("=")
        if not equals:
            raise CommandError(f"{text!r} is not a tier. Write it like champion=200, master=1% or gold=score:1500.")
        tiers.append(tier(name.strip(), reach, column))
    return {"tiers": tiers} if texts else {}


def readable(board: "Board") -> dict[str, str]:
    from rankband.plain import contest_fields

    entry = {
        "by joining": board.join_required,
        f"at most {counted(board.max_entrants, 'entrant')}": board.max_entrants,
        f"at most {counted(board.max_attempts, 'attempt')}": board.max_attempts,
    }
    groups = f"; groups of {board.group_size}, {board.promote} up and {board.demote} down"
    return {
        "schedule": board.schedule + (f", for {format_duration(board.duration_s)}" if board.duration_s else ""),
        "entry": ", ".join(text for text, is_on in entry.items() if is_on),
        "leagues": ", ".join(board.leagues) + groups * bool(board.leagues),
        "tiers": ", ".join(f"{tier['name']}={tier['reach']}" for tier in contest_fields(board).get("tiers", ())),
    }
