"""Reading a run of keys. It goes on by key, never by offset, so writes and moves cannot make it skip anyone."""

from rankband_core.cluster.targets import Target
from rankband_core.model.keys import END
from rankband_core.peers.positions import Run, Scan


class Walk:
    """From a key on, or backward from before it. It passes over players already seen, and tops up."""

    __slots__ = "_asked", "_backward", "_seen", "before", "cursor", "keys", "target", "total", "wanted", "whole"

    def __init__(self, target: Target, start: bytes, wanted: int, backward: bool, seen: set[bytes]) -> None:
        self.target = target
        self.cursor = start
        self.wanted = wanted
        self.keys: list[bytes] = []  # nearest first
        # As of the first read: the keys before the start, and in all.
        self.before: int | None = None
        self.total = 0
        self.whole = True
        self._backward = backward
        self._seen = seen
        self._asked = 0

    @property
    def done(self) -> bool:
        return len(self.keys) >= self.wanted or self.cursor == (b"" if self._backward else END)

    def scan(self) -> Scan:
        # One spare, since the first key is often that of a player who is already seen.
        self._asked = self.wanted - len(self.keys) + 1
        return self.cursor, -self._asked if self._backward else self._asked

    def take(self, run: Run) -> None:
        found, edge = run
        player_start, keys, seen, left = self.target.layout.reached_end, self.keys, self._seen, self._asked - 1
        for key in found:
            if not left:
                # This key is the first that is left.
                self.cursor = key + b"\0" if self._backward else key
                return
            if (player := key[player_start:]) not in seen:
                seen.add(player)
                keys.append(key)
                left -= 1
        if len(found) < self._asked:
            self.cursor = edge
        else:
            self.cursor = found[-1] if self._backward else found[-1] + b"\0"
