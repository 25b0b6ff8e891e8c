"""`rankband top`, `rank`, `around` and `friends`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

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
    Window,
    connect,
)
from rankband_cli.output.places import NOT_EXACT, estimate_text, ladder_title, place_text, print_page, score_text
from rankband_cli.output.text import print_json, print_line
from rankband_cli.output.watching import show_pages

if TYPE_CHECKING:
    from rankband import Client

app = typer.Typer()


@app.command()
def top(
    board: BoardName,
    size: Annotated[int, typer.Option("-n", "--count", min=1, max=2_000, metavar="N", help="How many entries.")] = 10,
    from_rank: Annotated[int | None, typer.Option(min=1, max=2**63, metavar="N", help="Start at this rank.")] = None,
    page: Annotated[str, typer.Option(metavar="TOKEN", help="The `next` or `previous` of an earlier --json.")] = "",
    watch: Watch = False,
    details: Details = False,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show the best players, or any page."""
    if page and from_rank:
        raise CommandError("--page and --from-rank both say where to start. Give one of them.")
    if watch and (page or from_rank):
        raise CommandError("--watch follows the top. To follow a player, use `rankband around --watch`.")
    with connect(address) as client:
        definition = client.get_board(board)
        if watch:
            pages = client.watch_top(board, size, details=details, window=window, period=period, segment=segment)
            show_pages(pages, definition, as_json)
            return
        found = client.top(
            board,
            size,
            from_rank=from_rank or 0,
            page_token=page,
            details=details,
            window=window,
            period=period,
            segment=segment,
        )
    print_page(found, definition, as_json)


@app.command()
def rank(
    board: BoardName,
    player: Player,
    approximate: Annotated[bool, typer.Option("--approximate", help="Estimate ranks below the top 10,000.")] = False,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player's rank."""
    from rankband.plain import rank_fields

    title = ladder_title(board, period or window, segment)
    with connect(address) as client:
        definition = client.get_board(board)
        found = client.rank(
            board,
            player,
            precision="approximate" if approximate else None,
            window=window,
            period=period,
            segment=segment,
        )
        if found is None:
            raise _not_ranked(client, player, title)
    fields = rank_fields(found, definition)
    if approximate and found.exact and not found.HasField("estimate"):
        fields |= {"rank_min": found.entry.rank, "rank_max": found.entry.rank}
    if as_json:
        print_json(fields)
        return
    print_line(f"{player} is {place_text(fields)} in {title}, with {score_text(fields)}.")
    for name in ("name", "time", "metadata"):
        if name in fields:
            print_line(f"  {name:<10}{fields[name]}")
    if found.HasField("estimate"):
        print_line(estimate_text(fields))
    elif not found.exact:
        print_line(NOT_EXACT)


@app.command()
def around(
    board: BoardName,
    player: Player,
    above: Annotated[int, typer.Option(min=0, max=500, metavar="N", help="Players above.")] = 2,
    below: Annotated[int, typer.Option(min=0, max=500, metavar="N", help="Players below.")] = 2,
    watch: Watch = False,
    details: Details = False,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player and their neighbours."""
    with connect(address) as client:
        definition = client.get_board(board)
        if watch:
            pages = client.watch_around(
                board, player, above=above, below=below, details=details, window=window, period=period, segment=segment
            )
            show_pages(pages, definition, as_json, player)
            return
        found = client.around(
            board, player, above=above, below=below, details=details, window=window, period=period, segment=segment
        )
        if found is None:
            raise _not_ranked(client, player, ladder_title(board, period or window, segment))
    print_page(found, definition, as_json, player)


@app.command()
def friends(
    board: BoardName,
    player: Player,
    friend_ids: Annotated[list[str] | None, typer.Argument(metavar="[FRIEND]...", help="The friends' ids.")] = None,
    details: Details = False,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Rank a player among friends."""
    with connect(address) as client:
        definition = client.get_board(board)
        found = client.friends(
            board, player, friend_ids or (), details=details, window=window, period=period, segment=segment
        )
    print_page(found, definition, as_json, player)


def _not_ranked(client: "Client", player: str, title: str) -> CommandError:
    from rankband import RankbandError
    from rankband.v1.moderation_pb2 import ListHiddenPlayersRequest, ListHiddenPlayersResponse

    with suppress(RankbandError):  # Only an admin is told.
        if client.call(ListHiddenPlayersRequest(player=player), ListHiddenPlayersResponse, timeout_s=3).players:
            return CommandError(f"{player!r} is hidden, so is not ranked in {title}. See `rankband unhide`.")
    return CommandError(f"{player!r} is not ranked in {title}. Check the id, whose case counts, or submit a score.")
