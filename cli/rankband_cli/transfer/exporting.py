"""Writes a ladder as CSV."""

import codecs
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat

import numpy as np

from rankband import Board, Entry, format_score
from rankband_cli.output.text import printable
from rankband_cli.transfer.columns import export_header
from rankband_cli.transfer.escaping import csv_cells
from rankband_cli.transfer.progress import progress

_ENTRIES_AT_ONCE = 2_000


def export(board: Board, ladders: Iterable[tuple[str, Iterator[Entry]]], bom: bool, segmented: bool) -> None:
    """Takes each segment's name and entries."""
    decimals = [column.decimals for column in board.columns]
    extra = ["segment"] if segmented else ["league", "group"] if board.leagues else []
    parts = ((segment, some) for segment, entries in ladders for some in iter(partial(_some, entries), []))
    with progress("Exporting", None, wanted=not sys.stdout.isatty()) as advance:
        # Before the header, so that a failure leaves no file that looks like an empty ladder.
        first = list(islice(parts, 1))
        sys.stdout.buffer.write(codecs.BOM_UTF8 * bom)
        write_lines([",".join([*export_header(len(decimals)), *extra])])
        for segment, some in chain(first, parts):
            lines = csv_lines(some, decimals)
            if extra:
                ends = csv_cells([segment]) * len(some) if segmented else [f"{one.league},{one.group}" for one in some]
                lines = list(map(",".join, zip(lines, ends, strict=True)))
            write_lines(lines)
            advance(len(some))


def _some(entries: Iterator[Entry]) -> list[Entry]:
    return list(islice(entries, _ENTRIES_AT_ONCE))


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
