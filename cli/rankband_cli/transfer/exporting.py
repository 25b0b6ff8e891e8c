"""Writes a ladder as CSV."""

import codecs
import sys
from collections.abc import Iterable, Iterator, Sequence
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
    sys.stdout.buffer.write(codecs.BOM_UTF8 * bom)
    write_lines([",".join(export_header(len(decimals)))])
    seen = Seen()
    with progress("Exporting", first.total, wanted=not sys.stdout.isatty()) as advance:
        for page in chain([first], _prefetched(pages)):
            entries = list(page.entries)
            write_lines(csv_lines(list(compress(entries, seen.add([entry.player for entry in entries]))), decimals))
            advance(len(entries))


def write_lines(lines: Iterable[str]) -> None:
    """UTF-8 whatever the locale. On a terminal, control characters are spelled out."""
    sys.stdout.buffer.write("\n".join([*(map(printable, lines) if sys.stdout.isatty() else lines), ""]).encode())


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
