import asyncio
from contextlib import closing, suppress

import pytest
from starlette.responses import Response

from rankband_core import web
from rankband_core.auth.settings import OPEN_DOOR

REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
LIMIT_S = 0.5


@pytest.fixture
async def connection(monkeypatch):
    monkeypatch.setattr(web, "_REQUEST_S_MAX", LIMIT_S)
    listener = web.WebListener("127.0.0.1", 0, OPEN_DOOR, "port")
    async with listener.running(Response(), 10, 1):
        reader, writer = await asyncio.open_connection(*listener.address.split(":"))
        with closing(writer):
            yield reader, writer


async def ask(reader, writer):
    writer.write(REQUEST)
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")


async def test_a_connection_that_sends_nothing_is_closed(connection):
    assert await asyncio.wait_for(connection[0].read(), 30) == b""


async def test_a_connection_may_idle_between_requests_but_not_drag_one_out(connection):
    reader, writer = connection
    await ask(reader, writer)
    await asyncio.sleep(2 * LIMIT_S)
    await ask(reader, writer)
    writer.write(b"GET / HTTP/1.1\r\nX-Slow: ")
    async with asyncio.timeout(30):
        with suppress(ConnectionError):
            while not reader.at_eof():
                writer.write(b"x")
                await writer.drain()
                await asyncio.sleep(LIMIT_S / 10)
