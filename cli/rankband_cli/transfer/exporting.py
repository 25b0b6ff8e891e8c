"""Writes a ladder as CSV."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, compress, repeat

import numpy as np

from rankband import Board, Entry, Page, format_score
from rankband_cli.output import printable
from rankband_cli.transfer.columns import export_header
from rankband_cli.transfer.escaping import csv_cells
from rankband_cli.transfer.progress import progress
from rankband_cli.transfer.seen import Seen


def export(board: Board, pages: Iterator[Page], bom: bool) -> None:
    # The first page comes before the header, so that a failure leaves no file that looks like an empty ladder.
    first = next(pages)
    decimals = [column.decimals for column in board.columns]
    terminal = sys.stdout.isatty()
    out = sys.stdout.buffer
    out.write(("\ufeff" * bom + ",".join(export_header(len(decimals))) + "\n").encode())
    seen = Seen()
    with progress("Exporting", first.total, wanted=not terminal) as advance:
        for page in chain([first], _prefetched(pages)):
            entries = list(page.entries)
            lines = csv_lines(list(compress(entries, seen.add([entry.player for entry in entries]))), decimals)
            out.write("\n".join([*(map(printable, lines) if terminal else lines), ""]).encode())
            advance(len(entries))
    out.flush()


def csv_lines(entries: Sequence[Entry], decimals: Sequence[int]) -> list[str]:
    scores = [[entry.score for entry in entries]]
    scores += [[entry.subscores[index] for entry in entries] for index in range(len(decimals) - 1)]
    times = np.array([entry.time_us for entry in entries], "datetime64[us]")
    columns = (
        [str(entry.rank) for entry in entries],
        csv_cells([entry.player for entry in entries]),
        *(map(format_score, column, repeat(places)) for column, places in zip(scores, decimals, strict=True)),
        np.datetime_as_string(times, timezone="UTC").tolist(),
        csv_cells([entry.metadata for entry in entries]),
    )
    return list(map(",".join, zip(*columns, strict=True)))


def _prefetched(pages: Iterator[Page]) -> Iterator[Page]:
    """The service reads the next page while this one is written."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, pages, None)
        while (page := coming.result()) is not None:
            coming = pool.submit(next, pages, None)
            yield page
