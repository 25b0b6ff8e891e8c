"""`rankband history`, `actions`, `correct`, `void`, `disqualify`, `erase` and `player export`."""

import json
from itertools import islice
from typing import Annotated, Any

import typer

from rankband_cli.options.common import (
    DEFAULT_ADDRESS,
    Address,
    BoardName,
    Json,
    Page,
    Period,
    Player,
    Segment,
    Why,
    Window,
    Yes,
    confirm,
    connect,
    typed_scores,
)
from rankband_cli.options.players import (
    PlayerFile,
    Players,
    chosen_players,
    in_steps,
    is_many,
    report_unknown,
    unknown_in,
)
from rankband_cli.output.text import counted, print_json, print_line, print_note, print_table

app = typer.Typer()
player_app = typer.Typer(help="What is held on a player.")
app.add_typer(player_app, name="player")

_OnlyBoard = Annotated[str | None, typer.Option("--board", metavar="BOARD", help="Only this board.")]
_Count = Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many to show.")]
_DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")]
_PAGE_SIZE_MAX = 1_000
_ERASED_AT_ONCE = 32


@app.command()
def history(
    player: Player,
    board: _OnlyBoard = None,
    count: _Count = 50,
    page: Page = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player's submissions and what admins did to them, the latest first."""
    from rankband.plain_audit import change_fields
    from rankband.v1 import audit_pb2 as api
    from rankband_cli.output.audit_fields import effect_cells, value_text

    changes: list[dict[str, Any]] = []
    with connect(address) as client:
        while True:
            size = min(count - len(changes), _PAGE_SIZE_MAX)
            request = api.ListHistoryRequest(player=player, board=board or "", page_size=size, page_token=page)
            reply = client.call(request, api.ListHistoryResponse)
            changes += map(change_fields, reply.changes)
            if not (page := reply.next_page_token) or len(changes) == count:
                break
    if as_json:
        print_json({"player": player, "changes": changes, "next": page or None, "truncated": reply.truncated})
        return
    rows = []
    for change in changes:
        what = [change.get(name, "-") for name in ("time", "caller", "action", "board", "event_id")]
        if "other_player" in change:
            what[2] += f" {'to' if change['action'] == 'merge_out' else 'from'} {change['other_player']}"
        nothing = [f"{change['period']} revision {change['revision']}" if "period" in change else "-", "-", "-"]
        first, *others = list(map(effect_cells, change["effects"])) or [nothing]
        rows.append([*what, value_text(change.get("sent")), *first, change.get("reason", "")])
        rows += [[*[""] * 6, *cells, ""] for cells in others]
    if rows:
        print_table(["TIME", "WHO", "ACTION", "BOARD", "EVENT", "SENT", "WHERE", "BEFORE", "AFTER", "REASON"], rows)
    elif not reply.truncated:
        print_line(f"{player} has no history{f' on {board}' if board else ''}.")
    if page:
        print_note(f"For earlier changes, add --page {page}")
    elif reply.truncated:
        print_note("Earlier changes are past the journal's retention.")


@app.command()
def actions(
    board: _OnlyBoard = None, count: _Count = 50, address: Address = DEFAULT_ADDRESS, as_json: Json = False
) -> None:
    """Show board edits, season closes, disqualifications, erasures, backups and cluster commands, the latest first."""
    from rankband_cli.output.audit_fields import action_fields

    with connect(address) as client:
        found = list(map(action_fields, islice(client.actions(board=board, page_size=_PAGE_SIZE_MAX), count)))
    if as_json:
        print_json({"actions": found})
        return
    names = ("time", "caller", "action", "board", "period", "details")
    rows = [[*(action.get(name, "-") for name in names), _outcome(action)] for action in found]
    print_table(["TIME", "WHO", "ACTION", "BOARD", "PERIOD", "DETAILS", "OUTCOME"], rows)


def _outcome(action: dict[str, Any]) -> str:
    before, after = action["before"], action["after"]
    if not action["finished"]:
        return "not known"
    if "revision" in action:
        return f"revision {action['revision']}"
    if action["action"] != "UpdateBoard":
        return "done"
    pairs = ((name, json.dumps(before.get(name)), json.dumps(after.get(name))) for name in {**before, **after})
    return "; ".join(f"{name}: {old} to {new}" for name, old, new in pairs) or "no change"


@app.command()
def correct(
    board: BoardName,
    player: Player,
    scores: Annotated[list[str], typer.Argument(metavar="SCORE [SUBSCORE]...", help="The right score.")],
    reason: Why,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Replace a player's score in one ladder. A closed period gets a new revision."""
    from rankband.messages import ladder, new_event_id
    from rankband.plain_audit import effect_fields
    from rankband.v1.audit_pb2 import CorrectScoreRequest, CorrectScoreResponse
    from rankband_cli.output.audit_fields import effect_cells, revised_text, revision_fields

    request = CorrectScoreRequest(
        ladder=ladder(board, window=window, period=period, segment=segment),
        player=player,
        reason=reason,
        event_id=new_event_id(),
    )
    with connect(address) as client:
        request.score, *request.subscores[:] = typed_scores(scores, client.get_board(board))
        reply = client.call(request, CorrectScoreResponse)
    effect, others = effect_fields(reply.effect), list(map(effect_fields, reply.others))
    revisions = revision_fields(reply.revisions)
    if as_json:
        print_json({"player": player, **effect, "revisions": revisions, "others": others})
        return
    where, before, after = effect_cells(effect)
    print_line(f"Corrected {player} from {before} to {after} in {board} ({where}).{revised_text(revisions)}")
    if others:
        print_line("Their other ladders are unchanged. Correct each with --period and --segment, or void the event:")
        print_table(["WHERE", "SCORE"], [effect_cells(other)[::2] for other in others])


@app.command()
def void(
    board: BoardName,
    player: Player,
    event_id: Annotated[str, typer.Option(metavar="ID", help="The event's id, as `rankband history` shows it.")],
    reason: Why = "",
    dry_run: _DryRun = False,
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Recompute a player's ladders as if an event had never come. A closed period gets a new revision."""
    from rankband.plain_audit import effect_fields
    from rankband_cli.output.audit_fields import effect_cells, revised_text, revision_fields

    with connect(address) as client:
        client.get_board(board)  # Do not ask about a board that is not there.
        confirm(f"void the event {event_id!r} of {player!r} on {board}", yes or dry_run)
        reply = client.void(board, player, event_id, reason=reason, dry_run=dry_run)
    effects, closed = list(map(effect_fields, reply.effects)), list(reply.closed_periods)
    revisions = revision_fields(reply.revisions)
    if as_json:
        facts = {"dry_run": dry_run, "repeated": reply.repeated, "effects": effects, "closed_periods": closed}
        print_json({"player": player, "event_id": event_id, **facts, "revisions": revisions})
        return
    if effects:
        print_table(["WHERE", "BEFORE", "AFTER"], map(effect_cells, effects))
    if reply.repeated:
        print_line("This event was voided before, so nothing changed.")
    elif dry_run:
        print_line("A dry run: nothing was changed." if effects else "Voiding this event would change no score.")
    else:
        print_line(
            f"Voided {event_id}.{revised_text(revisions)}" if effects else f"Voided {event_id}, which changed no score."
        )
    if closed:
        print_line(f"Left alone, as they have expired or the player is disqualified there: {', '.join(closed)}.")


@app.command()
def disqualify(
    board: BoardName,
    period: Annotated[str, typer.Option(metavar="NAME", help="A closed period.")],
    players: Players = None,
    file: PlayerFile = None,
    reason: Why = "",
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Publish one new revision of a closed period's standings, without these players."""
    from rankband_cli.transfer.progress import progress

    players = chosen_players(players, file)
    many = is_many(players, file)
    with connect(address) as client:
        client.get_board(board)
        who = counted(len(players), "player") if many else repr(players[0])
        confirm(f"disqualify {who} from {period} of {board}", yes)
        with progress("Disqualifying", None):
            reply = client.disqualify(board, period, players, reason=reason)
    unknown = list(reply.unknown_players)
    if as_json:
        facts = {"period": period, "revision": reply.revision, "repeated": reply.repeated, "unknown": unknown}
        print_json(({"players": players} if many else {"player": players[0]}) | facts)
    else:
        who = counted(len(players) - len(unknown), "player") if many else players[0]
        done = f"{who} had been disqualified before" if reply.repeated else f"Disqualified {who}"
        print_line(f"{done}. {period} of {board} is at revision {reply.revision}.")
    report_unknown(unknown, many, f"place in {period}")


@app.command()
def merge(
    player: Annotated[str, typer.Argument(metavar="FROM", help="The player whose scores move.")],
    into: Annotated[str, typer.Argument(metavar="INTO", help="The player who gets them.")],
    reason: Why = "",
    dry_run: _DryRun = False,
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Move a player's scores in every open ladder to another player, joined by each board's operator."""
    from rankband.plain_audit import effect_fields
    from rankband_cli.output.audit_fields import effect_cells

    with connect(address) as client:
        if dry_run or not yes:
            reply = client.merge(player, into, dry_run=True)
            unknown = ", who has no score or history" * reply.into_unknown
            confirm(f"merge {player!r} for good into {into!r}{unknown}", dry_run)
        if not dry_run:
            reply = client.merge(player, into, reason=reason)
    effects = list(map(effect_fields, reply.effects))
    if as_json:
        facts = {"dry_run": dry_run, "into_unknown": reply.into_unknown, "effects": effects}
        print_json({"from": player, "into": into, **facts})
    elif effects:
        print_table(["BOARD", "WHERE", "BEFORE", "AFTER"], [[it.get("board", ""), *effect_cells(it)] for it in effects])
        done = "A dry run: nothing was changed." if dry_run else f"Merged {player} into {into}."
        print_line(done + f" {into} had no score or history." * reply.into_unknown)
    else:
        print_line(f"{player} has no score left in an open ladder, so there is nothing more to merge.")


@app.command()
def erase(
    players: Players = None,
    file: PlayerFile = None,
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Remove all that is held on these players, for good."""
    players = chosen_players(players, file)
    many = is_many(players, file)
    who = counted(len(players), "player") if many else players[0]
    confirm(f"erase {who if many else repr(who)} from every board, closed period and journal", yes)
    with connect(address) as client:
        replies = in_steps("Erasing", players, _ERASED_AT_ONCE, client.erase)
    unknown = unknown_in(replies)
    if as_json:
        print_json(({"players": players, "unknown": unknown} if many else {"player": who}) | {"erased": True})
    else:
        print_line(f"Erased {who}. Backups that began before now still hold them.")
    report_unknown(unknown, many)


@player_app.command()
def export(player: Player, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Print all that is held on a player, as one JSON object."""
    from rankband.plain_audit import change_fields
    from rankband_cli.output.audit_fields import holding_fields

    with connect(address) as client:
        held = list(map(holding_fields, client.holdings(player)))
        changes = list(map(change_fields, client.history(player, page_size=_PAGE_SIZE_MAX)))
    print_json({"player": player, "held": held, "history": changes})
