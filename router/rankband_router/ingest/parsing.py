"""A record's value: a submission in protobuf, or in protobuf's JSON.

Protobuf's own JSON parser reads some integers through a float, and costs as much as all the rest of a write.
"""

import base64
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from rankband.v1.leaderboard_pb2 import Submission
from rankband_core import limits
from rankband_core.errors import invalid

# In protobuf this would be a board's name of 123 bytes, or a field that no submission has.
_JSON = re.compile(rb"\s*\{")
_INTEGER = re.compile(r"-?[0-9]{1,20}")


def parse(value: bytes | None) -> Submission:
    if not value:
        raise invalid("event", "is empty")
    if len(value) > limits.KAFKA_EVENT_BYTES_MAX:
        raise invalid("event", f"is longer than {limits.KAFKA_EVENT_BYTES_MAX:,} bytes")
    value = value.removeprefix(BOM_UTF8)  # Editors write one, and no protobuf starts so.
    try:
        return _from_json(value) if _JSON.match(value) else Submission.FromString(value)
    except DecodeError:
        raise invalid("event", "is neither a JSON object nor a protobuf Submission") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise invalid("event", str(error)) from None


def _from_json(data: bytes) -> Submission:
    fields: dict[str, Any] = {}
    for key, value in msgspec.json.decode(data).items():
        if key not in _FIELDS:
            raise ValueError(f'a submission has no field named "{key[:64]}"')
        name, read = _FIELDS[key]
        try:
            fields[name] = None if value is None else read(value)
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None
    return Submission(**fields)


def _integer(value: object) -> int:
    if type(value) is int or (type(value) is str and _INTEGER.fullmatch(value)):
        return int(value)
    raise ValueError("is not an integer; a score is in the board's smallest unit")


def _text(value: object) -> str:
    if type(value) is str:
        return value
    raise ValueError("is not a string")


def _bytes(value: object) -> bytes:
    return base64.urlsafe_b64decode(_text(value) + "==")  # It takes the standard alphabet too.


def _reader(field: FieldDescriptor) -> Callable[[object], Any]:
    scalars: dict[int, Callable[[object], Any]] = {
        field.TYPE_STRING: _text,
        field.TYPE_BYTES: _bytes,
        field.TYPE_SINT64: _integer,
        field.TYPE_UINT64: _integer,
    }
    read = scalars[field.type]

    def read_each(values: object) -> list[Any]:
        if type(values) is not list:
            raise ValueError("is not a list")
        return list(map(read, values))

    return read_each if field.is_repeated else read


_FIELDS = {key: (one.name, _reader(one)) for one in Submission.DESCRIPTOR.fields for key in (one.name, one.json_name)}
