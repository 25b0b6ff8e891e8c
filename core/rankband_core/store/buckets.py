"""Which journal positions share a bucket: 1 to 64, 65 to 128, and so on."""

from rankband_core.store import BUCKET_ENTRIES


def bucket_of(position: int) -> int:
    return max(position - 1, 0) // BUCKET_ENTRIES


def first_position(bucket: int) -> int:
    return bucket * BUCKET_ENTRIES + 1
