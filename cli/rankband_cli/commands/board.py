"""`rankband board`: board definitions."""

from typing import Annotated, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options import board_periods
from rankband_cli.options.board_definition import FIXED, defining, definition
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, BoardName, Json, Yes, confirm, connect
from rankband_cli.output.boards import all_fields, print_board, print_boards
from rankband_cli.output.text import print_json, print_line

app = typer.Typer(help="Create, list, show, update, clone and delete boards.")


@app.command()
@defining()
def create(board: BoardName, address: Address = DEFAULT_ADDRESS, as_json: Json = False, **options: Any) -> None:
    """Create a board."""
    with connect(address) as client:
        created = client.create_board(board, **definition(None, **options))
    print_board(created, as_json, "Created the board")


@app.command()
@defining()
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
        changes = definition(client.get_board(board), **options)
        reply = client.clone_board(board, new, scores=scores, progress=moved, **changes)
    left_out = list(reply.periods_left_out)
    if as_json:
        print_json(all_fields(reply.board) | {"cloned_from": board, "scores": scores, "periods_left_out": left_out})
    else:
        print_board(reply.board, False, f"Cloned {board} as")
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
        print_json({"boards": [all_fields(board) for board in boards]})
    elif boards:
        print_boards(boards)
    else:
        print_line("No boards yet. Make one with `rankband board create BOARD`.")


@app.command()
def show(board: BoardName, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show a board's definition."""
    with connect(address) as client:
        print_board(client.get_board(board), as_json, "Board")


@app.command()
@defining(without=FIXED)
def update(
    board: BoardName,
    dropped: board_periods.DroppedSeasons = None,
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Change a board's format, windows, grace, seasons, retention, segments, entry, tiers, rules or description.

    The rest is fixed, and changes only by `rankband board clone`. The windows, segments and tiers given replace the old
    ones; seasons are added, or changed by name. It asks before it stops feeding a ladder that has scores, or drops
    final standings.
    """
    from rankband import RankbandError

    if not dropped and all(value in (None, []) for value in options.values()):
        raise CommandError("nothing to change. Give --window, --grace, --description or another option of --help.")
    with connect(address) as client:
        changes = definition(old := client.get_board(board), **options | {"seasons": None})
        if (seasons := options["seasons"] or []) or dropped:
            changes["seasons"] = board_periods.merged_seasons(old.seasons, seasons, dropped or [], old.timezone)
        try:
            updated = client.update_board(board, force=yes, **changes)
        except RankbandError as error:
            if error.reason != "CONFIRMATION_NEEDED":
                raise
            confirm(error.message.partition("this update would ")[2], yes)
            updated = client.update_board(board, force=True, **changes)
    print_board(updated, as_json, "Updated the board")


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
