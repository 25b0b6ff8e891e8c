"""Decides from a file's first rows whether a column that no name or option settles holds the times."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC

from rankband.durations import to_seconds
from rankband_cli.failures import CommandError
from rankband_cli.transfer.columns import Columns, Wanted, folded, names_a_duration
from rankband_cli.transfer.problems import UnclearError, shown
from rankband_cli.transfer.times import read_time

ROWS_SAMPLED = 50
# Dates that are about the player, and not about the score.
_NOT_OF_THE_SCORE = re.compile(r"birth|born|dob|bday|join|regist|signup|since|expir|founded")
_NAMED_FOR_TIME = re.compile(r"date|datum|fecha|time|stamp|when|day|ed(?:at|on)$|submitted|created|finished|^ts$|epoch")
_DAY_NUMBER = re.compile(r"[34]\d{4}(?:[.,]\d+)?")
# Without a telling name, bare digits are likelier an id, and 1.2.10 a version.
_UNMISTAKABLE = re.compile(r"(?=.*\D)(?=.*\b\d{4}\b)|\d+/\d+/\d+|.*[a-z]{3}", re.IGNORECASE)


def with_time(columns: Columns, sample: Mapping[str, Sequence[str]], wanted: Wanted) -> Columns:
    """`sample` has the first cells of each column."""
    if wanted.timed and not wanted.scores:
        _refuse_points_as_times(columns, sample)
    if wanted.time or wanted.no_time:
        return columns
    # In race results, "time" is how long it took.
    if columns.time and not (wanted.timed and _has_clocks(sample[columns.time])):
        return columns
    taken = {columns.player, *columns.scores, columns.metadata}
    dated = [name for name, cells in sample.items() if name.strip() and name not in taken and _has_dates(name, cells)]
    likely = [name for name in dated if not _NOT_OF_THE_SCORE.search(folded(name))]
    if len(likely) == 1:
        return replace(columns, time=likely[0], time_by_content=True)
    unread = [name for name in sample if name not in taken and _has_day_numbers(name, sample[name])]
    return replace(columns, time=None, unused_dates=(*dated, *unread))


def _refuse_points_as_times(columns: Columns, sample: Mapping[str, Sequence[str]]) -> None:
    """A race's table may have a score beside its times, and its points would be taken for seconds."""
    score = columns.scores[0]
    if any(map(to_seconds, sample[score])) or names_a_duration(score):
        return
    for name, cells in sample.items():
        if names_a_duration(name) and _has_clocks(cells):
            raise CommandError(f"the score could be {shown(score)} or the times in {shown(name)}: choose with --score")


def _has_clocks(cells: Sequence[str]) -> bool:
    return _mostly([bool(to_seconds(cell)) for cell in _filled(cells)])


def _has_dates(name: str, cells: Sequence[str]) -> bool:
    named = _NAMED_FOR_TIME.search(folded(name))
    return _mostly([bool(named or _UNMISTAKABLE.match(cell)) and _is_date(cell) for cell in _filled(cells)])


def _has_day_numbers(name: str, cells: Sequence[str]) -> bool:
    """They cannot be read, but the user should hear of them."""
    return bool(_NAMED_FOR_TIME.search(folded(name))) and _mostly(
        [bool(_DAY_NUMBER.fullmatch(cell)) for cell in _filled(cells)]
    )


def _is_date(cell: str) -> bool:
    try:
        read_time(cell, UTC, None)
    except ValueError as error:
        return isinstance(error, UnclearError)
    return True


def _filled(cells: Sequence[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def _mostly(answers: Sequence[bool]) -> bool:
    return 2 * sum(answers) > len(answers)
