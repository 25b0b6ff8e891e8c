"""Memory that a home's slots share, in numbered blocks of one size. Its pages go back to the system when freed."""

import sys
from array import array
from mmap import MADV_DONTNEED, MAP_PRIVATE, PAGESIZE, mmap

import numpy as np


class Blocks:
    """Deals out the numbers of blocks. An owner's come in stretches, so that most of its pages hold no other's."""

    def __init__(self, reserved: int = 0) -> None:
        self.count = reserved  # that the buffers must have room for
        self._free = array("I")

    def add_to(self, owned: "array[int]", least: int = 1) -> None:
        """Gives an owner more blocks, in proportion to those it has. A page takes no memory until it is written."""
        wanted = max(least, len(owned) // 4)
        reused = self._free[-wanted:]
        del self._free[-wanted:]
        owned += reused
        owned.extend(range(self.count, self.count + wanted - len(reused)))
        self.count += wanted - len(reused)

    def free(self, owned: "array[int]") -> list[tuple[int, int]]:
        """Takes all of an owner's blocks. Returns them as ranges, for `discard`."""
        numbers = np.sort(np.array(owned, np.uint32))
        self._free.frombytes(numbers.tobytes())
        del owned[:]
        ends = np.diff(numbers) != 1
        starts, lasts = np.append(numbers[:1], numbers[1:][ends]), np.append(numbers[:-1][ends], numbers[-1:])
        return list(zip(starts.tolist(), (lasts + 1).tolist(), strict=True))


def zeros(size: int) -> mmap:
    return mmap(-1, max(size, PAGESIZE), MAP_PRIVATE)


def grown(data: mmap, size: int) -> mmap:
    """Returns the buffer with at least this size. It must have no view, so a view must not outlive its statement."""
    if size <= len(data):
        return data
    if sys.platform == "linux":  # Only Linux can move pages rather than copy them.
        data.resize(size + size // 8)
        return data
    larger = zeros(2 * size)
    larger.write(data)
    return larger


def discard(data: mmap, ranges: list[tuple[int, int]], block_bytes: int) -> None:
    """Gives the system the pages that lie wholly in these ranges of blocks. What the blocks then hold is not known."""
    for start, stop in ranges:
        first, end = -(-start * block_bytes // PAGESIZE), stop * block_bytes // PAGESIZE
        if first < end:
            data.madvise(MADV_DONTNEED, first * PAGESIZE, (end - first) * PAGESIZE)
