"""The checksum of final standings: SHA-256 of one line for each entry, in order."""

from collections.abc import Sequence


def checksum_line(rank: int, score: int, subscores: Sequence[int], player: bytes) -> bytes:
    """Such as `1,90,3:ann` and a line feed. An id may hold any character, so its length in bytes comes first."""
    others = b"".join([b"%d," % value for value in subscores]) if subscores else b""
    return b"%d,%d,%b%d:%b\n" % (rank, score, others, len(player), player)
