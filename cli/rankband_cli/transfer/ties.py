"""Moves rows that share a time a microsecond apart, so that their ties follow the file and not the player id."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Five centuries of dates, in about 20 MB.
TIMES_REMEMBERED_MAX = 200_000
_MINUTE_US = 60 * 10**6


class Steps(NamedTuple):
    """The microseconds that one file's rows took after their own times."""

    earliest: int
    latest: int
    start: int
    stop: int

    def after(self, others: Iterable["Steps"]) -> "Steps":
        """Moved past the steps of every file that may share a time with this one."""
        stops = [other.stop for other in others if other.earliest <= self.latest and self.earliest <= other.latest]
        start = max(stops, default=0)
        return self._replace(start=start, stop=start + self.stop - self.start)

    def may_be_met(self) -> bool:
        """Whether a later file must keep clear of these. Times that are exact and all different need no such care."""
        return self.stop > 1 or not (self.earliest % _MINUTE_US or self.latest % _MINUTE_US)


def stepped(time: int, step: int) -> int:
    room = _MINUTE_US - 1 - time % _MINUTE_US
    return time + (step if step < room else room)


class Spreader:
    """Takes a file's times in order. The first row with a time keeps it, and none leaves its minute, nor so its day."""

    def __init__(self) -> None:
        self._next_steps: dict[int, int] = {}
        # A time in this range may have been seen and forgotten, so its steps start above all that were given.
        self._forgotten = range(0)
        self._first_step = 0

    def spread(self, times: Sequence[int]) -> list[int]:
        if len(self._next_steps) > TIMES_REMEMBERED_MAX:
            self._forget()
        steps, first, moved = self._next_steps, self._first_step, []
        low, high = self._forgotten.start, self._forgotten.stop
        for time in times:
            # Times that are given to the microsecond seldom repeat, and a needless step could reorder them.
            step = steps.get(time) or (first if low <= time < high and not time % 1000 else 0)
            steps[time] = step + 1
            moved.append(stepped(time, step) if step else time)
        return moved

    def steps(self) -> Steps | None:
        """What all the times so far have taken."""
        self._forget()
        return Steps(self._forgotten[0], self._forgotten[-1], 0, self._first_step) if self._forgotten else None

    def _forget(self) -> None:
        if not self._next_steps:
            return
        ends = [min(self._next_steps), max(self._next_steps), *self._forgotten[:1], *self._forgotten[-1:]]
        self._forgotten = range(min(ends), max(ends) + 1)
        self._first_step = max(self._first_step, max(self._next_steps.values()))
        self._next_steps.clear()
