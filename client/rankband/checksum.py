"""The checksum of final standings: SHA-256 of one line for each entry, in order."""

from collections.abc import Iterable


def checksum_line(rank: int, score: int, subscores: Iterable[int], player: bytes) -> bytes:
    """Such as `1,90,3:ann` and a line feed. An id may hold any character, so its length in bytes comes first."""
    return b"%d,%d,%b%d:%b\n" % (rank, score, b"".join([b"%d," % value for value in subscores]), len(player), player)
