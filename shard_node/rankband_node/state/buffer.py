"""Memory for large copies. The first write to a page costs ten times the copy, so a thread makes it beforehand."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rankband_node.aside import aside


class Buffer:
    """Joins pieces. It grows if too little was reserved."""

    def __init__(self) -> None:
        self._bytes, self._used = np.empty(0, np.uint8), 0

    async def reserve(self, size: int) -> None:
        self._bytes, self._used = await aside(size, lambda: np.ones(size, np.uint8)), 0

    def clear(self) -> None:
        self._used = 0

    def add(self, piece: bytes | NDArray[Any]) -> None:
        added = np.frombuffer(piece, np.uint8)
        if (stop := self._used + len(added)) > len(self._bytes):
            self._bytes = np.append(self._bytes[: self._used], np.empty(stop, np.uint8))
        self._bytes[self._used : stop], self._used = added, stop

    def take(self, pieces: Iterable[NDArray[Any]] = ()) -> bytes:
        """What was added, and then these. It is a view that is encoded as bytes are, to spare a copy."""
        for piece in pieces:
            self.add(piece)
        taken, self._bytes, self._used = self._bytes[: self._used], self._bytes[self._used :], 0
        return cast(bytes, taken.data)
