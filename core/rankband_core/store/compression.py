"""Compresses a journal entry's changes, which take about a third of the room then.

Each column is compressed with statistics of its own. If its rows are all of one size it is transposed first, so that
like bytes are together: the high bytes of scores are alike, and a time that is in several columns is kept once.
It works on the encoded bytes, so it needs no change when a field is added.
"""

from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
import zstandard
from msgspec import DecodeError, Raw, Struct, msgpack, structs

from rankband_core.model import formats
from rankband_core.model.formats import Entry
from rankband_core.model.writes import Changes

# A smaller entry has few changes, and each would pay more in time than it saved in room.
_COMPRESSED_BYTES_MIN = 4 << 10
# A smaller column shares its statistics with the next, as they take room too.
_BLOCK_BYTES_MIN = 1 << 10
_LIST_HEAD_BYTES = 3  # of a list of 16 items or more, in MessagePack
_BINARY = b"\xc4\xc5\xc6"  # what bytes begin with, in MessagePack
_SCRAP_BYTES = 16  # An error loses what its own call has decompressed.
_CHANGES = Entry.__struct_fields__.index("changes")
_NESTED = [isinstance(field.type, type) and issubclass(field.type, Struct) for field in structs.fields(Changes)]
_read_list = msgpack.Decoder(list[Raw]).decode


class _Head(Struct, array_like=True):
    """Begins a frame, after two bytes of its own size. The columns follow it."""

    rows: int
    sizes: list[int | list[int]]  # of each field's column, or of its columns


def compressed(data: bytes, rows: int) -> bytes:
    """Takes an encoded entry, and how many changes it has. Returns it as it is stored, with a frame for its changes."""
    if len(data) < _COMPRESSED_BYTES_MIN or not rows:
        return data
    fields: list[Any] = formats.decode(data, list[Raw])
    head, columns = _Head(rows, []), []
    for field, nested in zip(_read_list(fields[_CHANGES]), _NESTED, strict=True):
        columns += (own := _read_list(field) if nested else [field])
        head.sizes.append(list(map(len, own)) if nested else len(field))
    stream, spelled = zstandard.ZstdCompressor(level=1).compressobj(), msgpack.encode(head)
    pieces = [stream.compress(len(spelled).to_bytes(2) + spelled)]
    for column in columns:
        pieces.append(stream.compress(_transposed(memoryview(column), rows, (rows, -1))))
        if len(column) >= _BLOCK_BYTES_MIN:
            pieces.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    fields[_CHANGES] = b"".join([*pieces, stream.flush()])
    return formats.encode(fields)


def expanded(data: bytes, what: str) -> bytes:
    """Takes a stored entry, and returns it as it was encoded."""
    fields: list[Any] = formats.decode(data, list[Raw], what)
    if memoryview(fields[_CHANGES])[0] not in _BINARY:
        return data
    frame = msgpack.decode(fields[_CHANGES], type=memoryview)
    fields[_CHANGES] = _columns(zstandard.ZstdDecompressor().decompressobj().decompress(frame))
    return formats.encode(fields)


def remains_in(scraps: bytes) -> bytes:
    """Returns what can be read of the compressed entries that begin in these bytes, though they may be cut short."""
    found, start = bytearray(), -1
    while (start := scraps.find(zstandard.FRAME_HEADER, start + 1)) >= 0:
        stream, plain = zstandard.ZstdDecompressor().decompressobj(), bytearray()
        with suppress(zstandard.ZstdError):
            for at in range(start, len(scraps), _SCRAP_BYTES):
                plain += stream.decompress(scraps[at : at + _SCRAP_BYTES])
        with suppress(DecodeError):
            found += msgpack.encode(_columns(bytes(plain)))
    return bytes(found)


def _columns(plain: bytes) -> list[Raw | list[Raw]]:
    stream = BytesIO(plain)
    head = msgpack.decode(stream.read(int.from_bytes(stream.read(2))), type=_Head)

    def column(size: int) -> Raw:
        return Raw(_transposed(memoryview(stream.read(size)), head.rows, (-1, head.rows)))

    return [column(size) if isinstance(size, int) else list(map(column, size)) for size in head.sizes]


def _transposed(column: memoryview, rows: int, shape: tuple[int, int]) -> memoryview | bytes:
    """Any bytes can be transposed and put back, so a column whose size only happens to fit comes to no harm."""
    if len(column) % rows != _LIST_HEAD_BYTES or len(column) < rows:
        return column
    cells = np.frombuffer(column[_LIST_HEAD_BYTES:], np.uint8).reshape(shape)
    return b"".join([column[:_LIST_HEAD_BYTES], cells.T.tobytes()])
