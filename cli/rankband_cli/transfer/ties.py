"""Moves rows that share a time a microsecond apart, so that their ties follow the file and not the player id."""

from collections.abc import Sequence

# Five centuries of dates, in about 20 MB.
TIMES_REMEMBERED_MAX = 200_000
_MINUTE_US = 60 * 10**6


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
            if step:
                time += step if time % _MINUTE_US + step < _MINUTE_US else _MINUTE_US - 1 - time % _MINUTE_US
            moved.append(time)
        return moved

    def _forget(self) -> None:
        ends = [min(self._next_steps), max(self._next_steps), *self._forgotten[:1], *self._forgotten[-1:]]
        self._forgotten = range(min(ends), max(ends) + 1)
        self._first_step = max(self._first_step, max(self._next_steps.values()))
        self._next_steps.clear()
