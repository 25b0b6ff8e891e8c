"""`rankband quarantine`, `hide`, `unhide` and `hidden`."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, Json, Page, Why, Yes, confirm, connect
from rankband_cli.options.players import (
    PlayerFile,
    Players,
    chosen_players,
    in_steps,
    is_many,
    report_unknown,
    unknown_in,
)
from rankband_cli.output.places import Fields, score_text
from rankband_cli.output.text import counted, print_json, print_line, print_table

if TYPE_CHECKING:
    from rankband import Client, HeldScore

app = typer.Typer()
quarantine = typer.Typer(help="List, approve and reject the scores that are held.")
app.add_typer(quarantine, name="quarantine")

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="From `rankband quarantine list`.")]
OfBoard = Annotated[str | None, typer.Option("--board", metavar="BOARD", help="Those of this board.")]
OfPlayer = Annotated[str | None, typer.Option("--player", metavar="PLAYER", help="Those of this player.")]
Count = Annotated[int, typer.Option("-n", min=1, max=1_000, metavar="N", help="How many to show.")]
_PLAYERS_AT_ONCE = 1_000


@quarantine.command("list")
def list_held(
    named: Annotated[str | None, typer.Argument(metavar="[BOARD]", help="The same as --board.")] = None,
    board: OfBoard = None,
    player: OfPlayer = None,
    count: Count = 100,
    page: Page = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the scores that are held, and why."""
    from rankband.plain_audit import held_fields
    from rankband.v1.moderation_pb2 import ListHeldScoresRequest, ListHeldScoresResponse

    request = ListHeldScoresRequest(board=board or named or "", player=player or "", page_size=count, page_token=page)
    with connect(address) as client:
        reply, definition = client.call(request, ListHeldScoresResponse), cache(client.get_board)
        held = [held_fields(one, definition(one.submission.board)) for one in reply.scores]
    if as_json:
        print_json({"held": held, "next": reply.next_page_token or None})
        return
    rows = [[one["id"], one["board"], one["player"], score_text(one), one["time"], one["reason"]] for one in held]
    _print_page(["ID", "BOARD", "PLAYER", "SCORE", "TIME", "REASON"], rows, reply.next_page_token, "No score is held.")


