"""`rankband import` and `rankband export`."""

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options import common as options
from rankband_core import gil

app = typer.Typer()

_REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t"}


@app.command("import")
def import_(
    board: options.BoardName,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="CSV, JSON or JSON Lines, - for standard input, or a redis:// URL.")
    ],
    player: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of player ids.")] = None,
    score: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The column of scores. Repeat it for subscores.")
    ] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of times.")] = None,
    no_time: Annotated[bool, typer.Option("--no-time", help="Read no times: ties follow the file's order.")] = False,
    metadata: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of metadata.")] = None,
    delimiter: Annotated[str | None, typer.Option(metavar="C", help="What separates cells, or `tab`.")] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="With --no-header, row 1 is data and columns go by number from 1."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252. The default is UTF-8.")] = None,
    decimal_mark: Annotated[Literal[".", ","] | None, typer.Option(help="How to read 1.234 and 1,234.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(case_sensitive=False, help="How to read 01/02/2024.")
    ] = None,
    exported: Annotated[
        bool | None,
        typer.Option("--exported/--not-exported", help="Whether to undo export's apostrophes, as in '007."),
    ] = None,
    again: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Count a file that was imported before, once for each label.")
    ] = None,
    grown: Annotated[
        bool, typer.Option("--grown", help="If the file starts with an earlier one's rows, it is that log, grown.")
    ] = False,
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="A Redis sorted set. With a *, one for each segment.")
    ] = None,
    rounding: Annotated[bool, typer.Option("--round", help="Round scores to the board's decimals.")] = False,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Import the good rows, and list the others.")
    ] = False,
    window: options.Window = None,
    period: options.Period = None,
    segment: options.Segment = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the input and write nothing.")] = False,
    address: options.Address = options.DEFAULT_ADDRESS,
    as_json: options.Json = False,
) -> None:
    """Load scores from a file or from Redis.

    The whole input is checked before anything is written. Run again, an import finishes what was interrupted and
    counts no row twice. Obvious column names need no options. --window, --period or --segment fills that ladder only.
    """
    from rankband import ladder
    from rankband.v1.types_pb2 import WINDOW_ALL
    from rankband_cli.transfer.columns import Wanted
    from rankband_cli.transfer.files import Dialect, FileReader
    from rankband_cli.transfer.importing import Import, board_rules

    from_redis = file.startswith(_REDIS_SCHEMES)
    for_files = (player, score, time, no_time, metadata, delimiter, encoding, decimal_mark, date_order, exported, again)
    if from_redis and (not key or any(for_files) or header is not None or skip_bad_rows or grown):
        raise CommandError("an import from Redis needs --key, and takes none of the options that describe a file.")
    if not from_redis and key:
        raise CommandError("--key is for Redis: give a redis:// URL, or leave it out.")
    if time and no_time:
        raise CommandError("--time and --no-time contradict each other: give one.")
    dialect = Dialect(_checked_encoding(encoding or "utf-8"), _checked_delimiter(delimiter), exported, header)

    with options.connect(address) as client, _tuned_for_bulk():
        definition = client.get_board(board)
        count = len(definition.columns)
        if score and len(score) not in (1, count):
            raise CommandError(f"--score was given {len(score)} times, but {board} takes {count}.")
        if (window or period or segment) and "*" not in (key or ""):
            # A ladder that the board cannot have fails here, rather than once for each row.
            client.top(board, 1, window=window, period=period, segment=segment)
        only = ladder(board, window=window, period=period, segment=segment)
        if from_redis and not (window or period) and WINDOW_ALL in definition.windows:
            only.window = WINDOW_ALL  # Lifetime totals must not land in this week.
        job = Import(client, definition, only if from_redis or window or period or segment else None, dry_run, as_json)
        if key:
            job.from_redis(file, key, rounding)
        else:
            rules = board_rules(definition, decimal_mark, date_order, rounding, skip_bad_rows)
            wanted = Wanted(count, player, score or (), time, metadata, no_time, rules.format == "time")
            job.from_file(file, FileReader(dialect, wanted, rules), again or "", grown)


@app.command()
def export(
    board: options.BoardName,
    window: options.Window = None,
    period: options.Period = None,
    segment: options.Segment = None,
    all_segments: options.AllSegments = False,
    bom: Annotated[bool, typer.Option("--bom", help="Start with the mark that tells Excel this is UTF-8.")] = False,
    address: options.Address = options.DEFAULT_ADDRESS,
) -> None:
    """Write a ladder to standard output as CSV, which `import` reads back unchanged."""
    from rankband_cli.transfer import exporting

    if segment is not None and all_segments:
        raise CommandError("--segment and --all-segments contradict each other: give one.")
    with options.connect(address) as client, _tuned_for_bulk():
        names = [segment or ""]
        if all_segments:
            listed = client.segments(board, window=window, period=period)
            names, period = [one.name for one in listed.segments], listed.ladder.period or "all"
        ladders = (
            (name, client.entries(board, details=True, window=window, period=period, segment=name)) for name in names
        )
        exporting.export(client.get_board(board), ladders, bom, all_segments)


@contextmanager
def _tuned_for_bulk() -> Iterator[None]:
    """Rows come and go by the thousand and form no cycles. Searching them for some takes a fifth of the time.

    The service idles for as long as a thread with its next request waits for the GIL.
    """
    usual, interval_s = gc.get_threshold(), sys.getswitchinterval()
    gc.set_threshold(100_000)
    gil.share_promptly()
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        sys.setswitchinterval(interval_s)


def _checked_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise CommandError(f"--encoding {name} is not known: give one such as utf-8, cp1252 or utf-16.") from None
    return name


def _checked_delimiter(given: str | None) -> str | None:
    delimiter = given and _DELIMITER_NAMES.get(given, given)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise CommandError("--delimiter takes one character other than a quote or a line end, or the word tab.")
    return delimiter
