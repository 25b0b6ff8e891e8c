"""Sends requests through the load generator in load/. They are all encoded before its clock starts."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import Message

GENERATOR = Path(__file__).parent.parent / ".cache" / "load"
_CONNECTING_S = 0.1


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
    port: int,
    requests: Iterable[Request],
    in_flight: int,
    seconds: float,
    rate: float = 0,
    authority: str = "",
    during: Callable[[], object] | None = None,
) -> Run:
    """With `during`, it sends only for as long as that runs."""
    with tempfile.TemporaryFile() as file:
        for method, message, token, label in requests:
            for field in (method.encode(), token.encode(), message, label.encode()):
                file.write(len(field).to_bytes(4) + field)
        size = file.tell()
        file.seek(0)
        flags = [f"-port={port}", f"-in-flight={in_flight}", f"-for={seconds}s", f"-rate={rate}", f"-ca={authority}"]
        with subprocess.Popen([GENERATOR, *flags], stdin=file, stdout=subprocess.PIPE) as generator:
            if during:
                # The two share the file's offset, which shows when it has read its requests.
                while os.lseek(file.fileno(), 0, os.SEEK_CUR) < size and generator.poll() is None:
                    time.sleep(0.01)
                try:
                    time.sleep(_CONNECTING_S)
                    during()
                finally:
                    generator.send_signal(signal.SIGINT)
            result = json.load(generator.stdout)
    if result["failed"]:
        raise RuntimeError(f"{result['failed']} of {result['sent']} calls failed, the first with: {result['error']}")
    return Run(result["sent"], result["seconds"], result["p50_ms"], result["p99_ms"])
