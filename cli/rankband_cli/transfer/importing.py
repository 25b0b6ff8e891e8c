"""Runs an import: check everything, then send it, then say what became of it."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO
from zoneinfo import ZoneInfo

import msgspec
from xxhash import xxh3_128_hexdigest

from rankband import Board, Client, Ladder, RankbandError, format_of
from rankband.v1.admin_pb2 import (
    BeginImportRequest,
    BeginImportResponse,
    ImportedFile,
    ListImportsRequest,
    ListImportsResponse,
    TieSteps,
)
from rankband.v1.leaderboard_pb2 import ListEntriesRequest, ListEntriesResponse
from rankband.v1.types_pb2 import OPERATOR_ADD, OPERATOR_SET
from rankband_cli.failures import CommandError, explain
from rankband_cli.output.text import counted, print_json, print_line
from rankband_cli.transfer.checking import Rules
from rankband_cli.transfer.files import FileReader
from rankband_cli.transfer.lines import BLOCK_BYTES
from rankband_cli.transfer.problems import PROBLEMS_NAMED_MAX, Problems
from rankband_cli.transfer.progress import progress
from rankband_cli.transfer.sending import Tally, Target, send
from rankband_cli.transfer.series import Series, continued, require_growth
from rankband_cli.transfer.spool import Spool
from rankband_cli.transfer.ties import Steps

_STEPS_SERIES = b"steps"


def board_rules(
    board: Board, decimal_mark: str | None, date_order: str | None, rounding: bool, skip_bad_rows: bool
) -> Rules:
    decimals, zone = [column.decimals for column in board.columns], ZoneInfo(board.timezone)
    now_us, format = time.time_ns() // 1000, format_of(board.columns[0])
    return Rules(decimals, zone, now_us, decimal_mark, date_order, format, rounding, skip_bad_rows)


@dataclass(frozen=True)
class Import:
    client: Client
    board: Board
    only: Ladder | None
    dry_run: bool
    as_json: bool

    def from_file(self, path: str, reader: FileReader, again: str, grown: bool) -> None:
        ladder = self.only and (self.only.window, self.only.period, self.only.segment)
        given = reader.rules

        def id_of(identity: bytes) -> str:
            return f"import/{xxh3_128_hexdigest(msgspec.msgpack.encode((self.board.name, identity, ladder, again)))}"

        def unlisted_start() -> ImportedFile | None:
            known = {one.source for one in self._listed(b"").files}
            found = reader.known_start(partial(_chunks, file), id_of, known) if known else None
            return ImportedFile(source=found[0], rows=found[1]) if found else None

        with _opened(path) as file:
            while True:
                series = None
                # Only a sum is changed by a row that counts twice.
                if self.board.operator == OPERATOR_ADD:
                    series = Series((ladder, again), lambda key: self._listed(key).files)
                with Spool() as spool:
                    _check(file, reader, series, spool)
                    if settled := reader.settled():
                        reader = settled
                        continue
                    self._require_readable(reader, spool.count)
                    begin = BeginImportRequest(board=self.board.name, import_id=id_of(reader.identity()))
                    notes, step = _notes(reader, given), 0
                    if series and series.key:
                        notes += self._continue(begin, series, unlisted_start, grown)
                    elif self.board.operator == OPERATOR_SET and (steps := reader.checker.spreader.steps()):
                        step = self._first_step(begin, steps)
                    return self._finish(spool, begin, notes, reader.problems, step)

    def _listed(self, series: bytes, import_id: str = "") -> ListImportsResponse:
        request = ListImportsRequest(board=self.board.name, series=series, import_id=import_id)
        return self.client.call(request, ListImportsResponse)

    def _continue(
        self, begin: BeginImportRequest, series: Series, unlisted_start: Callable[[], ImportedFile | None], grown: bool
    ) -> list[str]:
        """Adds the file to `begin`, with the source that has any of its rows already. Returns what to tell the user."""
        known = self._listed(series.key, begin.import_id)
        begin.file.CopyFrom(known.files[0] if known.files else series.file(begin.import_id))
        if known.begun or known.files:
            return []
        start = continued(begin.file, series.earlier, series.hashes) or unlisted_start()
        if not start:
            series.require_uncorrected()
            alike = "An earlier file had the same first row, but this one does not continue it, so every row counts."
            return [alike] if series.earlier else []
        require_growth(series, start, grown)
        begin.file.source = start.source
        return [
            f"The file starts with the {counted(start.rows, 'row')} of an earlier import, so only later rows are new. "
            "If they are other events, import those rows from a file of their own, with --again LABEL."
        ]

    def _first_step(self, begin: BeginImportRequest, steps: Steps) -> int:
        """How far to move the times, so that these rows replace an earlier file's of the same time.

        The service keeps each file's steps, so a resumed import moves its rows alike.
        """
        known = self._listed(_STEPS_SERIES, begin.import_id)
        if known.begun or known.files:
            return known.files[0].steps.start if known.files else 0
        earlier = [file.steps for file in self._listed(_STEPS_SERIES).files]
        steps = steps.after(Steps(one.earliest, one.latest, one.start, one.stop) for one in earlier)
        if steps.may_be_met():
            kept = TieSteps(**steps._asdict())
            begin.file.CopyFrom(ImportedFile(series=_STEPS_SERIES, source=begin.import_id, rows=steps.stop, steps=kept))
        return steps.start

    def _require_readable(self, reader: FileReader, good_rows: int) -> None:
        problems = reader.problems
        if problems.first_unclear or not (good_rows or reader.rules.skip_bad_rows):
            self._require_clean(problems, "Settle that and run this again.", problems.first_unclear)
        elif not good_rows:
            self._require_clean(problems, "No row is good, so check the columns that were chosen.")
        elif not reader.rules.skip_bad_rows:
            self._require_clean(problems, "Settle that and run this again, or add --skip-bad-rows to import the rest.")

    def from_redis(self, url: str, key: str, rounding: bool) -> None:
        from rankband_cli.transfer.sorted_sets import read_sorted_sets

        problems = Problems()
        segment = self.only.segment if self.only else ""
        with Spool() as spool:
            with progress("Checking", None):
                filled = read_sorted_sets(url, key, segment, self.board.columns[0].decimals, rounding, spool, problems)
            self._require_clean(problems, "Correct it in Redis, or add --round to take the nearest scores.")
            job = self._by_segment(filled) if "*" in key else self
            job._finish(spool, None, [f"Read {counted(len(filled), 'sorted set')}."], problems)

    def _by_segment(self, segments: list[str]) -> "Import":
        """This import, for rows that name their own segments."""
        board, only, count = self.board, self.only, len(segments)
        if count > board.segments_max:
            raise CommandError(
                f"nothing was imported: --key matches {counted(count, 'sorted set')}, and {board.name} takes "
                f"{counted(board.segments_max, 'segment')}. "
                f"Allow more with `rankband board update {board.name} --max-segments {count}`."
            )
        # A ladder that the board cannot have fails here, rather than once for each row.
        probe = ListEntriesRequest(ladder=only, page_size=1)
        probe.ladder.segment = segments[0]
        self.client.call(probe, ListEntriesResponse)
        # Such a board has one ladder for a segment, so the rows need no `only`, which costs a request for each.
        one_ladder = board.no_global and len(board.windows) == 1 and not (only and only.period)
        return replace(self, only=None) if one_ladder else self

    def _require_clean(self, problems: Problems, advice: str, chosen: tuple[int, str] | None = None) -> None:
        if not problems.count:
            return
        del problems.named[PROBLEMS_NAMED_MAX:]
        if self.as_json:
            print_json({"imported": 0, "problem_count": problems.count, "problems": _objects(problems)})
        elif problems.count > 1:
            _print_problems(problems)
        raise CommandError(f"nothing was imported: {_first(problems, chosen)}. {advice}")

    def _finish(
        self, spool: Spool, begin: BeginImportRequest | None, notes: list[str], skipped: Problems, step: int = 0
    ) -> None:
        tally = Tally()
        tally.refused.unit = tally.held.unit = tally.late.unit = skipped.unit
        if spool.count and not self.dry_run:
            self._send(spool, begin, step, tally)
        if self.as_json:
            counts = {"rows": spool.count, "imported": tally.imported, "duplicates": tally.duplicates}
            faults = {"refused": tally.refused.count, "held": tally.held.count, "late": tally.late.count}
            print_json(
                {
                    **counts,
                    "changed": tally.changed,
                    **faults,
                    "skipped": skipped.rows,
                    "problems": _objects(tally.refused, tally.held, tally.late, skipped),
                    "notes": notes,
                }
            )
        else:
            for line in (*notes, self._summary(spool.count, tally, begin is not None)):
                print_line(line)
            if skipped.count:
                print_line(f"Left out {counted(skipped.rows, 'bad row')}:")
                _print_problems(skipped)
            _print_problems(tally.refused)
            _print_problems(tally.held)
            _print_problems(tally.late)
        if tally.refused.count:
            advice = " Mend the board and import this file again, or import corrected rows alone, but not both."
            raise CommandError(f"not every row was imported: {_first(tally.refused)}.{advice * (begin is not None)}")
        if tally.held.count:
            raise CommandError(
                f"not every row has counted, as some are in quarantine: {_first(tally.held)}. "
                f"See `rankband quarantine list {self.board.name}`."
            )
        if tally.late.count:
            raise CommandError(
                f"some rows fed only the periods that were still open: {_first(tally.late)}. "
                "Import history into a board whose --grace is long enough."
            )

    def _send(self, spool: Spool, begin: BeginImportRequest | None, step: int, tally: Tally) -> None:
        began_us, source = time.time_ns() // 1000, None
        if begin:
            began_us = self.client.call(begin, BeginImportResponse).began_us
            source = begin.file.source or begin.import_id
        try:
            with progress("Importing", spool.count) as advance:
                send(self.client, spool, Target(self.board.name, self.only, began_us, source, step), tally, advance)
        except (RankbandError, KeyboardInterrupt) as error:
            cause = explain(error) if isinstance(error, RankbandError) else "interrupted."
            # A later run sees these as handled, so this is the only time that they are named.
            if not self.as_json:
                _print_problems(tally.refused)
                _print_problems(tally.late)
            raise CommandError(
                f"stopped after {tally.settled:,} of {counted(spool.count, 'row')}: {cause} "
                "Run the same command to finish; no row will count twice."
            ) from None

    def _summary(self, rows: int, tally: Tally, once: bool) -> str:
        name = self.board.name
        if self.dry_run:
            return f"Checked {counted(rows, 'row')} for {name}; nothing was written."
        if not once:
            return f"Set {counted(tally.imported, 'score')} in {name}; {tally.changed:,} changed."
        summary = f"Imported {counted(tally.imported, 'row')} into {name}."
        if tally.duplicates:
            summary += f" Skipped {tally.duplicates:,} already imported from this file, so none counted twice."
        if tally.duplicates == rows > 0:
            summary += " To count the file again on purpose, add --again with a new label, such as --again second."
        return summary


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    """The file or, as some are read twice, a copy of a pipe."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        if file.seekable() and not file.tell():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield copy


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    offset = 0
    while True:
        file.seek(offset)
        if not (chunk := file.read(BLOCK_BYTES)):
            return
        offset += len(chunk)
        yield chunk


