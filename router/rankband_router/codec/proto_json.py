"""Reads protobuf's JSON into any message of the API.

Protobuf's own parser reads some integers through a float, and costs as much as all the rest of a write. This one also
refuses an unknown field, so that a misspelt one is never ignored.
"""

import base64
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.field_mask_pb2 import FieldMask
from google.protobuf.message_factory import GetMessageClass

_INTEGER = re.compile(r"-?[0-9]{1,20}")
_Reader = Callable[[Any], Any]


def parse(data: bytes, kind: Descriptor) -> Any:
    """Raises `ValueError`, which names the field."""
    try:
        return GetMessageClass(kind)(**_fields(kind, msgspec.json.decode(data)))
    except (msgspec.DecodeError, RecursionError, TypeError) as error:
        raise ValueError(str(error)) from None


def _fields(kind: Descriptor, given: object) -> dict[str, Any]:
    if type(given) is not dict:
        raise ValueError("is not an object")
    readers, fields = _readers(kind), {}
    for key, value in given.items():
        if key not in readers:
            raise ValueError(f'a {kind.name} has no field named "{key[:64]}"')
        name, read = readers[key]
        try:
            fields[name] = None if value is None else read(value)
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None
    return fields


@cache
def _readers(kind: Descriptor) -> dict[str, tuple[str, _Reader]]:
    return {key: (field.name, _reader(field)) for field in kind.fields for key in (field.name, field.json_name)}


def _reader(field: FieldDescriptor) -> _Reader:
    read: _Reader
    if field.message_type is FieldMask.DESCRIPTOR:
        read = _mask
    elif nested := field.message_type:
        read = lambda value: _fields(nested, value)  # noqa: E731
    elif enum := field.enum_type:
        read = lambda value: _enum(enum.values_by_name, value)  # noqa: E731
    else:
        read = _SCALARS.get(field.type, _integer)

    def read_each(values: object) -> list[Any]:
        if type(values) is not list:
            raise ValueError("is not a list")
        return list(map(read, values))

    return read_each if field.is_repeated else read


def _integer(value: object) -> int:
    if type(value) is int or (type(value) is str and _INTEGER.fullmatch(value)):
        return int(value)
    raise ValueError("is not an integer; a score is in the board's smallest unit")


def _text(value: object) -> str:
    if type(value) is str:
        return value
    raise ValueError("is not a string")


def _boolean(value: object) -> bool:
    if type(value) is bool:
        return value
    raise ValueError("is not true or false")


def _real(value: object) -> float:
    return float(value if type(value) is float else str(value))


def read_bytes(value: object) -> bytes:
    return base64.urlsafe_b64decode(_text(value) + "==")  # It takes the standard alphabet too.


def _enum(values: Any, value: object) -> int:
    if type(value) is int:
        return value
    if _text(value) not in values:
        raise ValueError(f"is not one of {', '.join(values)}")
    return int(values[value].number)


def _mask(value: object) -> FieldMask:
    mask = FieldMask()
    mask.FromJsonString(_text(value))
    return mask


_SCALARS: dict[int, _Reader] = {
    FieldDescriptor.TYPE_STRING: _text,
    FieldDescriptor.TYPE_BYTES: read_bytes,
    FieldDescriptor.TYPE_BOOL: _boolean,
    FieldDescriptor.TYPE_DOUBLE: _real,
    FieldDescriptor.TYPE_FLOAT: _real,
}
