"""When automatic balancing may act. Pure: the time is passed in."""

from math import inf

from rankband_coordinator.plans import Plan, Skip

# A burst is not worth a move.
_PERSIST_S = 4.0
_REST_MIN_S = 10.0
_REST_MAX_S = 600.0
# On average, automatic balancing moves no more keys than this.
_KEYS_PER_S = 20_000


class Damping:
    def __init__(self) -> None:
        self._wanted_since_s = inf
        self._rest_s = 0.0
        self._rest_until_s = -inf
        self._keys = 0.0

    def resting(self, now_s: float) -> Skip | None:
        return Skip("RESTING", "it rests after its last plan") if now_s < self._rest_until_s else None

    def holds_back(self, plan: Plan, now_s: float) -> Skip | None:
        """Call with each turn's plan."""
        self._wanted_since_s = min(self._wanted_since_s, now_s) if plan.steps else inf
        if plan.steps and now_s - self._wanted_since_s < _PERSIST_S:
            return Skip("WATCHING", "the nodes are uneven, and it waits to see if they stay so")
        return None

    def carried_out(self, plan: Plan, keys: float, now_s: float) -> None:
        """`keys` is how many the cluster had.

        A plan that follows another while the cluster has not grown may be chasing a hot spot that goes wherever its
        band does. Each such plan doubles the rest.
        """
        chasing = now_s < self._rest_until_s + _REST_MAX_S and abs(keys - self._keys) <= 0.1 * keys and not plan.partial
        self._rest_s = min(2 * self._rest_s, _REST_MAX_S) if chasing else _REST_MIN_S
        self._rest_until_s = now_s + max(self._rest_s, sum(step.keys for step in plan.keys) / _KEYS_PER_S)
        self._wanted_since_s, self._keys = inf, keys
