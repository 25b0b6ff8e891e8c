"""Encodes a snapshot straight into the store's blocks.

`formats.encode` would first copy a large slot's arrays into one buffer, twice, and the loop would wait for those pages.
"""

import os
from functools import partial

from msgspec import Raw, msgpack
from msgspec.structs import replace
from xxhash import xxh3_64

from rankband_core.model.formats import VERSION, Snapshot
from rankband_node.aside import aside

# From this size, MessagePack begins bytes with one byte and then four of their length.
_LARGE_BYTES, _LARGE_HEAD = 1 << 16, b"\xc6"


async def blocks_of(snapshot: Snapshot, block_bytes: int) -> list[bytes | memoryview]:
    """Joined, they are what `formats.encode` gives. It has done with the slot's containers before it first waits."""
    pieces = _pieces(snapshot)
    return await aside(sum(map(len, pieces)), partial(_blocks, pieces, block_bytes))


def _blocks(pieces: list[bytes], block_bytes: int) -> list[bytes | memoryview]:
    checksum = xxh3_64(seed=VERSION)
    for piece in pieces:
        checksum.update(piece)
    blocks, parts, room = list[bytes | memoryview](), list[memoryview](), block_bytes
    for piece in bytes([VERSION]), checksum.digest(), *pieces:
        rest = memoryview(piece)
        while len(rest) > room:
            # Most are views. A copy would hold the GIL while it waited for fresh pages.
            blocks.append(b"".join([*parts, rest[:room]]) if parts else rest[:room])
            rest, parts, room = rest[room:], [], block_bytes
        parts.append(rest)
        room -= len(rest)
    return [*blocks, b"".join(parts)]


def _pieces(snapshot: Snapshot) -> list[bytes]:
    """Encodes it with a random marker in place of each large array, and puts the arrays between the rest."""
    marker, large = os.urandom(16), []

    def set_aside(data: bytes) -> bytes | Raw:
        if len(data) < _LARGE_BYTES:
            return data
        large.append(data)
        return Raw(_LARGE_HEAD + len(data).to_bytes(4) + marker)

    # In the order of the fields.
    generations = [replace(one, marks=set_aside(one.marks)) for one in snapshot.generations]
    players = set_aside(snapshot.players)
    columns = {name: set_aside(cells) for name, cells in snapshot.columns.items()}
    encoded = msgpack.encode(replace(snapshot, generations=generations, players=players, columns=columns))
    pieces = [*large, *large, b""]
    pieces[::2], pieces[1::2] = encoded.split(marker, len(large)), large
    return pieces
