"""`rankband bench`."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, Json
from rankband_cli.output.text import print_json, print_line, print_table
from rankband_core.limits import SUBMISSIONS_MAX

if TYPE_CHECKING:
    from rankband_cli.bench.results import Tally

app = typer.Typer()

_RATE_MAX = 1_000_000
_INTERRUPTED = 130
_VERDICTS = {
    None: "The rates were kept.",
    "service": "The service, or the network to it, was the limit. If the times are short, raise --in-flight.",
    "generator": "THIS COMMAND WAS THE LIMIT, so the service may be faster than shown. "
    "Run several at lower rates, on cores that the service does not use.",
}


@app.command()
def bench(
    players: Annotated[int, typer.Option(min=1, max=10_000_000, metavar="N", help="How many to fill in.")] = 100_000,
    seconds: Annotated[int, typer.Option(min=1, max=3_600, metavar="N", help="How long to measure.")] = 10,
    updates: Annotated[str, typer.Option(metavar="RATE", help="Updates a second, or `max`.")] = "5000",
    reads: Annotated[str, typer.Option(metavar="RATE", help="Exact ranks a second, or `max`.")] = "1000",
    batch: Annotated[int, typer.Option(min=1, max=SUBMISSIONS_MAX, metavar="N", help="Updates in a call.")] = 20,
    in_flight: Annotated[int, typer.Option(min=1, max=1_000, metavar="N", help="Most calls of each kind.")] = 64,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Load the service on a scratch board, and show its rates and latencies.

    The board is deleted afterwards, also on Ctrl-C. The load is real, and competes with that of other boards.
    """
    updates_per_s, reads_per_s = _rate("--updates", updates), _rate("--reads", reads)
    if not (updates_per_s or reads_per_s):
        raise typer.BadParameter("--updates and --reads are both 0, which leaves nothing to measure")

    import uvloop

    from rankband_cli.bench.load import Plan
    from rankband_cli.bench.scratch import on_scratch_board

    plan = Plan(players, seconds, batch, in_flight, updates_per_s, reads_per_s)
    results, interrupted = uvloop.run(on_scratch_board(address, plan))
    if results.seconds:
        kinds = {"writes": _fields(results.writes, results.seconds), "reads": _fields(results.reads, results.seconds)}
        limit = results.limit(updates_per_s, reads_per_s)
        generator = {"cpu_percent": round(100 * results.cpu_share), "lag_ms": round(1000 * results.lag_s, 2)}
        if as_json:
            print_json({"seconds": round(results.seconds, 3), **kinds, "generator": generator, "limit": limit})
        else:
            _print_kinds(kinds)
            print_line("This command used {cpu_percent}% of a core, and ran {lag_ms} ms late.".format(**generator))
            print_line(_VERDICTS[limit])
    if interrupted:
        raise typer.Exit(_INTERRUPTED)
    if failures := results.writes.failures + results.reads.failures:
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in failures.most_common())
        raise CommandError(f"some of the load failed: {reasons}. Lower the rates, or check `rankband status`.")


def _rate(option: str, text: str) -> float:
    if text.casefold() == "max":
        return math.inf
    if not (text.isdecimal() and len(text) < 10 and int(text) <= _RATE_MAX):
        raise typer.BadParameter(f"give a whole number from 0 to {_RATE_MAX}, or max", param_hint=option)
    return int(text)


def _fields(tally: "Tally", seconds: float) -> dict[str, Any]:
    times = {"p50_ms": tally.percentile_ms(50), "p99_ms": tally.percentile_ms(99)}
    return {"count": tally.items, "per_s": round(tally.items / seconds), **times, "failed": tally.failures.total()}


def _print_kinds(kinds: dict[str, dict[str, Any]]) -> None:
    headers = {"per_s": "A SECOND", "p50_ms": "P50 MS", "p99_ms": "P99 MS", "failed": "FAILED"}
    rows = [
        [kind, *("-" if fields[name] is None else f"{fields[name]:,}" for name in headers)]
        for kind, fields in kinds.items()
    ]
    print_table(["", *headers.values()], rows, right=headers.values())
