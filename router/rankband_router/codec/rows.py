"""Encodes many messages of numbers from a column for each field, since setting one field is slow.

Protobuf accepts a number that is padded to any width, so all rows have one layout, and NumPy can fill them in together.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from google.protobuf.message import Message
from msgspec import Struct
from numpy.typing import NDArray

M = TypeVar("M", bound=Message)
# By field name: a column, one value for all rows, or a list with the fields of each message. "" has encoded fields.
Fields = Mapping[str, Any]
_Table = NDArray[np.uint8]  # a line for each byte of a row
_VARINT, _EIGHT_BYTES, _WITH_LENGTH = 0, 1, 2
_SHIFTS = np.arange(0, 64, 7, dtype=np.uint64)[:, None]


class UnlessZero(NamedTuple):
    """A column of an optional number. Its zeros are written as a later field instead, which then replaces them."""

    column: Any
    later: str


def encoded(kind: type[M], data: bytes) -> M:
    """Stands for a reply that is serialized already. It is parsed only if something in this process looks into it."""
    return cast(M, _Encoded(kind, data))


class _Encoded(Struct, gc=False):
    _kind: type[Message]
    _data: bytes
    _parsed: Message | None = None

    def SerializeToString(self) -> bytes:
        return self._data if self._parsed is None else self._parsed.SerializeToString()

    def __getattr__(self, name: str) -> Any:
        if self._parsed is None:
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
        if not name:
            pieces.append(_constant(value))
        elif (field := message.fields_by_name[name]).message_type:
            for inner in [_pieces(field.message_type, one) for one in value]:
                size = sum(map(len, inner))
                assert size < 1 << 14, "its length must be a varint of two bytes"
                pieces += [_constant(bytes([_tag(field, _WITH_LENGTH), size & 0x7F | 0x80, size >> 7])), *inner]
        elif field.type == field.TYPE_DOUBLE:
            doubles = np.asarray(value, "<f8").reshape(-1, 1).view(np.uint8).T
            pieces += [_constant(bytes([_tag(field, _EIGHT_BYTES)])), doubles]
        elif isinstance(value, UnlessZero):
            numbers = np.asarray(value.column, np.int64)
            tags = np.where(numbers, _tag(field, _VARINT), _tag(message.fields_by_name[value.later], _VARINT))
            pieces += [tags[None], _varints(numbers)]
        else:
            numbers = np.array(value, np.int64, ndmin=1)
            if field.type == field.TYPE_SINT64:
                numbers = (numbers << 1) ^ (numbers >> 63)
            pieces += [_constant(bytes([_tag(field, _VARINT)])), _varints(numbers)]
    return pieces


def _tag(field: Any, kind: int) -> int:
    assert field.number < 16, "a tag must be a varint of one byte"
    return int(field.number << 3 | kind)


def _constant(data: bytes) -> _Table:
    return np.ndarray((len(data), 1), np.uint8, data)


def _varints(signed: NDArray[np.int64]) -> _Table:
    numbers = signed.view(np.uint64)
    digits = (numbers >> _SHIFTS[: (int(numbers.max()).bit_length() + 6) // 7 or 1]).astype(np.uint8)
    digits[:-1] |= 0x80
    return digits
