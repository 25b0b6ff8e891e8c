"""Reading a run of keys. It goes on by key, never by offset, so writes and moves cannot make it skip anyone."""

from rankband_core.keys import END
from rankband_core.targets import Target
from rankband_router.spots import Ask, Spot


class Walk:
    """From a key on, or backward from before it. It passes over players already seen, and tops up."""

    def __init__(self, target: Target, start: bytes, wanted: int, backward: bool, seen: set[bytes]) -> None:
        self.wanted = wanted
        self.keys: list[bytes] = []  # nearest first
        self.origin: Spot | None = None
        self.whole = True
        self._target = target
        self._cursor = start
        self._backward = backward
        self._seen = seen
        self._asked = 0

    @property
    def done(self) -> bool:
        at_the_end = self._cursor == (b"" if self._backward else END)
        return self.origin is not None and (len(self.keys) >= self.wanted or at_the_end)

    def ask(self) -> Ask:
        # One spare, since the first key is often that of a player who is already seen.
        self._asked = self.wanted - len(self.keys) + 1
        return self._target.name, self._cursor, -self._asked if self._backward else self._asked

    def take(self, spot: Spot) -> None:
        self.origin = self.origin or spot
        self.whole &= spot.whole
        player_start, keys, seen = self._target.layout.reached_end, self.keys, self._seen
        for key in spot.keys:
            if len(keys) >= self.wanted:
                # This key is the first that is left.
                self._cursor = key + b"\0" if self._backward else key
                return
            if (player := key[player_start:]) not in seen:
                seen.add(player)
                keys.append(key)
        if len(spot.keys) < self._asked:
            self._cursor = spot.edge
        else:
            self._cursor = spot.keys[-1] if self._backward else spot.keys[-1] + b"\0"