@quarantine.command()
def approve(
    ids: Ids = None,
    board: OfBoard = None,
    player: OfPlayer = None,
    reason: Why = "",
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Count held scores, at their original times.

    Give their ids, or --board or --player for all of theirs.
    """
    from rankband.v1.moderation_pb2 import ApproveScoreRequest, ApproveScoreResponse
    from rankband_cli.output.audit_fields import revision_fields

    with connect(address) as client:

        def verdict(one: Fields) -> Fields:
            request = ApproveScoreRequest(board=one["board"], player=one["player"], id=one["id"], reason=reason)
            result = (reply := client.call(request, ApproveScoreResponse)).result
            periods = {"missed_periods": list(result.missed_periods), "revisions": revision_fields(reply.revisions)}
            return {"changed": result.changed, "hidden": result.hidden, **periods}

        _review(_chosen(client, "approve", ids, board, player, yes), verdict, "approved", as_json)


@quarantine.command()
def reject(
    ids: Ids = None,
    board: OfBoard = None,
    player: OfPlayer = None,
    reason: Why = "",
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Discard held scores.

    Give their ids, or --board or --player for all of theirs.
    """
    with connect(address) as client:

        def verdict(one: Fields) -> Fields:
            client.reject(one["board"], one["player"], one["id"], reason=reason)
            return {}

        _review(_chosen(client, "reject", ids, board, player, yes), verdict, "rejected", as_json)


@app.command()
def hide(
    players: Players = None,
    file: PlayerFile = None,
    reason: Why = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Take players off all open rankings, and keep their scores."""
    players = chosen_players(players, file)
    with connect(address) as client:
        replies = in_steps("Hiding", players, _PLAYERS_AT_ONCE, partial(client.hide, reason=reason))
    fields, who, ladders, unchanged = _moves(players, file, replies)
    if as_json:
        print_json(fields | {"hidden": True})
    else:
        if who:
            print_line(f"Hid {who} from {ladders}. `rankband unhide` brings them back.")
        if unchanged:
            print_line(f"{unchanged} hidden already.")
    report_unknown(unknown_in(replies), "players" in fields)


@app.command()
def unhide(
    players: Players = None,
    file: PlayerFile = None,
    reason: Why = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Bring hidden players back, with their scores."""
    from rankband_cli.output.audit_fields import revised_text, revision_fields

    players = chosen_players(players, file)
    with connect(address) as client:
        replies = in_steps("Unhiding", players, _PLAYERS_AT_ONCE, partial(client.unhide, reason=reason))
    fields, who, ladders, unchanged = _moves(players, file, replies)
    revisions = revision_fields({(one.board, one.period): one for it in replies for one in it.revisions}.values())
    if as_json:
        print_json(fields | {"hidden": False, "revisions": revisions})
    else:
        if who:
            print_line(f"Restored {who} to {ladders}.{revised_text(revisions)}")
        if unchanged:
            print_line(f"{unchanged} not hidden.")
    report_unknown(unknown_in(replies), "players" in fields)


def _moves(players: list[str], file: str | None, replies: list[Any]) -> tuple[Fields, str, str, str]:
    """The fields for JSON; and as text who moved, in how many ladders, and who did not, with a verb."""
    changed = [player for reply in replies for player in reply.changed_players]
    ladders, rest = sum(reply.ladders for reply in replies), len(players) - len(changed)
    if not is_many(players, file):
        fields = {"player": players[0], "changed": bool(changed), "ladders": ladders}
        return fields, "".join(changed), counted(ladders, "ladder"), f"{players[0]} is" * rest
    fields = {"players": players, "changed": changed, "unknown": unknown_in(replies), "ladders": ladders}
    unchanged = f"{counted(rest, 'player')} {'is' if rest == 1 else 'are'}" if rest else ""
    return fields, counted(len(changed), "player") if changed else "", counted(ladders, "ladder place"), unchanged


@app.command()
def hidden(count: Count = 100, page: Page = "", address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """List the hidden players."""
    from rankband.plain_audit import hidden_fields
    from rankband.v1.moderation_pb2 import ListHiddenPlayersRequest, ListHiddenPlayersResponse

    with connect(address) as client:
        reply = client.call(ListHiddenPlayersRequest(page_size=count, page_token=page), ListHiddenPlayersResponse)
    players = list(map(hidden_fields, reply.players))
    if as_json:
        print_json({"players": players, "next": reply.next_page_token or None})
    else:
        rows = [list(one.values()) for one in players]
        _print_page(["PLAYER", "SINCE", "BY", "REASON"], rows, reply.next_page_token, "No player is hidden.")


def _print_page(headers: list[str], rows: list[list[str]], token: str, nothing: str) -> None:
    if rows:
        print_table(headers, rows, right={"SCORE"})
    if token or not rows:
        print_line(f"For more, add --page {token}" if token else nothing)


def _chosen(
    client: "Client", verb: str, ids: list[str] | None, board: str | None, player: str | None, yes: bool
) -> list[Fields]:
    from rankband.plain_audit import held_fields

    if "" in (board, player, *(ids or ())) or not (ids or board or player):
        # An unset shell variable must not widen the choice.
        raise CommandError(f"say what to {verb}: ids from `rankband quarantine list`, or a --board or --player.")
    held: list[HeldScore] = []
    for held_id in dict.fromkeys(ids or [""]):
        found = list(client.held_scores(board or "", player or "", id=held_id))
        if held_id and not found:
            raise CommandError(f"no score is held as {held_id}; it may be approved or rejected. Nothing was changed.")
        held += found
    if held and not ids:
        confirm(f"{verb} {counted(len(held), 'held score')}", yes)
    definition = cache(client.get_board)
    return [held_fields(one, definition(one.submission.board)) for one in held]


def _review(held: list[Fields], verdict: Callable[[Fields], Fields], done: str, as_json: bool) -> None:
    from rankband import RankbandError
    from rankband_cli.output.audit_fields import revised_text

    reviewed, failed = [], []
    for one in held:
        title = f"{score_text(one)} for {one['player']} in {one['board']}"
        try:
            reviewed.append(fields := one | verdict(one))
        except RankbandError as error:
            # One score's fault holds up no other.
            if error.reason not in ("PERIOD_CLOSED", "SCORE_NOT_HELD", "SCORE_OVERFLOW"):
                raise
            failed.append(one | {"error": error.message.removeprefix("id: ")})
            continue
        if not as_json:
            missed = ", ".join(fields.get("missed_periods", ()))
            late = f" It cannot count in {missed}." if missed else ""
            print_line(f"{done.capitalize()} {title}.{revised_text(fields.get('revisions', ()))}{late}")
    if as_json:
        print_json({done: reviewed, "failed": failed})
    elif not held:
        print_line("No such score is held.")
    if failed:
        first = failed[0]
        raise CommandError(f"{counted(len(failed), 'score')} could not be {done}. {first['id']}: {first['error']}.")
