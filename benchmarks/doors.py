"""The ways in to a feature. Each does it once, on one board, and gives the seconds that it took."""

import asyncio
import http.client
import inspect
import json
import select
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

import grpc

from rankband import AsyncClient, Client
from rankband.transport import BlockingTransport, Method
from tests.harness.up import Up, run_cli

PortSettings = Callable[[Any], float]


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _whole(result: object) -> None:
    if inspect.isgenerator(result):
        deque(result, 0)


class _Wire(BlockingTransport):
    """Counts only the time between encoded requests and encoded replies, which any language's client would wait."""

    def __init__(self, channel: grpc.Channel) -> None:
        super().__init__("", None)
        self._channel = channel
        self.waited_s = 0.0

    async def unary(self, address: str, method: Method, request: Any, timeout_s: float | None) -> Any:
        send, data = self._channel.unary_unary(method.path), request.SerializeToString()
        return method.reply.FromString(self._waiting(lambda: send(data, timeout_s)))

    async def stream(self, address: str, method: Method, request: Any, _: float | None) -> AsyncGenerator[Any, None]:
        call = self._waiting(lambda: self._channel.unary_stream(method.path)(request.SerializeToString()))
        try:
            while (reply := self._waiting(lambda: next(call, None))) is not None:
                yield method.reply.FromString(reply)
        finally:
            call.cancel()

    def _waiting(self, wait: Callable[[], Any]) -> Any:
        began = time.perf_counter()
        result = wait()
        self.waited_s += time.perf_counter() - began
        return result


@contextmanager
def open_doors(up: Up) -> Iterator[dict[str, PortSettings]]:
    """gRPC and the clients take a function of a client, HTTP a path or a request to post, and the CLI its words."""
    with ExitStack() as held:
        blocking, wired = (held.enter_context(Client(up.address)) for _ in range(2))
        channel = held.enter_context(grpc.insecure_channel(up.address, [("grpc.enable_http_proxy", 0)]))
        wire = wired._calls._transport = _Wire(channel)
        runner, awaited = held.enter_context(asyncio.Runner()), AsyncClient(up.address)
        held.callback(lambda: runner.run(awaited.close()))
        hosts = urlsplit(up.url).netloc, up.address
        reads, calls = (held.enter_context(closing(http.client.HTTPConnection(host))) for host in hosts)

        def by_wire(use: Callable[[Client], object]) -> float:
            wire.waited_s = 0
            _whole(use(wired))
            return wire.waited_s

        async def by_asyncio(use: Callable[[AsyncClient], Any]) -> float:
            began = time.perf_counter()
            if inspect.isasyncgen(result := use(awaited)):
                async for _ in result:
                    pass
            else:
                await result
            return time.perf_counter() - began

        def get(asked: str | tuple[str, dict[str, Any]]) -> None:
            is_read = isinstance(asked, str)
            web, path = (reads, asked) if is_read else (calls, f"/rankband.v1.{asked[0]}")
            # The server closes a connection that is idle for long, which then reads as ready.
            if web.sock and select.select([web.sock], [], [], 0)[0]:
                web.close()
            if is_read:
                web.request("GET", path)
            else:
                web.request("POST", path, json.dumps(asked[1]), {"content-type": "application/json"})
            reply = web.getresponse()
            if (body := reply.read()) and reply.status != 200:
                raise RuntimeError(f"{path[:100]} was refused: {body!r}")

        def command(words: list[str]) -> None:
            if (done := run_cli(*words, RANKBAND_ADDRESS=up.address)).returncode:
                raise RuntimeError(done.stderr)

        yield {
            "gRPC": by_wire,
            "Client": lambda use: timed(lambda: _whole(use(blocking))),
            "AsyncClient": lambda use: runner.get_loop().run_until_complete(by_asyncio(use)),
            "HTTP": lambda path: timed(lambda: get(path)),
            "CLI": lambda words: timed(lambda: command(words)),
        }
