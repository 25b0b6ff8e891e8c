"""A rate limit for each of any number of callers, in bounded memory."""

BURST_S = 5.0
CALLERS_MAX = 100_000


class Rate:
    """Keeps only the time by which each caller will have paid for their calls. Whoever has paid needs no entry."""

    def __init__(self, per_s: int) -> None:
        self.per_s = per_s
        self._paid_s: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._paid_s)

    def take(self, caller: str, cost: int, now_s: float) -> bool:
        """A call may run up a debt, so none is too large ever to pass."""
        paid_s = self._paid_s.get(caller, now_s)
        if paid_s - now_s >= BURST_S:
            return False
        if len(self._paid_s) >= CALLERS_MAX:
            owing = sorted(((time_s, name) for name, time_s in self._paid_s.items() if time_s > now_s), reverse=True)
            self._paid_s = {name: time_s for time_s, name in owing[: CALLERS_MAX // 2]}
        self._paid_s[caller] = max(paid_s, now_s) + cost / self.per_s
        return True
