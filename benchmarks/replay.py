"""Sends requests through the load generator in load/. They are all encoded before its clock starts."""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import Message

GENERATOR = Path(__file__).parent.parent / ".cache" / "load"


class Request(NamedTuple):
    method: str
    message: bytes
    token: str = ""
    label: str = ""


class Run(NamedTuple):
    sent: int  # the first this many, all of which succeeded
    seconds: float
    p50_ms: dict[str, float]  # by label
    p99_ms: dict[str, float]

    @property
    def rate(self) -> float:
        return self.sent / self.seconds


def call(message: Message, token: str = "", label: str = "") -> Request:
    """A request of LeaderboardService."""
    method = type(message).__name__.removesuffix("Request")
    return Request(f"/rankband.v1.LeaderboardService/{method}", message.SerializeToString(), token, label)


def replay(
    port: int, requests: Iterable[Request], in_flight: int, seconds: float, rate: float = 0, authority: str = ""
) -> Run:
    with tempfile.TemporaryFile() as file:
        for method, message, token, label in requests:
            for field in (method.encode(), token.encode(), message, label.encode()):
                file.write(len(field).to_bytes(4) + field)
        file.seek(0)
        flags = [f"-port={port}", f"-in-flight={in_flight}", f"-for={seconds}s", f"-rate={rate}", f"-ca={authority}"]
        result = json.loads(subprocess.check_output([GENERATOR, *flags], stdin=file))
    if result["failed"]:
        raise RuntimeError(f"{result['failed']} of {result['sent']} calls failed, the first with: {result['error']}")
    return Run(result["sent"], result["seconds"], result["p50_ms"], result["p99_ms"])
