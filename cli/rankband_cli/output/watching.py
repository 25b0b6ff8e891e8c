"""Shows a page as it changes."""

import io
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING

from rankband_cli.output.places import print_page

if TYPE_CHECKING:
    from rankband import Board, Page


def show_pages(pages: Iterable["Page"], board: "Board", as_json: bool, player: str | None = None) -> None:
    """Until Ctrl-C, which is how a watch is meant to end."""
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty() and not as_json:
            _redraw(pages, board, player)
            return
        for page in pages:
            print_page(page, board, as_json, player)
            print(end="" if as_json else "\n", flush=True)


def _redraw(pages: Iterable["Page"], board: "Board", player: str | None) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, redirect_stdout=False) as live:
        for page in pages:
            with redirect_stdout(io.StringIO()) as table:
                print_page(page, board, False, player)
            live.update(Text(table.getvalue().rstrip("\n"), no_wrap=True, overflow="ellipsis"), refresh=True)
