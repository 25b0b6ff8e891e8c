"""What homes and bands share about sorted keys."""

from bisect import bisect_left

# A refill passes over a band once for each so many slots. Sorting every slot's keys at once would take more memory.
REFILL_SLOTS = 32


def within(keys: list[bytes], start: bytes, end: bytes) -> list[bytes]:
    """The part of them that lies in a range."""
    return keys[bisect_left(keys, start) : bisect_left(keys, end)]
