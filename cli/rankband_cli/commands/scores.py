"""`rankband submit` and `delete`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_cli.failures import CommandError, explain
from rankband_cli.options import board_rules
from rankband_cli.options.common import (
    DEFAULT_ADDRESS,
    Address,
    BoardName,
    Json,
    Period,
    Player,
    Segment,
    Window,
    Yes,
    confirm,
    connect,
    typed_scores,
)
from rankband_cli.options.times import parse_time
from rankband_cli.output.places import (
    NOT_EXACT,
    Fields,
    entry_fields,
    estimate_text,
    ladder_title,
    place_text,
    score_fields,
    score_text,
)
from rankband_cli.output.text import counted, print_json, print_line

if TYPE_CHECKING:
    from rankband import Board, Client, Standing

app = typer.Typer()


@app.command()
def submit(
    board: BoardName,
    player: Player,
    score: Annotated[str, typer.Argument(metavar="SCORE", help="Such as 90, -3 or 129.83.")],
    subscores: Annotated[
        list[str] | None, typer.Argument(metavar="[SUBSCORE]...", help="All of the other columns, or none for zeros.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it happened, in ISO 8601. No offset: the board's zone.")
    ] = None,
    event_id: Annotated[str | None, typer.Option(metavar="ID", help="A repeat with this id counts once.")] = None,
    segments: Annotated[
        list[str] | None, typer.Option("--segment", metavar="NAME", help="Also feed this segment. Repeat it for more.")
    ] = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Kept with the score, such as a replay id.")
    ] = None,
    suspect: Annotated[str | None, typer.Option(metavar="REASON", help="Hold the score in quarantine.")] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="The player's device.")] = None,
    player_address: Annotated[str | None, typer.Option(metavar="IP", help="The player's network address.")] = None,
    signing_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sign it with this Ed25519 private key, in PEM.")
    ] = None,
    if_score: Annotated[
        str | None, typer.Option(metavar="SCORE", help="Count it only if this is the player's score now.")
    ] = None,
    if_absent: Annotated[bool, typer.Option("--if-absent", help="Count it only if the player has no score.")] = False,
    overtaken: Annotated[bool, typer.Option("--overtaken", help="Name up to ten players that it passed.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Record a score and show the new rank."""
    from rankband import RankbandError
    from rankband.plain_results import results_fields, standing_fields

    if suspect == "":
        raise CommandError("--suspect is empty, so the score would count. Give a reason, or leave it out.")
    with connect(address) as client:
        definition = client.get_board(board)
        first, *others = typed_scores([score, *(subscores or ())], definition)
        try:
            result = client.submit(
                board,
                player,
                first,
                subscores=others,
                event_id=event_id,
                at=None if at is None else parse_time(at, definition.timezone),
                metadata=metadata,
                segments=segments,
                suspect=suspect,
                device=device,
                address=player_address,
                signing_key=board_rules.signing_key(signing_key) if signing_key else None,
                if_score=None if if_score is None else typed_scores([if_score], definition)[0],
                if_absent=if_absent,
                with_rank=True,
                with_overtaken=overtaken,
            )
        except RankbandError as error:
            if not (error.maybe_applied and error.submission):
                raise
            advice = f"The score may have counted: to be safe, repeat it with --event-id {error.submission.event_id}"
            raise CommandError(f"{explain(error)} {advice}") from None
        details = _details(client, player, result.standings[0], definition) if as_json and result.standings else {}
    ladders = [standing_fields(standing, definition) for standing in result.standings]
    [fields] = results_fields([player], [result], definition)
    if as_json:
        print_json(fields | details)
    else:
        _print_result(definition, fields, ladders)
        if result.overtaken:
            print_line(f"Overtook {', '.join(result.overtaken)}.")


def _details(client: "Client", player: str, standing: "Standing", board: "Board") -> Fields:
    """The time and metadata of the score that counts. The score is safe, so failing to read them is no failure."""
    from rankband import RankbandError

    if not standing.HasField("rank"):
        return {}
    try:
        [found] = client.ranks_across([(standing.ladder, player)], details=True, timeout_s=2)
    except RankbandError:
        return {}
    if not found or score_fields(found.entry, board) != score_fields(standing, board):
        return {}
    return {name: value for name, value in entry_fields(found.entry, board).items() if name in ("time", "metadata")}


def _print_result(definition: "Board", fields: Fields, ladders: list[Fields]) -> None:
    board, player, unexplained = definition.name, fields["player"], sum(not place["exact"] for place in ladders)
    if held := fields.get("held"):
        print_line(f"{'Still held' if fields['duplicate'] else 'Held'} in quarantine, not counted: {held['reason']}")
        print_line(f"To count it: rankband quarantine approve {held['id']}")
    elif fields["duplicate"]:
        print_line("This event was taken before, so nothing changed.")
    elif not fields["changed"]:
        print_line("The score was taken, and changed nothing.")
    if fields.get("hidden") and fields["score"]:
        print_line(f"{player} is hidden, so their {score_text(fields)} in {board} shows nowhere.")
    for place in ladders:
        title = ladder_title(board, place.get("period"), place.get("segment"))
        if fields.get("waiting"):
            print_line(f"{player} has {score_text(place)} in {title}, and gets a group once the last period is final.")
            continue
        if place["rank"] is None:
            print_line(f"{player} has {score_text(place)} in {title}. The rank is not known yet.")
            continue
        previous = place.get("previous_rank", place["rank"])
        move = (
            f", {'up' if previous > place['rank'] else 'down'} from #{previous:,}" if previous != place["rank"] else ""
        )
        print_line(f"{player} is {place_text(place)} in {title}, with {score_text(place)}{move}.")
        if definition.live_top and "rank_min" in place:
            unexplained -= 1
            print_line(estimate_text(place))
        elif not place["exact"] and 0 < definition.live_top < place.get("previous_rank", 0):
            unexplained -= 1
            print_line("NOT EXACT: the earlier rank was below the live top.")
    if "attempts_left" in fields:
        print_line(f"{player} has {counted(fields['attempts_left'], 'attempt')} left.")
    if "missed_periods" in fields:
        print_line(f"Too late for {', '.join(fields['missed_periods'])}, which had closed.")
    if unexplained:
        print_line(NOT_EXACT)


@app.command()
def delete(
    board: BoardName,
    player: Player,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Remove a player's score.

    With no --window, --period or --segment, it goes from every open ladder of the board.
    """
    if "" in (period, segment):
        # An unset shell variable must not widen what is deleted.
        raise CommandError("--period or --segment is empty. Name one, or leave it out to cover every open ladder.")
    title = ladder_title(board, period or window, segment)
    with connect(address) as client:
        client.get_board(board)  # Do not ask about a board that is not there.
        confirm(f"delete the score of {player!r} from {title}", yes)
        reply = client.delete_score(board, player, window=window, period=period, segment=segment)
    if as_json:
        print_json({"player": player, "deleted": reply.deleted, "duplicate": reply.duplicate})
    elif reply.deleted:
        print_line(f"Deleted {player} from {counted(reply.deleted, 'ladder')} of {title}.")
    else:
        print_line(f"{player} has no score in {title}{' now' if reply.duplicate else '; nothing was deleted'}.")
