"""Completes what the bands of a tiered ladder answer, from the homes' sorted copies: its total, and its tail."""

from collections.abc import Sequence
from itertools import chain

from rankband_core.peers.band_queries import Gap
from rankband_core.peers.copy_queries import scaled
from rankband_core.peers.messages import CopyQuery, CopyResult
from rankband_core.peers.positions import Estimate, PositionQuery, Positions, Run, Scan, unanswered


def is_in_tail(scan: Scan, start: bytes) -> bool:
    return scan[0] > start or (scan[0] == start and scan[1] > 0)


class TailPlan:
    """One ladder's share of a batch."""

    def __init__(self, name: str, start: bytes, live_top: int, asks: list[PositionQuery]) -> None:
        keys = {key for ask in asks for key in ask.keys if key >= start}
        scans = [
            scan for scan in dict.fromkeys(chain.from_iterable(ask.scans for ask in asks)) if is_in_tail(scan, start)
        ]
        self.query = CopyQuery(name, [start, *sorted(keys)], scans)
        self._start = start
        self._live_top = live_top
        self._result: CopyResult | Gap = Gap.DOWN
        self._places: dict[bytes, int] = {}
        self._runs: dict[Scan, Run] = {}

    def read(self, result: CopyResult | Gap) -> None:
        self._result, start = result, self._start
        if isinstance(result, CopyResult) and result.age_s is not None:
            self._places = dict(zip(self.query.places, result.places, strict=True))
            for scan, (keys, edge) in zip(self.query.scans, result.scans, strict=True):
                self._runs[scan] = [key for key in keys if key >= start], max(edge, start)

    def complete(self, ask: PositionQuery, live: Positions, patient: bool) -> Positions:
        """If `patient`, it gives no answer where a better one is on its way."""
        result = self._result
        if live.gap is Gap.MOVED or (patient and result is Gap.MOVED):
            return unanswered(ask, Gap.MOVED)
        partial = isinstance(result, CopyResult) and result.partial
        before, runs = list(live.before), list(live.runs)
        estimates: list[Estimate | None] = [None] * len(before)
        ages_s: list[float | None] = [None] * len(runs)
        total = live.total if isinstance(result, Gap) else max(result.count, live.total)
        if isinstance(result, CopyResult) and (age_s := result.age_s) is not None:
            # The bands' count is fresh, so the copies need only tell how far below them a key is.
            least, above = (live.total, self._places[self._start]) if live.whole else (0, 0)
            for n, key in enumerate(ask.keys):
                if key >= self._start:
                    count = min(least + scaled(self._places[key] - above, result.size, result.right_size), total)
                    best, worst = max(count - result.changes, least), min(count + result.changes, total)
                    before[n] = max(min(count, total - 1), best)  # A player is not guessed to be past the last rank.
                    # Nothing bounds the number of players in a damaged slot.
                    estimates[n] = None if partial else (best + 1, worst + 1, age_s)
            for n, scan in enumerate(ask.scans):
                if scan in self._runs:
                    runs[n], ages_s[n] = self._runs[scan], age_s
        # The top must be exact, so it waits for the refill that is due.
        top = min(self._live_top, total)
        if (
            patient
            and live.whole
            and not partial
            and live.total < top
            and self._reaches(top, before, estimates, ask.scans)
        ):
            return unanswered(ask, Gap.MOVED)
        gap = Gap.DOWN if None in before or None in runs else None
        return Positions(
            before, runs, total, live.whole and not (isinstance(result, Gap) or partial), gap, estimates, ages_s
        )

    def _reaches(
        self, top: int, before: list[int | None], estimates: list[Estimate | None], scans: Sequence[Scan]
    ) -> bool:
        in_top = any(bounds and (count or 0) < top for count, bounds in zip(before, estimates, strict=True))
        return in_top or any(key == self._start and count > 0 for key, count in scans)
