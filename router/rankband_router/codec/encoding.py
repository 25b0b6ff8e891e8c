"""Writes protobuf's wire format directly, since setting one field of a message costs more than encoding it.

Encoded fields may be joined in any order, and with a message that protobuf has serialized.
"""

from collections.abc import Iterable
from struct import Struct

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

_BITS = 14
_MASK = (1 << _BITS) - 1
_TWO_MASKS = (1 << 2 * _BITS) - 1
# Two bytes of a varint at a time: those that end it, and those that more follow.
_LAST = [bytes([n]) if n < 0x80 else bytes([n & 0x7F | 0x80, n >> 7]) for n in range(_MASK + 1)]
_MORE = [bytes([n & 0x7F | 0x80, n >> 7 | 0x80]) for n in range(_MASK + 1)]
_WIRE_TYPES = {FieldDescriptor.TYPE_DOUBLE: 1, FieldDescriptor.TYPE_MESSAGE: 2}

double = Struct("<d").pack


def varint(number: int) -> bytes:
    start = b""
    while number > _MASK:
        start += _MORE[number & _MASK]
        number >>= _BITS
    return start + _LAST[number]


def varints(numbers: Iterable[int]) -> list[bytes]:
    return [
        _LAST[n] if n <= _MASK else _MORE[n & _MASK] + _LAST[n >> _BITS] if n <= _TWO_MASKS else varint(n)
        for n in numbers
    ]


def signed_varints(numbers: Iterable[int]) -> list[bytes]:
    return varints([n + n if n >= 0 else ~(n + n) for n in numbers])


def tag(message: type[Message], name: str) -> bytes:
    """Of a number, a flag or a message."""
    field = message.DESCRIPTOR.fields_by_name[name]
    return varint(field.number << 3 | _WIRE_TYPES.get(field.type, 0))


def each_signed(field_tag: bytes, numbers: Iterable[int]) -> bytes:
    return b"".join([field_tag + number for number in signed_varints(numbers)])


def each_message(field_tag: bytes, messages: list[bytes]) -> list[bytes]:
    heads = {size: field_tag + varint(size) for size in set(map(len, messages))}
    return [heads[len(message)] + message for message in messages]
