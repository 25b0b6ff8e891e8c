"""Rounds that open by a schedule in cron's form.

Clocks change as they do for cron: a fixed time that is skipped opens a round when the clocks jump, and one that comes
twice opens one. A duration is elapsed time, and a round ends early if the next one opens.
"""

import re
from bisect import bisect_right, insort
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice, pairwise, takewhile
from operator import itemgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from rankband.times import to_datetime, to_microseconds
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import invalid

# In UTC, as a zone's clock can show a time twice.
_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{4}Z", re.ASCII)
# No round opens outside these, which keeps every search within the years that a date can have.
_FIRST_US, _LAST_US = (
    to_microseconds(datetime(1980, 1, 1, tzinfo=UTC)),
    to_microseconds(datetime(8900, 1, 1, tzinfo=UTC)),
)
_ROUNDS_CHECKED, _YEARS_CHECKED = 100, 100
_ROUNDS_KNOWN_MAX = 1_000


class Round(NamedTuple):
    name: str
    start_us: int
    end_us: int


class Schedule:
    def __init__(self, cron: str, zone: ZoneInfo, duration_s: int) -> None:
        self._cron = cron
        self._zone = zone
        self._duration_us = duration_s * 10**6
        self._known: list[tuple[int, int]] = []  # in order: when some rounds open, each with when the next does

    def latest(self, time_us: int) -> Round | None:
        """The last round to open at this time or before. It may have ended."""
        if time_us < _FIRST_US:
            return None
        start_us, next_us = self._around(min(time_us, _LAST_US))
        end_us = min(start_us + self._duration_us, next_us) if self._duration_us else next_us
        return Round(f"{to_datetime(start_us):%Y-%m-%dT%H%MZ}", start_us, end_us)

    def following(self, time_us: int) -> Round | None:
        """The first round to open after this time."""
        return self.latest(self._around(max(time_us, _FIRST_US))[1]) if time_us < _LAST_US else None

    def named(self, name: str) -> Round | None:
        with suppress(ValueError):
            if _NAME.fullmatch(name) and (found := self.latest(to_microseconds(datetime.fromisoformat(name)))):
                return found if found.name == name else None
        return None

    def _around(self, time_us: int) -> tuple[int, int]:
        """When the last round opened, and when the next does. A search takes as long as rounds are far apart."""
        index = bisect_right(self._known, time_us, key=itemgetter(0))
        if index and time_us < self._known[index - 1][1]:
            return self._known[index - 1]
        # Only a search forward from an earlier round gives the same rounds wherever it begins.
        *_, earlier = islice(CronSim(self._cron, to_datetime(time_us).astimezone(self._zone), reverse=True), 3)
        span = next(span for span in pairwise(map(to_microseconds, CronSim(self._cron, earlier))) if span[1] > time_us)
        if len(self._known) >= _ROUNDS_KNOWN_MAX:
            self._known.clear()
        insort(self._known, span)
        return span


def complete_schedule(board: pb.Board) -> None:
    board.schedule = " ".join(board.schedule.split())
    if not board.schedule:
        if board.duration_s:
            raise invalid("board.duration_s", "needs a schedule")
        return
    if board.seasons or board.season_days:
        raise invalid("board.schedule", "cannot be given with seasons, as its rounds are the seasons")
    if pb.WINDOW_SEASON not in board.windows:
        raise invalid("board.windows", "must include the season window, since a schedule is given")
    last_year = to_datetime(_FIRST_US).year + _YEARS_CHECKED
    starts = takewhile(lambda start: start.year < last_year, islice(_starts(board), _ROUNDS_CHECKED))
    if not (gaps_s := [(later - start).total_seconds() for start, later in pairwise(starts)]):
        raise invalid("board.schedule", "never opens a round")
    # With `*` for the minute or the hour, a time that the clocks skip opens no round. A zone's rules change over time.
    ends = (to_datetime(time_us).astimezone(ZoneInfo(board.timezone)) for time_us in (_FIRST_US, _LAST_US))
    if not all(next(CronSim(board.schedule, end, back), None) for end in ends for back in (False, True)):
        raise invalid("board.schedule", f"names only times that the clocks skip in {board.timezone}")
    if board.duration_s > min(gaps_s):
        raise invalid("board.duration_s", f"is longer than the {min(gaps_s):,.0f} seconds from one round to the next")


def _starts(board: pb.Board) -> Iterator[datetime]:
    """On a clock that never changes."""
    form = "must be a minute, an hour, a day, a month and a weekday, such as 0 18 * * FRI"
    if board.schedule.count(" ") != 4 or len(board.schedule.encode()) > limits.SCHEDULE_BYTES_MAX:
        raise invalid("board.schedule", form)
    try:
        return CronSim(board.schedule, to_datetime(_FIRST_US))
    except (CronSimError, ValueError, TypeError, AssertionError) as error:  # It lets some mistakes through.
        raise invalid("board.schedule", f"{form} ({str(error).lower() or 'bad field'})") from None
