"""Page tokens: opaque to callers, and checked, so that one cut short or made up is refused rather than misread."""

import base64
from typing import TypeVar
from zlib import crc32

from msgspec import DecodeError, msgpack

from rankband_core.errors import invalid

T = TypeVar("T")
_TOKEN_LENGTH_MAX = 1024


def encode_token(value: object) -> str:
    data = msgpack.encode(value)
    # A MessagePack array comes first, so no token starts with a dash that a shell user's flags could trip on.
    return base64.urlsafe_b64encode(data + crc32(data).to_bytes(4)).decode().rstrip("=")


def decode_token(token: str, kind: type[T]) -> T:
    try:
        data = base64.urlsafe_b64decode(token[:_TOKEN_LENGTH_MAX] + "==")
        if crc32(data[:-4]).to_bytes(4) == data[-4:]:
            return msgpack.decode(data[:-4], type=kind)
    except (ValueError, DecodeError):
        pass
    raise invalid("page_token", "is not one that this call gave")
