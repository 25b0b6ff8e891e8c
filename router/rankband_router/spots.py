"""What is asked of a ladder's keys, and what is answered, by its bands or its final standings."""

from collections.abc import Sequence

from msgspec import Struct

# A ladder, a key, and how many keys to read from it on, or if negative before it.
Ask = tuple[str, bytes, int]


class Spot(Struct, gc=False):
    """Where a key falls in its ladder."""

    before: int
    total: int
    whole: bool  # every band was counted; if not, `total` lacks some that are below the key
    keys: Sequence[bytes] = ()  # those read, which stop at the edge of the key's band
    edge: bytes = b""  # where to read on from, if they stopped there