def _check(file: BinaryIO, reader: FileReader, series: Series | None, spool: Spool) -> None:
    def chunks() -> Iterator[bytes]:
        advance(-file.tell())
        for chunk in _chunks(file):
            advance(len(chunk))
            yield chunk

    file.seek(0)
    with progress("Checking", os.fstat(file.fileno()).st_size or None) as advance:
        for rows in reader.rows(chunks, series):
            spool.add(rows)


def _notes(reader: FileReader, given: Rules) -> list[str]:
    notes: list[str] = []
    if columns := reader.checker.columns:
        notes += filter(None, [f"Read {columns.describe()}.", columns.time_note()])
    if reader.rules.date_order != given.date_order:
        notes.append(f"Read the dates as {reader.rules.date_order}, the only order that fits them all.")
    if reader.checker.totals_line:
        notes.append(f"Left out line {reader.checker.totals_line}, which is the total of the others.")
    return notes


def _first(problems: Problems, chosen: tuple[int, str] | None = None) -> str:
    which = "the first" if chosen in (None, problems.named[0]) else "one"
    return problems.placed(*chosen or problems.named[0]) + f" ({which} of {problems.count:,} problems)" * (
        problems.count > 1
    )


def _print_problems(problems: Problems) -> None:
    for line, message in problems.named:
        print_line(problems.placed(line, message))
    if problems.count > len(problems.named):
        print_line(f"and {problems.count - len(problems.named):,} more")


def _objects(*groups: Problems) -> list[dict[str, object]]:
    return [{"line": line or None, "message": message} for problems in groups for line, message in problems.named]
