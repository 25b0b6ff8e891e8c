"""Scores by HTTP and JSON beside gRPC, for each second of the service's CPU time, so that the sender does not count."""

import asyncio
import json
import random
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToJson

from benchmarks.figures import Figure, Options, interleaved
from benchmarks.usage import cpu_s, process_ids
from rankband import Client, submission
from rankband.v1 import leaderboard_pb2 as api
from tests.harness.up import Up

_BOARD = "bench"
_SERVICE = "/rankband.v1.LeaderboardService/"
_PLAYERS = 100_000
# Sends requests until the time given, and returns how many.
Sender = Callable[[float], Awaitable[int]]


def run(options: Options) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Up(Path(folder)) as up:
        with Client(up.address) as client:
            client.create_board(_BOARD, operator="add")
            for start in range(0, _PLAYERS, 10_000):
                client.submit_many(submission(_BOARD, f"player-{n}", 1) for n in range(start, start + 10_000))
        for row, size, in_flight, floor in (("One score", 1, 64, 0.7), ("A batch of 1,000", 1_000, 4, 0.5)):
            if options.wants(row):
                measures = {
                    name: partial(_rate, up, sender, size, in_flight, options.seconds)
                    for name, sender in _senders(up, size).items()
                }
                rates = interleaved(options.rounds, measures)
                yield Figure(f"{row}, by HTTP", rates["HTTP"], "/CPU s", "gRPC", rates["gRPC"], at_least=floor)
                yield Figure(f"{row}, by Connect", rates["Connect"], "/CPU s", "gRPC", rates["gRPC"])


def _senders(up: Up, size: int) -> dict[str, Sender]:
    chance, plain, typed = random.Random(1), [], []
    for _ in range(max(100, 20_000 // size)):
        scores = [(f"player-{n}", chance.randint(1, 999)) for n in chance.sample(range(_PLAYERS), size)]
        items = [api.Submission(board=_BOARD, player=player, score=score) for player, score in scores]
        listed = [{"player": player, "score": str(score)} for player, score in scores]
        plain.append(json.dumps({"scores": listed} if size > 1 else listed[0]).encode())
        typed.append(
            api.SubmitScoresRequest(submissions=items) if size > 1 else api.SubmitScoreRequest(submission=items[0])
        )
    path = _SERVICE + ("SubmitScores" if size > 1 else "SubmitScore")
    return {
        "gRPC": partial(_by_grpc, up, path, [one.SerializeToString() for one in typed]),
        "HTTP": partial(_by_http, up, f"/v1/boards/{_BOARD}/scores", plain),
        "Connect": partial(_by_http, up, path, [MessageToJson(one, indent=None).encode() for one in typed]),
    }


def _rate(up: Up, sender: Sender, size: int, in_flight: int, seconds: float) -> float:
    async def send() -> int:
        return sum(await asyncio.gather(*(sender(time.monotonic() + seconds) for _ in range(in_flight))))

    before_s = cpu_s(*process_ids(up))
    return size * asyncio.run(send()) / (cpu_s(*process_ids(up)) - before_s)


async def _by_grpc(up: Up, path: str, bodies: list[bytes], until_s: float) -> int:
    async with grpc.aio.insecure_channel(up.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call, sent = channel.unary_unary(path), 0
        while time.monotonic() < until_s:
            await call(random.choice(bodies))
            sent += 1
    return sent


async def _by_http(up: Up, path: str, bodies: list[bytes], until_s: float) -> int:
    reader, writer = await asyncio.open_connection("127.0.0.1", up.port)
    head, sent = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n".encode(), 0
    while time.monotonic() < until_s:
        body = random.choice(bodies)
        writer.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        headers = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(headers.partition(b"content-length: ")[2].partition(b"\r")[0]))
        if b'"error"' in reply or not headers.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{path} was refused: {reply[:200]!r}")
        sent += 1
    writer.close()
    return sent
