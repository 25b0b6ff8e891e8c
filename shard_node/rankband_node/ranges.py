"""The part of some sorted keys that lies in a range."""

from bisect import bisect_left


def within(keys: list[bytes], start: bytes, end: bytes) -> list[bytes]:
    return keys[bisect_left(keys, start) : bisect_left(keys, end)]
