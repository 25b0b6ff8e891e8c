"""`rankband coordinator`: seeing and steering where bands and slots are."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from rankband_cli.commands.verify import verify
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, BoardName, Json, Period, Segment, Window, connect
from rankband_cli.output.text import counted, print_json, print_line, print_table
from rankband_cli.transfer.progress import progress

if TYPE_CHECKING:
    from rankband import Client, Ladder
    from rankband.v1 import coordinator_pb2 as api

app = typer.Typer(help="See and steer where bands and slots are.")

Node = Annotated[str, typer.Argument(metavar="NODE", help="The node's name, as `rankband status` shows it.")]
Moving = TypeVar("Moving", "api.SplitResponse", "api.RebalanceResponse", "api.DrainResponse")
_BAR_WIDTH = 20
# For the progress bar only.
_SLOT_AS_KEYS = 2_000


@app.command()
def bands(
    board: BoardName,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a ladder's bands, best first."""
    from rankband import ladder

    with connect(address) as client:
        _print_bands(client, ladder(board, window=window, period=period, segment=segment), as_json)


@app.command()
def split(
    board: BoardName,
    at_score: Annotated[str, typer.Option(metavar="N", help="Scores better than this move.")],
    to: Annotated[str, typer.Option(metavar="NODE", help="The node that they move to.")],
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Move the scores better than N to a node, and pin that cut.

    Scores above an earlier, better pin stay where that pin put them.
    """
    from rankband import format_of, ladder, parse_score
    from rankband.v1 import coordinator_pb2 as api
    from rankband.v1.types_pb2 import Column

    chosen = ladder(board, window=window, period=period, segment=segment)
    with connect(address) as client:
        listed = client.call(api.ListBandsRequest(ladder=chosen), api.ListBandsResponse)
        score = parse_score(at_score, listed.decimals, format_of(Column(format=listed.format)))
        request = api.SplitRequest(ladder=chosen, score=score, node=to)
        _follow("Splitting", lambda: client.call(request, api.SplitResponse))
        _print_bands(client, chosen, as_json)


@app.command()
def unpin(
    board: BoardName,
    window: Window = None,
    period: Period = None,
    segment: Segment = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Remove a ladder's pins, and leave its bands to the balancer."""
    from rankband import ladder
    from rankband.v1 import coordinator_pb2 as api

    request = api.UnpinRequest(ladder=ladder(board, window=window, period=period, segment=segment))
    with connect(address) as client:
        removed = client.call(request, api.UnpinResponse).removed
    _report(f"Removed {counted(removed, 'pin')}.", {"removed": removed}, as_json)


@app.command()
def rebalance(
    board: Annotated[str, typer.Argument(metavar="[BOARD]", help="Spread only this board's keys.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Bring the fullest node within 10% of the mean."""
    from rankband.v1 import coordinator_pb2 as api

    request = api.RebalanceRequest(board=board, dry_run=dry_run)
    steps: list[str] = []

    def call() -> api.RebalanceResponse:
        reply = client.call(request, api.RebalanceResponse)
        # If it ends between two calls, the second finds nothing to do.
        steps[:] = reply.steps or steps
        return reply

    with connect(address) as client:
        reply = _follow("Rebalancing", call)
    if as_json:
        skips = [{"reason": skip.reason, "message": skip.message} for skip in reply.skips]
        print_json({"dry_run": dry_run, "steps": steps, "skips": skips})
        return
    print_line(("It would:" if dry_run else "Done:") if steps else "Nothing to move.")
    for step in steps:
        print_line(f"  {step}")
    for skip in reply.skips:
        print_line(f"{skip.reason}: {skip.message}.")


@app.command()
def drain(node: Node, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Empty a node, and give it nothing more until `undrain`."""
    from rankband.v1 import coordinator_pb2 as api

    with connect(address) as client:
        _follow("Draining", lambda: client.call(api.DrainRequest(node=node), api.DrainResponse))
    _report(f"{node} is empty, and can be stopped.", {"node": node, "drained": True}, as_json)


@app.command()
def undrain(node: Node, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Let a drained node take its share again."""
    from rankband.v1 import coordinator_pb2 as api

    with connect(address) as client:
        client.call(api.UndrainRequest(node=node), api.UndrainResponse)
    _report(f"{node} may take its share again.", {"node": node, "drained": False}, as_json)


@app.command()
def forget(node: Node, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Forget a node that is down for good, and the pins that name it."""
    from rankband.v1 import coordinator_pb2 as api

    with connect(address) as client:
        client.call(api.ForgetNodeRequest(node=node), api.ForgetNodeResponse)
    _report(f"{node} is forgotten.", {"node": node, "forgotten": True}, as_json)


@app.command()
def pause(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Stop automatic balancing. Failover goes on."""
    from rankband.v1 import coordinator_pb2 as api

    with connect(address) as client:
        client.call(api.PauseRequest(), api.PauseResponse)
    _report("Balancing is paused. Failover, pins and drains go on.", {"paused": True}, as_json)


@app.command()
def resume(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Start automatic balancing again."""
    from rankband.v1 import coordinator_pb2 as api

    with connect(address) as client:
        client.call(api.ResumeRequest(), api.ResumeResponse)
    _report("Balancing is on.", {"paused": False}, as_json)


app.command()(verify)


def _report(line: str, fields: dict[str, object], as_json: bool) -> None:
    if as_json:
        print_json(fields)
    else:
        print_line(line)


def _follow(label: str, call: Callable[[], Moving]) -> Moving:
    """Repeats a call until its moves are done, with a bar from when their size is known."""
    with ExitStack() as stack:
        advance, shown = None, 0
        while not (reply := call()).progress.done:
            left = reply.progress.keys_left + _SLOT_AS_KEYS * reply.progress.slots_left
            if advance:
                advance(shown - left)
            elif left:
                advance = stack.enter_context(progress(label, left))
            shown = left
    return reply


def _print_bands(client: "Client", ladder: "Ladder", as_json: bool) -> None:
    from rankband import format_of, format_score
    from rankband.v1 import coordinator_pb2 as api
    from rankband.v1.types_pb2 import Column

    reply = client.call(api.ListBandsRequest(ladder=ladder), api.ListBandsResponse)
    format = "number" if as_json else format_of(Column(format=reply.format))
    listed: list[dict[str, Any]] = [
        {
            "node": band.node,
            "count": band.count if band.HasField("count") else None,
            "best_score": format_score(band.best_score, reply.decimals, format) if band.count else None,
            "worst_score": format_score(band.worst_score, reply.decimals, format) if band.count else None,
            "reads_per_s": round(band.reads_per_s, 1),
            "writes_per_s": round(band.writes_per_s, 1),
            "loading": band.loading,
            "pinned_to": band.pinned_to or None,
            "moving_to": band.moving_to or None,
        }
        for band in reply.bands
    ]
    if as_json:
        tail = {name: getattr(reply.tail, name) if reply.tail.HasField(name) else None for name in ("count", "age_s")}
        print_json({"bands": listed, **({"tail": tail} if reply.HasField("tail") else {})})
    elif listed:
        most = max(band.count for band in reply.bands)
        headers = ["NODE", "BEST", "WORST", "PLAYERS", "READS/S", "WRITES/S", "SIZE", "NOTES"]
        print_table(headers, [_band_row(band, most) for band in listed], right=headers[1:6])
        if reply.HasField("tail"):
            count = f"{reply.tail.count:,}" if reply.tail.HasField("count") else "The other"
            age = f"is {reply.tail.age_s:.0f} s old" if reply.tail.HasField("age_s") else "is being made"
            print_line(f"{count} players are in the tail, below the live top. Their sorted copy {age}.")
    else:
        print_line(f"{ladder.board} has no bands here yet. Its first score makes one.")


def _band_row(band: dict[str, Any], most: int) -> list[str]:
    count = band["count"]
    notes = [f"{name.replace('_', ' ')} {band[name]}" for name in ("pinned_to", "moving_to") if band[name]]
    if count is None:
        notes.append("loading" if band["loading"] else "out of reach")
    return [
        band["node"],
        band["best_score"] or "-",
        band["worst_score"] or "-",
        "?" if count is None else f"{count:,}",
        f"{band['reads_per_s']:,.0f}",
        f"{band['writes_per_s']:,.0f}",
        "#" * max(round(_BAR_WIDTH * count / most), 1) if count else "",
        ", ".join(notes),
    ]
