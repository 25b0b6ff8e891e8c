import asyncio
import logging
import resource
import socket
import ssl
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from starlette.responses import Response

from rankband_core import limits
from rankband_core.server import web
from rankband_core.server.auth.settings import OPEN_PORT_SETTINGS, PortSettings
from tests.harness.server_process import make_certificate
from tests.harness.up import wait_for

REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
LIMIT_S = 0.5


def listening(port_settings=OPEN_PORT_SETTINGS, **config):
    return web.WebListener("127.0.0.1", 0, port_settings, "port", replace(web.HTTP, **config))


async def ask(reader, writer):
    writer.write(REQUEST)
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")


async def ask_anew(listener, **options):
    reader, writer = await asyncio.open_connection("127.0.0.1", listener.port, **options)
    with closing(writer):
        await ask(reader, writer)


@pytest.fixture
async def connection():
    listener = listening(timeout_handshake=LIMIT_S, timeout_request_header=LIMIT_S)
    async with listener.running(Response(), 10, 1):
        reader, writer = await asyncio.open_connection("127.0.0.1", listener.port)
        with closing(writer):
            yield reader, writer


async def test_a_connection_that_sends_nothing_is_closed(connection):
    assert await asyncio.wait_for(connection[0].read(), 30) == b""


async def test_a_connection_that_stops_within_a_request_is_closed(connection):
    reader, writer = connection
    writer.write(b"GET / HTTP/1.1\r\nX-Slow: ")
    assert not (await asyncio.wait_for(reader.read(), 30)).startswith(b"HTTP/1.1 200")


async def test_a_server_prints_nothing(capfd):
    listener = listening()
    async with listener.running(Response(), 10, 1):
        await ask_anew(listener)
    assert tuple(capfd.readouterr()) == ("", "")


async def test_a_new_certificate_is_used_once_both_its_files_are_there(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(web, "_CHECK_S", 0.02)
    caplog.set_level(logging.INFO)
    old, new = make_certificate(tmp_path, "old"), make_certificate(tmp_path, "new")
    trust_old, trust_new = (ssl.create_default_context(cafile=each.cert) for each in (old, new))
    listener = listening(PortSettings("", *old))
    async with listener.running(Response(), 10, 1):
        new.cert.replace(old.cert)
        await asyncio.to_thread(wait_for, lambda: "keeps the certificate that it has" in caplog.text)
        await ask_anew(listener, ssl=trust_old)
        new.key.replace(old.key)
        await asyncio.to_thread(wait_for, lambda: "has a new certificate" in caplog.text)
        await ask_anew(listener, ssl=trust_new)


async def test_a_port_serves_again_after_its_process_ran_out_of_files(caplog):
    listener = listening()
    async with listener.running(Response(), 10, 1):
        [failing] = listener._servers
        usual = resource.getrlimit(resource.RLIMIT_NOFILE)
        with socket.socket() as caller:
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, usual[1]))
            try:
                caller.connect(("127.0.0.1", listener.port))
                await asyncio.wait([failing], timeout=60)
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, usual)
        await asyncio.wait_for(ask_anew(listener), 60)
    assert "started again" in caplog.text


async def test_a_caller_who_leaves_a_large_reply_unread_is_closed_and_no_other(monkeypatch, caplog):
    monkeypatch.setattr(limits, "UNREAD_BYTES_MAX", 1 << 20)
    caplog.set_level(logging.INFO)
    size, listener = 64 << 20, listening()
    async with listener.running(web.for_http(Response(bytes(size))), 10, 0):
        with ExitStack() as held:
            (reader, writer), other = [await asyncio.open_connection("127.0.0.1", listener.port) for _ in range(2)]
            held.callback(writer.close)
            held.callback(other[1].close)
            await ask(reader, writer)
            await asyncio.to_thread(wait_for, lambda: "do not read their replies" in caplog.text)
            assert len(await reader.read()) < size
            await ask(*other)
