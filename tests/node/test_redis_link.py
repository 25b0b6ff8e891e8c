import socket

import hiredis
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband_core.errors import Misconfigured, Unreachable
from rankband_node import redis_link
from rankband_node.redis_link import ForEach, WithAll, _pack, _server
from tests.simulation.redis import spelled_out


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.sampled_from([b"", b"ab", b"\r\n", b"%b", b"$1\r\n" * 9]), min_size=1, max_size=4), st.integers(1, 9)
)
def test_keys_are_packed_as_hiredis_would(keys, times):
    words, keys = (b"COMMAND", b"100%d\r\n"), keys * times
    for command in (ForEach(words, b"(", keys), WithAll(words, (), keys), WithAll(words, (b"0",), keys)):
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
