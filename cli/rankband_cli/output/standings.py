"""Prints final standings a run at a time, as the whole may not fit in memory."""

import json
from collections.abc import Iterable
from itertools import chain, groupby
from typing import TYPE_CHECKING

from rankband_cli.output.places import Fields, ladder_fields, score_text
from rankband_cli.output.text import print_table

if TYPE_CHECKING:
    from rankband import Board
    from rankband.tiers import Tiers
    from rankband.v1.leaderboard_pb2 import StreamStandingsResponse as Run

_LEAGUE_COLUMNS = ("league", "group", "move")


class Standings:
    """With `segmented`, the runs are those of several segments, one after another."""

    def __init__(self, board: "Board", tiers: "Tiers", segmented: bool) -> None:
        self._board = board
        self._tiers = tiers
        self._segmented = segmented
        self._columns = [*(_LEAGUE_COLUMNS if board.leagues else ()), *["segment"] * segmented]

    def print_json(self, runs: Iterable["Run"]) -> None:
        """One object. A failure leaves it unclosed, so no program takes part for the whole."""
        print('{"segments": [' * self._segmented, end="")
        for number, (_, own) in enumerate(groupby(runs, lambda run: run.ladder.segment)):
            print(", " * bool(number), end="")
            self._print_ladder(own)
        print("]}" * self._segmented)

    def _print_ladder(self, runs: Iterable["Run"]) -> None:
        separator = ""
        print('{"entries": [', end="")
        for run in runs:
            if rows := self._rows(run):
                print(separator + json.dumps(rows)[1:-1], end="")
                separator = ", "
        facts = {
            "total": run.total,
            "checksum": run.checksum,
            "revision": run.revision,
            "held": run.held if run.HasField("held") else None,
            **ladder_fields(run.ladder),
        }
        reaches = zip(self._tiers.tiers, self._tiers.last_ranks(run.total), strict=True)
        if last_ranks := {tier.name: None if tier.HasField("score") else last for tier, last in reaches}:
            facts["tiers"] = last_ranks
        print("], " + json.dumps(facts)[1:], end="")

    def print_csv(self, runs: Iterable["Run"]) -> None:
        from rankband.messages import enum_name
        from rankband_cli.transfer.columns import export_header
        from rankband_cli.transfer.escaping import csv_cells
        from rankband_cli.transfer.exporting import csv_lines, write_lines

        decimals, runs = [column.decimals for column in self._board.columns], iter(runs)
        first = next(runs, None)  # Before the header, so that a failure leaves no file that looks empty.
        write_lines([",".join([*export_header(len(decimals)), "tier", *self._columns])])
        for run in chain([first], runs) if first else ():
            entries = run.entries[:]
            columns = [csv_lines(entries, decimals), self._tier_names(run)]
            if self._board.leagues:
                moves = [enum_name("move", one.move) if one.move else "" for one in entries]
                columns += [[one.league for one in entries], [one.group for one in entries], moves]
            if self._segmented:
                columns.append(csv_cells([run.ladder.segment]) * len(entries))
            write_lines(map(",".join, zip(*columns, strict=True)))

    def print_table(self, runs: Iterable["Run"]) -> None:
        for run in runs:
            if rows := self._rows(run):
                named = ["name"] * any("name" in row for row in rows)
                columns = ["rank", "player", "score", *["tier"] * bool(self._tiers.tiers), *self._columns, *named]
                shown = [row | {"score": score_text(row), "segment": run.ladder.segment} for row in rows]
                cells = [[row.get(name) or "" for name in columns] for row in shown]
                print_table(list(map(str.upper, columns)), cells, right={"RANK", "SCORE"})

    def _rows(self, run: "Run") -> list[Fields]:
        from rankband.plain import entries_fields

        rows = entries_fields(run.entries, self._board)
        if not self._tiers.tiers:
            return rows
        return [row | {"tier": tier or None} for row, tier in zip(rows, self._tier_names(run), strict=True)]

    def _tier_names(self, run: "Run") -> list[str]:
        total = run.total
        return [self._tiers.name(entry.rank, total, entry.score) for entry in run.entries]
