"""The `rankband` command. A command fails by raising; `run` prints the one line."""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from rankband_cli.commands import (
    audit,
    backup,
    bench,
    board,
    contests,
    coordinator,
    events,
    ingest,
    labels,
    moderation,
    periods,
    ranks,
    scores,
    serve,
    status,
    token,
    transfer,
    up,
)
from rankband_cli.failures import explain
from rankband_cli.options.arguments import RootGroup
from rankband_cli.output.text import print_line, print_note

# Plain help, because Rich's takes longer to import than all the rest.
app = typer.Typer(cls=RootGroup, rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False)

app.add_typer(up.app)
app.add_typer(serve.app)
app.add_typer(board.app, name="board")
app.add_typer(scores.app)
app.add_typer(ranks.app)
app.add_typer(labels.app)
app.add_typer(moderation.app)
app.add_typer(periods.app)
app.add_typer(contests.app)
app.add_typer(events.app)
app.add_typer(audit.app)
app.add_typer(transfer.app)
app.add_typer(status.app)
app.add_typer(coordinator.app, name="coordinator")
app.add_typer(backup.app)
app.add_typer(bench.app)
app.add_typer(ingest.app, name="ingest")
app.add_typer(token.app, name="token")


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["--help", "-h"]})
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Real-time leaderboards with exact ranks. Start with `rankband up --demo`."""
    if version:
        from importlib import metadata

        print_line(f"rankband {metadata.version('rankband')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run(args: list[str]) -> int:
    """Run one command and return its exit status."""
    try:
        code = typer.main.get_command(app).main(args, "rankband", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except typer.Abort:
        print_note("rankband: cancelled.")
        return 1
    except Exception as error:
        if os.environ.get("RANKBAND_TRACEBACK"):
            raise
        print_note(f"rankband: {explain(error)}")
        return error.exit_code if isinstance(error, typer.TyperException) else 1
    return code if isinstance(code, int) else 0


def main() -> None:
    # gRPC's core would add its own lines to the one that explains a failure.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Nothing here forks without exec, and gRPC's handlers would pause its threads for each child that is started.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    # A container's first process ignores a signal that it has no handler for, so one stopped as it starts would run on.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = run(sys.argv[1:])
    gc.freeze()  # Spares Python a last sweep of everything imported, a tenth of a short command's time.
    sys.exit(status)
