"""`rankband events`."""

import sys
from typing import Annotated, Any

import typer

from rankband_cli.options.common import DEFAULT_ADDRESS, Address, Json, connect
from rankband_cli.output.text import print_json, print_line, print_note

app = typer.Typer()


@app.command()
def events(
    after: Annotated[str, typer.Option(metavar="CURSOR", help="Start after this cursor.", show_default=False)] = "",
    follow: Annotated[bool, typer.Option("--follow", help="Wait for new events, until Ctrl-C.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Print what has happened: closed periods, revisions, held scores and changes of the top."""
    from rankband.events import event_fields

    with connect(address) as client:
        if as_json and not follow:
            listed = list(map(event_fields, client.events(after)))
            return print_json({"events": listed, "cursor": listed[-1]["cursor"] if listed else after})
        fields = None
        for fields in map(event_fields, client.watch_events(after) if follow else client.events(after)):
            if as_json:
                print_json({"events": [fields], "cursor": fields["cursor"]})
            else:
                print_line(_line(fields))
            sys.stdout.flush()
    if fields is None:
        print_note("No events.")
    return None


def _line(fields: dict[str, Any]) -> str:
    details = (f"{name}={value}" for name, value in fields.items() if name not in ("id", "type", "time", "board"))
    return "  ".join([fields["time"], fields["type"], fields["board"], *details])
