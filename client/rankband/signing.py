"""A game server's signature on a submission. docs/guides/anti-cheat.md gives the bytes, for other languages."""

import time
from typing import Protocol

from rankband.v1.leaderboard_pb2 import Submission


class SigningKey(Protocol):
    """Such as `Ed25519PrivateKey` of the cryptography package."""

    def sign(self, data: bytes, /) -> bytes: ...


def signed_bytes(item: Submission) -> bytes:
    """Every field but the position and the signature. Each has its length before it, so none can pass for another."""
    scores = ",".join(map(str, (item.score, *item.subscores)))
    texts = (item.board, item.player, scores, str(item.time_us), item.event_id, item.metadata)
    condition = f" if {item.if_score}" * item.HasField("if_score") + " if absent" * item.if_absent
    fields = ("rankband-score-1" + condition, *texts, item.suspect, item.device, item.address, *item.segments)
    return b"".join(b"%d:%b," % (len(data), data) for data in map(str.encode, fields))


def sign(item: Submission, key: SigningKey) -> Submission:
    """Sign a finished submission in place, and return it. One with no time is given the present."""
    if not item.event_id:
        raise ValueError("a signed submission needs an event id")
    if not item.HasField("time_us"):
        item.time_us = time.time_ns() // 1000
    item.signature = key.sign(signed_bytes(item))
    return item
