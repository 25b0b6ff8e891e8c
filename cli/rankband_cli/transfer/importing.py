"""Runs an import: check everything, then send it, then say what became of it."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import BinaryIO
from zoneinfo import ZoneInfo

import msgspec
from xxhash import xxh3_128_hexdigest

from rankband import Board, Client, Ladder, RankbandError
from rankband.v1.admin_pb2 import BeginImportRequest, BeginImportResponse
from rankband.v1.leaderboard_pb2 import ListEntriesRequest, ListEntriesResponse
from rankband_cli.failures import CommandError, explain
from rankband_cli.output import counted, print_json, print_line
from rankband_cli.transfer.checking import Rules
from rankband_cli.transfer.files import FileReader
from rankband_cli.transfer.lines import BLOCK_BYTES
from rankband_cli.transfer.problems import Problems
from rankband_cli.transfer.progress import progress
from rankband_cli.transfer.sending import Tally, Target, send
from rankband_cli.transfer.spool import Spool


def board_rules(board: Board, decimal_mark: str | None, date_order: str | None) -> Rules:
    decimals = [column.decimals for column in board.columns]
    return Rules(decimals, ZoneInfo(board.timezone), time.time_ns() // 1000, decimal_mark, date_order)


@dataclass(frozen=True)
class Import:
    client: Client
    board: Board
    only: Ladder | None
    dry_run: bool
    as_json: bool

    def from_file(self, path: str, reader: FileReader, again: str) -> None:
        with Spool() as spool:
            with (
                nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file,
                progress("Checking", os.fstat(file.fileno()).st_size or None) as advance,
            ):
                for rows in reader.rows(_chunks(file, advance)):
                    if not reader.problems.count:
                        spool.add(rows)
            self._require_clean(reader.problems, "Settle that and run this again.")
            notes = [f"Read {columns.describe()}."] if (columns := reader.checker.columns) else []
            if reader.checker.totals_line:
                notes.append(f"Left out line {reader.checker.totals_line}, which is the total of the others.")
            ladder = self.only and (self.only.window, self.only.period, self.only.segment)
            import_id = xxh3_128_hexdigest(msgspec.msgpack.encode((self.board.name, reader.identity(), ladder, again)))
            self._finish(spool, f"import/{import_id}", notes)

    def from_redis(self, url: str, key: str, rounding: bool) -> None:
        from rankband_cli.transfer.sorted_sets import read_sorted_sets

        problems = Problems()
        segment = self.only.segment if self.only else ""
        with Spool() as spool:
            with progress("Checking", None):
                filled = read_sorted_sets(url, key, segment, self.board.columns[0].decimals, rounding, spool, problems)
            self._require_clean(problems, "Correct it in Redis, or add --round to take the nearest scores.")
            job = self._by_segment(filled) if "*" in key else self
            job._finish(spool, None, [f"Read {counted(len(filled), 'sorted set')}."])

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

    def _require_clean(self, problems: Problems, advice: str) -> None:
        if not problems.count:
            return
        if self.as_json:
            print_json({"imported": 0, "problem_count": problems.count, "problems": _objects(problems)})
        elif problems.count > 1:
            _print_problems(problems)
        raise CommandError(f"nothing was imported: {_first(problems)}. {advice}")

    def _finish(self, spool: Spool, import_id: str | None, notes: list[str]) -> None:
        tally = Tally()
        if spool.count and not self.dry_run:
            self._send(spool, import_id, tally)
        if self.as_json:
            counts = {"rows": spool.count, "imported": tally.imported, "duplicates": tally.duplicates}
            faults = {"refused": tally.refused.count, "held": tally.held.count, "late": tally.late.count}
            print_json(
                {
                    **counts,
                    "changed": tally.changed,
                    **faults,
                    "problems": _objects(tally.refused, tally.held, tally.late),
                }
            )
        else:
            for line in (*notes, self._summary(spool.count, tally, import_id is not None)):
                print_line(line)
            _print_problems(tally.refused)
            _print_problems(tally.held)
            _print_problems(tally.late)
        if tally.refused.count:
            advice = " Mend the board and import this file again, or import corrected rows alone, but not both."
            raise CommandError(f"not every row was imported: {_first(tally.refused)}.{advice * bool(import_id)}")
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

    def _send(self, spool: Spool, import_id: str | None, tally: Tally) -> None:
        began_us = time.time_ns() // 1000
        if import_id:
            request = BeginImportRequest(board=self.board.name, import_id=import_id)
            began_us = self.client.call(request, BeginImportResponse).began_us
        try:
            with progress("Importing", spool.count) as advance:
                send(self.client, spool, Target(self.board.name, self.only, began_us, import_id), tally, advance)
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


def _chunks(file: BinaryIO, advance: Callable[[int], None]) -> Iterator[bytes]:
    while chunk := file.read(BLOCK_BYTES):
        advance(len(chunk))
        yield chunk


def _placed(line: int, message: str) -> str:
    return f"line {line}: {message}" if line else message


def _first(problems: Problems) -> str:
    return _placed(*problems.named[0]) + f" (the first of {problems.count:,} problems)" * (problems.count > 1)


def _print_problems(problems: Problems) -> None:
    for line, message in problems.named:
        print_line(_placed(line, message))
    if problems.count > len(problems.named):
        print_line(f"and {problems.count - len(problems.named):,} more")


def _objects(*groups: Problems) -> list[dict[str, object]]:
    return [{"line": line or None, "message": message} for problems in groups for line, message in problems.named]
