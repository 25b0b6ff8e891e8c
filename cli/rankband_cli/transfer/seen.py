"""Remembers the players that an export has written, in 16 bytes each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

_Run = NDArray[np.bytes_]


class Seen:
    """Sorted runs of 128-bit hashes. Runs of like size are merged, so there are few to search."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def add(self, players: Sequence[str]) -> list[bool]:
        """Takes players who differ from each other, and says which are new."""
        hashes: _Run = np.frombuffer(b"".join(map(xxh3_128_digest, map(str.encode, players))), "S16")
        order = hashes.argsort()
        hashes = hashes[order]
        new = np.ones(len(hashes), bool)
        for run in self._runs:
            new &= run.take(run.searchsorted(hashes), mode="clip") != hashes
        merged = hashes[new]
        while self._runs and len(self._runs[-1]) <= len(merged):
            merged = np.concatenate([self._runs.pop(), merged])
            merged.sort(kind="stable")
        if len(merged):
            self._runs.append(merged)
        answers: list[bool] = new[order.argsort()].tolist()
        return answers
