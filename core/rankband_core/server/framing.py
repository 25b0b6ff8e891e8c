"""gRPC's wire format: messages with a five-byte prefix, their compression, and the timeout header."""

import asyncio
import math
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from grpc import StatusCode

from rankband_core.server.grpc_status import Aborted

PREFIX = struct.Struct(">?I")  # whether the message is compressed, and its length
_ENCODINGS = (b"deflate", b"gzip")
_ACCEPTED = ((b"grpc-accept-encoding", b",".join(_ENCODINGS)),)
_GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS
_INFLATED_AT_ONCE_BYTES = 64 << 10
_UNITS_S = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}
# One thread, so that however many requests inflate to the limit, only one does at a time.
_inflating = ThreadPoolExecutor(1, "inflate")


def framed(message: bytes) -> bytes:
    return PREFIX.pack(False, len(message)) + message


def timeout_s(header: bytes) -> float:
    """A header that cannot be read sets no deadline."""
    digits, unit_s = header[:-1], _UNITS_S.get(header[-1:])
    return int(digits) * unit_s if unit_s and digits.isdigit() and len(digits) <= 8 else math.inf


def too_large(bytes_max: int) -> Aborted:
    return Aborted(StatusCode.RESOURCE_EXHAUSTED, f"request: is larger than {bytes_max:,} bytes")


async def inflated(data: bytes, encoding: bytes, bytes_max: int) -> bytes:
    if encoding not in _ENCODINGS:
        raise Aborted(StatusCode.UNIMPLEMENTED, "a request may be compressed only with gzip or deflate", _ACCEPTED)
    if bytes_max <= _INFLATED_AT_ONCE_BYTES:
        message = _inflate(data, bytes_max)
    elif (message := _inflate(data, _INFLATED_AT_ONCE_BYTES)) is None:
        message = await asyncio.get_running_loop().run_in_executor(_inflating, _inflate, data, bytes_max)
    if message is None:
        raise too_large(bytes_max)
    return message


def _inflate(data: bytes, bytes_max: int) -> bytes | None:
    """None if it is larger."""
    inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
    with suppress(zlib.error):
        message = inflater.decompress(data, bytes_max + 1)
        if len(message) > bytes_max:
            return None
        if inflater.eof:
            return message
    raise Aborted(StatusCode.INTERNAL, "the request is not validly compressed")
