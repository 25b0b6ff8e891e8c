"""The first baseline: one sorted set in a Redis of its own, fed by `redis-cli --pipe`."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.crowd import BOARD, REGIONS, Crowd, player


class BareRedis:
    def __init__(self, socket: Path, process_id: int, crowd: Crowd) -> None:
        self.socket = socket
        self._process = psutil.Process(process_id)
        self._crowd = crowd
        self.empty_bytes = self.resident_bytes()

    def load(self) -> float:
        """Fills the set anew, a thousand players to a ZADD. Players a second."""
        self._pipe(["FLUSHALL SYNC\r\n"])
        pairs = [f"{score} {player(number)}" for number, score in self._crowd.arrivals()]
        lines = [f"ZADD {BOARD} {' '.join(pairs[at : at + 1000])}\r\n" for at in range(0, len(pairs), 1000)]
        return len(pairs) / self._pipe(lines)

    def update(self, count: int = 500_000) -> float:
        """Updates a second."""
        return count / self._pipe(f"ZINCRBY {BOARD} {gain} {player(n)}\r\n" for n, gain in self._crowd.updates(count))

    def tournament(self, count: int = 100_000) -> float:
        """Events a second, each for three windows, globally and in its player's region."""
        lines = (
            f"ZINCRBY {window}{region} {gain} {player(n)}\r\n"
            for n, gain in self._crowd.updates(count)
            for window in ("all", "weekly", "daily")
            for region in ("", n % REGIONS)
        )
        return count / self._pipe(lines)

    def resident_bytes(self) -> int:
        return self._process.memory_info().rss

    def _pipe(self, lines: Iterable[str]) -> float:
        commands, began = "".join(lines).encode(), time.monotonic()
        command = [_program("cli"), "-s", self.socket, "--pipe"]
        subprocess.run(command, input=commands, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - began


def _program(kind: str) -> str:
    return shutil.which(f"redis-{kind}") or f"valkey-{kind}"


@contextmanager
def bare_redis(crowd: Crowd) -> Iterator[BareRedis]:
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "redis.sock"
        command = [_program("server"), "--port", "0", "--unixsocket", socket, "--save", ""]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            try:
                while not socket.exists() and process.poll() is None:
                    time.sleep(0.01)
                bare = BareRedis(socket, process.pid, crowd)
                bare.load()
                yield bare
            finally:
                process.kill()
