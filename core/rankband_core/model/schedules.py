"""Rounds that open by a schedule in cron's form.

Clocks change as they do for cron: a fixed time that is skipped opens a round when the clocks jump, and one that comes
twice opens one. A duration is elapsed time, and a round ends early if the next one opens.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice, pairwise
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
_ROUNDS_CHECKED = 100


class Round(NamedTuple):
    name: str
    start_us: int
    end_us: int


class Schedule(NamedTuple):
    cron: str
    zone: ZoneInfo
    duration_s: int

    def latest(self, time_us: int) -> Round | None:
        """The last round to open at this time or before. It may have ended."""
        return _around(self, min(max(time_us, _FIRST_US), _LAST_US) // 60_000_000)[0] if time_us >= _FIRST_US else None

    def following(self, time_us: int) -> Round | None:
        """The first round to open after this time."""
        return self.latest(_around(self, max(time_us, _FIRST_US) // 60_000_000)[1]) if time_us < _LAST_US else None

    def named(self, name: str) -> Round | None:
        with suppress(ValueError):
            if _NAME.fullmatch(name) and (found := self.latest(to_microseconds(datetime.fromisoformat(name)))):
                return found if found.name == name else None
        return None


@lru_cache(maxsize=1 << 14)
def _around(schedule: Schedule, minute: int) -> tuple[Round, int]:
    """The last round to open by this minute since 1970, and when the next one opens."""
    time_us = minute * 60_000_000
    # Only a search forward from an earlier round gives the same rounds wherever it begins.
    *_, earlier = islice(CronSim(schedule.cron, to_datetime(time_us).astimezone(schedule.zone), reverse=True), 3)
    spans = pairwise(map(to_microseconds, CronSim(schedule.cron, earlier)))
    start_us, next_us = next(span for span in spans if span[1] > time_us)
    end_us = min(start_us + schedule.duration_s * 10**6, next_us) if schedule.duration_s else next_us
    return Round(f"{to_datetime(start_us):%Y-%m-%dT%H%MZ}", start_us, end_us), next_us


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
    gaps_s = [(later - start).total_seconds() for start, later in pairwise(islice(_starts(board), _ROUNDS_CHECKED))]
    if len(gaps_s) < _ROUNDS_CHECKED - 1:
        raise invalid("board.schedule", "never opens a round")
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
