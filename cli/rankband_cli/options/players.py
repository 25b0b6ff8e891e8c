"""The players of a command that takes many: as arguments, or from a file with one id a line."""

import codecs
import csv
import re
import sys
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from rankband_cli.failures import CommandError
from rankband_cli.output.text import counted, print_note

R = TypeVar("R")
Players = Annotated[list[str] | None, typer.Argument(metavar="[PLAYER]...", help="The players' ids.")]
PlayerFile = Annotated[
    str | None, typer.Option("--file", metavar="FILE", help="A file with one id a line, or - for standard input.")
]
_FILE_BYTES_MAX = 64 << 20
_NAMED_MAX = 1_000
_SOME_UNKNOWN_STATUS = 3


def chosen_players(named: list[str] | None, path: str | None) -> list[str]:
    """Each once, in order. All are checked first, so that a bad one stops the command before it changes anything."""
    from rankband_core.limits import PLAYER_BYTES_MAX

    players = list(dict.fromkeys([*(named or ()), *(() if path is None else _read(path))]))
    if not players:
        raise CommandError(f"{path} has no ids." if path else "name the players, or give --file.")
    for player in players:
        if not 0 < len(player.encode()) <= PLAYER_BYTES_MAX:
            raise CommandError(f"the player {player[:40]!r} must be 1 to {PLAYER_BYTES_MAX} bytes.")
    return players


def is_many(players: list[str], path: str | None) -> bool:
    """One id as an argument has an output and an exit status of its own."""
    return path is not None or len(players) > 1


def in_steps(label: str, players: list[str], size: int, call: Callable[[list[str]], R]) -> list[R]:
    """Calls for so many players at a time, with a progress bar."""
    from rankband_cli.transfer.progress import progress

    replies = []
    with progress(label, len(players)) as advance:
        for at in range(0, len(players), size):
            try:
                replies.append(call(some := players[at : at + size]))
            except BaseException:
                if at:
                    print_note(f"The first {at:,} of {len(players):,} are done. It is safe to run this again.")
                raise
            advance(len(some))
    return replies


def unknown_in(replies: list[Any]) -> list[str]:
    return [player for reply in replies for player in reply.unknown_players]


def report_unknown(unknown: list[str], many: bool, lacking: str = "open score, name or history") -> None:
    """For many players, it ends the command with a status that a script can tell from a failure."""
    if unknown:
        more = ", and more that --json lists" if unknown[_NAMED_MAX:] else ""
        ids = ", ".join(map(repr, unknown[:_NAMED_MAX]))
        print_note(f"{counted(len(unknown), 'id')} had no {lacking}: {ids}{more}.")
        if many:
            raise typer.Exit(_SOME_UNKNOWN_STATUS)


def _read(path: str) -> list[str]:
    from rankband_cli.transfer.lines import line_blocks

    with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
        data = file.read(_FILE_BYTES_MAX + 1)
    if len(data) > _FILE_BYTES_MAX:
        raise CommandError(f"{path} is over {_FILE_BYTES_MAX >> 20} MiB: split it.")
    # Windows PowerShell writes UTF-16, and marks it so.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        lines = list(chain.from_iterable(line_blocks([data], encoding)))
    except CommandError as error:
        raise CommandError(f"{str(error).partition(':')[0]}: save {path} as UTF-8.") from None
    return _ids({number: line.strip() for number, line in enumerate(lines, 1)})


def _ids(lines: dict[int, str]) -> list[str]:
    """Any text can be an id, so a line that may be something else is refused unless it is quoted."""
    from rankband_cli.transfer.columns import may_name_a_player, names_a_player
    from rankband_cli.transfer.escaping import unescaped

    cells = {number: cell for number, cell in lines.items() if not re.fullmatch(r"```\w*|sep=.?|[,;]*|#+(\s.*)?", cell)}
    first, heading = next(iter(cells.values()), ""), ""
    if names_a_player(first.strip('"')):
        heading = first
        print_note(f"{heading!r} is taken for a heading. If it is an id, give it as an argument.")
    # Joined files repeat their heading.
    cells = {number: cell for number, cell in cells.items() if cell != heading}
    tags = all(re.fullmatch(r"#\S+", cell) for cell in cells.values())
    spaced = sum(" " in cell for cell in cells.values())
    ids = []
    for number, cell in cells.items():
        is_title = cell.endswith(":") or (cell == first and " " in cell and 2 * spaced <= len(cells))
        doubts = {
            "a comment": (cell.startswith("#") and not tags) or re.search(r"^//|\s#\s", cell),
            "a title": is_title,
            "a heading": may_name_a_player(cell) if cell == first else names_a_player(cell),
            "part of a table or a list": re.fullmatch(r"[-=+_]{3,}|\(\d+ rows?\)|\|.*\||[-*] .*", cell),
        }
        if re.fullmatch(r'"([^"]|"")*"', cell):
            cell = next(csv.reader([cell]))[0]
        elif doubt := next(filter(doubts.get, doubts), ""):
            raise CommandError(
                f"line {number}, {cell[:40]!r}, looks like {doubt}: remove it, or quote it if it is an id."
            )
        elif re.search(r'[,;\t\0]|^"', cell):
            raise CommandError(f"line {number} is not one id: keep one column, and quote an id that has , or ; in it.")
        ids.append(unescaped(cell))
    return ids
