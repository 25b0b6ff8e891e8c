"""When automatic balancing may act. Pure: the time, and the number of keys in the cluster, are passed in."""

from math import inf

from rankband_coordinator.balancing.plans import Plan, Skip

# A burst is not worth a move.
_PERSIST_S = 4.0
_GROWTH_KEYS_MIN = 20_000
_REST_MIN_S = 10.0
_REST_MAX_S = 600.0
# What an operator has just evened out by size is not made over by load at once.
_REST_AFTER_ASKED_S = 60.0
# On average, automatic balancing moves no more keys than this.
_KEYS_PER_S = 20_000


class Damping:
    """A plan that follows another while the cluster has not grown may be chasing a hot spot that goes wherever its
    band does. Each such plan doubles the rest after it. Growth ends that rest, but not the limit on the rate.
    """

    def __init__(self) -> None:
        self._wanted_since_s = inf
        self._rest_s = 0.0
        self._rest_until_s = -inf
        self._limit_until_s = -inf
        self._keys = 0.0
        self._keys_seen = inf

    def resting(self, keys: float, now_s: float) -> Skip | None:
        if now_s < self._limit_until_s or (now_s < self._rest_until_s and self._much_the_same(keys)):
            return Skip("RESTING", "it rests after its last plan")
        return None

    def holds_back(self, plan: Plan, keys: float, now_s: float) -> Skip | None:
        """Call with each plan that is made. Quick growth is no burst, and waiting would only leave more to move."""
        growing, self._keys_seen = keys > 1.1 * self._keys_seen + _GROWTH_KEYS_MIN, keys
        self._wanted_since_s = min(self._wanted_since_s, now_s) if plan.steps else inf
        if plan.steps and not growing and now_s - self._wanted_since_s < _PERSIST_S:
            return Skip("WATCHING", "the nodes are uneven, and it waits to see if they stay so")
        return None

    def carried_out(self, plan: Plan, keys: float, now_s: float) -> None:
        chasing = now_s < self._rest_until_s + _REST_MAX_S and self._much_the_same(keys) and not plan.partial
        self._rest(min(2 * self._rest_s, _REST_MAX_S) if chasing else _REST_MIN_S, keys, now_s)
        self._limit_until_s = now_s + max(_REST_MIN_S, sum(step.keys for step in plan.keys) / _KEYS_PER_S)

    def carried_out_as_asked(self, keys: float, now_s: float) -> None:
        self._rest(_REST_AFTER_ASKED_S, keys, now_s)

    def _rest(self, rest_s: float, keys: float, now_s: float) -> None:
        self._rest_s, self._rest_until_s, self._keys, self._wanted_since_s = rest_s, now_s + rest_s, keys, inf

    def _much_the_same(self, keys: float) -> bool:
        return abs(keys - self._keys) <= 0.1 * keys
