"""The players that every system is given: log-normal scores, and updates to players chosen uniformly."""

from functools import cached_property
from typing import cast

import numpy as np

BOARD = "bench"
REGIONS = 10
_SCATTER = 0x9E3779B97F4A7C15F39CC0605CEDC835
# A player's number, and points to add.
Update = tuple[int, int]


def player(number: int) -> str:
    """In the form of a UUID, which most games use. An odd factor scatters them and keeps them distinct."""
    digits = f"{number * _SCATTER % 2**128:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


class Crowd:
    def __init__(self, size: int) -> None:
        self.size = size
        self._random = np.random.default_rng(1)
        self.first_column = self._random.lognormal(9, 1.2, size).astype(np.int32)

    @cached_property
    def first_scores(self) -> list[int]:
        return cast(list[int], self.first_column.tolist())

    def anyone(self, count: int) -> list[int]:
        return self._random.integers(self.size, size=count).tolist()

    def updates(self, count: int) -> list[Update]:
        return list(zip(self.anyone(count), self._random.integers(1, 2001, size=count).tolist(), strict=True))

    def arrivals(self) -> list[Update]:
        return list(enumerate(self.first_scores))
