import asyncio
import socket

import hiredis
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband_core.errors import Misconfigured, Unreachable
from rankband_node import redis_link
from rankband_node.redis_link import ForEach, _pack, _server
from tests.simulation.redis import spelled_out


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.sampled_from([b"", b"ab", b"\r\n", b"%b", b"$1\r\n" * 9]), min_size=1, max_size=4), st.integers(1, 9)
)
def test_keys_are_packed_as_hiredis_would(keys, times):
    keys = keys * times
    names = [b"%%d\r\n%02d" % n for n in range(len(keys))]
    for rest in (), (keys,), (keys, (b"0",), b"(", (b"%b", b"")):
        command = ForEach(b"COMMAND", names, *rest)
        assert _pack(command) == b"".join(map(hiredis.pack_command, spelled_out([command])))
    counts = [len(some) for at in range(0, len(keys), 4) for some in (keys[at : at + 3], keys[at + 3 : at + 4]) if some]
    command = ForEach(b"COMMAND", names[: len(counts)], keys, (b"0",), counts=counts)
    assert _pack(command) == b"".join(map(hiredis.pack_command, spelled_out([command])))


URLS = {
    "redis://": ("", "localhost", 6379, "", "", 0),
    "rediss://game:p%40ss@[::1]:7000/2": ("", "::1", 7000, "game", "p@ss", 2),
    "redis://host/?db=3&username=game&port=7000": ("", "host", 7000, "game", "", 3),
    "unix://:secret@/run/a%20b.sock?db=1": ("/run/a b.sock", "localhost", 6379, "", "secret", 1),
}


@pytest.mark.parametrize("url", URLS)
def test_a_url_names_its_server(url):
    assert _server(url) == URLS[url]


@pytest.mark.parametrize(
    "url", ["host:6379", "http://host", "unix://", "redis://:secret/x@host", "redis://host/secret"]
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(Misconfigured, match="--redis") as caught:
        _server(url)
    assert "secret" not in str(caught.value) and not caught.value.__context__


async def test_a_silent_server_is_said_to_have_timed_out(monkeypatch):
    monkeypatch.setattr(redis_link, "_CONNECT_TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unreachable, match=r"\d: timed out$"):
        await redis_link.connect(f"redis://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize(("version", "refused"), [("6.2.14", True), ("7.0.0", False), ("10.1.3", False)])
async def test_a_redis_that_is_too_old_is_refused(version, refused):
    async def greet(reader, writer):
        await reader.readuntil(b"server\r\n")
        facts = f"# Server\r\nredis_version:{version}\r\n".encode()
        writer.write(b"+PONG\r\n$%d\r\n%b\r\n" % (len(facts), facts))
        await reader.read()
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        connecting = redis_link.connect(f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        if refused:
            with pytest.raises(Misconfigured, match=rf"version {version}: use Redis 7\.0 or later"):
                await connecting
        else:
            (await connecting).close()
