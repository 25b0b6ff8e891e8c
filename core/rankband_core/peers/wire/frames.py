"""Envelopes and their outcomes as MessagePack."""

import operator
from collections.abc import Iterator
from functools import cache, reduce
from typing import Any, get_args, get_origin

from msgspec import DecodeError, Raw, Struct, defstruct, msgpack

from rankband_core.errors import Failure, Reason, Refused, Unreachable, as_failure
from rankband_core.peers.messages import Call, Envelope

FRAME_BYTES_MAX = 64 << 20
# Frames are added to a message until it has this much.
BATCH_BYTES = 1 << 20
MESSAGE_BYTES_MAX = FRAME_BYTES_MAX + 2 * BATCH_BYTES
# In place of an envelope: the sender no longer waits for the call with this number.
CANCEL = msgpack.encode(None)


class _Reply(Struct, array_like=True, tag=0):
    value: Any


class _RawReply(Struct, array_like=True, tag=0):
    value: Raw


class _Failed(Struct, array_like=True, tag=1):
    reason: Reason
    message: str


class _Refused(Struct, array_like=True, tag=2):
    message: str


class _Unreachable(Struct, array_like=True, tag=3):
    message: str


_encode = msgpack.Encoder().encode
_decode_frames = msgpack.Decoder(list[tuple[int, Raw]]).decode
_decode_outcome = msgpack.Decoder(_RawReply | _Failed | _Refused | _Unreachable).decode


def pack(frames: list[tuple[int, bytes]]) -> bytes:
    return _encode([(number, Raw(frame)) for number, frame in frames])


def unpack(message: bytes) -> list[tuple[int, Raw]]:
    return _decode_frames(message)


def encode_envelope(envelope: Envelope) -> bytes:
    frame = _encode(envelope)
    if len(frame) > FRAME_BYTES_MAX:
        raise Failure(Reason.LIMIT_REACHED, f"a call between roles takes at most {FRAME_BYTES_MAX >> 20} MiB")
    return frame


def decode_envelope(frame: Raw) -> Envelope:
    try:
        envelope: Envelope = _envelope_decoder().decode(frame)
    except DecodeError as error:
        raise Refused(f"the receiver cannot read the call, and may run another release: {error}") from None
    return envelope


def encode_reply(reply: object) -> bytes:
    frame = _encode(_Reply(reply))
    if len(frame) > FRAME_BYTES_MAX:
        raise Unreachable(f"a reply between roles takes at most {FRAME_BYTES_MAX >> 20} MiB")
    return frame


def encode_error(error: Exception) -> bytes:
    if isinstance(error, Refused):
        return _encode(_Refused(str(error)))
    if isinstance(error, Unreachable):
        return _encode(_Unreachable(str(error)))
    failure = as_failure(error)
    return _encode(_Failed(failure.reason, str(failure)))


def decode_reply(frame: Raw, kind: type[Call[Any]]) -> Any:
    """Returns the reply to a call of this kind, or raises what its receiver raised."""
    try:
        match _decode_outcome(frame):
            case _RawReply(value):
                return _reply_decoder(kind).decode(value)
            case _Failed(reason, message):
                raise Failure(reason, message)
            case _Refused(message):
                raise Refused(message)
            case _Unreachable(message):
                raise Unreachable(message)
    except DecodeError as error:
        raise Unreachable(f"the reply cannot be read, and may be from another release: {error}") from None


def call_kinds(base: type[Call[Any]] = Call) -> Iterator[type[Call[Any]]]:
    for kind in base.__subclasses__():
        yield kind
        yield from call_kinds(kind)


@cache
def _envelope_decoder() -> "msgpack.Decoder[Any]":
    any_call = reduce(operator.or_, call_kinds())
    return msgpack.Decoder(defstruct("Envelope", [("call", any_call)], bases=(Envelope,)))


@cache
def _reply_decoder(kind: type[Call[Any]]) -> "msgpack.Decoder[Any]":
    bases = (base for ancestor in kind.__mro__ for base in vars(ancestor).get("__orig_bases__", ()))
    return msgpack.Decoder(next(get_args(base)[0] for base in bases if get_origin(base) is Call))
