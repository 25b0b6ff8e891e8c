"""Encodes many messages of numbers from a column for each field, since setting one field is slow.

Protobuf accepts a number that is padded to any width, so all rows have one layout, and NumPy can fill them in together.
"""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

# By field name: a column, one value for all rows, or the fields of a message.
Fields = Mapping[str, Any]
_Table = NDArray[np.uint8]  # a line for each byte of a row
_VARINT, _EIGHT_BYTES, _WITH_LENGTH = 0, 1, 2


class Encoded:
    """Stands for a reply that is serialized already. It is parsed only if something in this process looks into it."""

    def __init__(self, kind: type[Message], data: bytes) -> None:
        self._kind = kind
        self._data = data
        self._parsed: Message | None = None

    def __getattr__(self, name: str) -> Any:
        if self._parsed is None:
            if name == "SerializeToString":
                return lambda: self._data
            self._parsed = self._kind.FromString(self._data)
        return getattr(self._parsed, name)


def encode_rows(message: Any, fields: Fields, count: int) -> list[bytes]:
    """`message` is a descriptor. Each row is such a message, so rows that are joined fill its repeated field."""
    pieces = _pieces(message, fields)
    table, at = np.empty((sum(map(len, pieces)), count), np.uint8), 0
    for piece in pieces:
        table[at : (at := at + len(piece))] = piece
    return cast(list[bytes], table.T.copy().view(f"V{at}").ravel().tolist())


def _pieces(message: Any, fields: Fields) -> list[_Table]:
    pieces = []
    for name, value in fields.items():
        field = message.fields_by_name[name]
        if field.message_type:
            inner = _pieces(field.message_type, value)
            pieces += [_constant(field.number << 3 | _WITH_LENGTH, sum(map(len, inner))), *inner]
        elif field.type == field.TYPE_DOUBLE:
            doubles = np.asarray(value, "<f8").reshape(-1, 1).view(np.uint8).T
            pieces += [_constant(field.number << 3 | _EIGHT_BYTES), doubles]
        else:
            numbers = np.array(value, np.int64, ndmin=1)
            if field.type == field.TYPE_SINT64:
                numbers = (numbers << 1) ^ (numbers >> 63)
            pieces += [_constant(field.number << 3 | _VARINT), _varints(numbers.view(np.uint64))]
    return pieces


def _constant(*numbers: int) -> _Table:
    assert max(numbers) < 0x80, "each must be a varint of one byte"
    return np.array(numbers, np.uint8)[:, None]


def _varints(numbers: NDArray[np.uint64]) -> _Table:
    shifts = np.arange(0, int(numbers.max()).bit_length() or 1, 7, dtype=np.uint64)
    digits = (numbers >> shifts[:, None]).astype(np.uint8)
    digits[:-1] |= 0x80
    return digits
