"""The players of a command that takes many: as arguments, or from a file with one id a line."""

import codecs
import csv
import re
import sys
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Annotated, TypeVar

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


def note_unknown(unknown: list[str], outcome: str = "") -> None:
    if unknown:
        more = ", and more that --json lists" if unknown[_NAMED_MAX:] else ""
        ids = ", ".join(map(repr, unknown[:_NAMED_MAX]))
        print_note(
            f"Not known, with no open score, name or history{outcome}: {counted(len(unknown), 'id')}, {ids}{more}."
        )


def _read(path: str) -> list[str]:
    from rankband_cli.transfer.columns import names_a_player
    from rankband_cli.transfer.escaping import unescaped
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
    ids: list[str] = []
    for number, line in enumerate(lines, 1):
        cell = line.strip()
        if re.fullmatch(r"```\w*|sep=.?|[,;]*", cell):
            continue
        if re.fullmatch(r'"([^"]|"")*"', cell):
            cell = next(csv.reader([cell]))[0]
        elif re.search(r'[,;\t\0]|^"', cell):
            raise CommandError(f"line {number} is not one id: keep one column, and quote an id that has , or ; in it.")
        if not ids and names_a_player(cell):
            print_note(f"Line {number}, {cell!r}, is taken for a heading. If it is an id, give it as an argument.")
        else:
            ids.append(unescaped(cell))
    return ids
