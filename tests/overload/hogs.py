"""Callers who keep to the API's rules and ask too much. Each function is one round, and asserts how it was met."""

import contextlib
import socket
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from urllib.parse import urlsplit

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from rankband import Client, RankbandError, ladder, submission
from rankband.errors import from_rpc
from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.server.sockets import open_files_max
from tests.harness.http2 import LEADERBOARD, Closed, Http2Caller, framed
from tests.harness.memory import resident_mb
from tests.harness.up import Up
from tests.harness.web import fetch

OTHER = "other"
GROWTH_MAX_MB = 400
_USUAL_FILES_MAX = 1024
_LONG_S = 120
_WINDOWS = ["all", "daily", "weekly", "monthly", "season"]
_METADATA = "m" * limits.METADATA_BYTES_MAX
_KEYS = [Ed25519PrivateKey.generate() for _ in range(limits.VERIFY_KEYS_MAX)]


@contextlib.contextmanager
def service(folder, *flags):
    """`rankband up`, started with a shell's usual limit on open files, and a client."""
    up = Up(folder, *flags)
    up.command_prefix = ["/bin/sh", "-c", f'ulimit -S -n {_USUAL_FILES_MAX} && exec "$@"', "sh"]
    with up, Client(up.address, token="") as client:
        client.create_board(OTHER)
        client.submit(OTHER, "ann", 1)
        client.create_board("wide")
        client.submit_many(submission("wide", f"p{n}", n, metadata="m" * 200) for n in range(limits.PAGE_SIZE_MAX))
        client.create_board(
            "signed", operator="add", verify_keys=[key.public_key().public_bytes_raw() for key in _KEYS]
        )
        yield up, client


@contextlib.contextmanager
def watched(up, client):
    """Reads another board meanwhile. Gives a list of how long each read took, and one of the service's memory."""
    reads_s, memory_mb, done = [], [resident_mb(up)], threading.Event()

    def watch():
        while not done.wait(0.02):
            began_s = time.monotonic()
            client.call(api.GetRankRequest(ladder=ladder(OTHER), player="ann"), api.GetRankResponse, timeout_s=60)
            reads_s.append(time.monotonic() - began_s)
            memory_mb.append(resident_mb(up))

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield reads_s, memory_mb
        finally:
            done.set()
    watcher.result()


def trouble(up):
    """What it has logged, if any of that is bad. A line in JSON is h2corn's own."""
    return up.output() if any(word in up.output() for word in ("WARNING", "ERROR", "Traceback", '{"')) else ""


@cache
def _gibibyte_in_gzip():
    deflater, zeros, checksum = zlib.compressobj(9, wbits=31), bytes(1 << 20), 0
    first, block = (deflater.compress(zeros) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    for _ in range(1024):
        checksum = zlib.crc32(zeros, checksum)
    return (
        first + 1023 * block + deflater.flush()[:-8] + checksum.to_bytes(4, "little") + (1 << 30).to_bytes(4, "little")
    )


def inflate(up, client):
    """gzip bodies that inflate to 1 GiB"""
    with Http2Caller(up.port) as caller:
        body = framed(_gibibyte_in_gzip(), compressed=True)
        streams = [caller.send(f"{LEADERBOARD}/SubmitScores", body, grpc_encoding="gzip") for _ in range(32)]
        assert {caller.wait(stream)["grpc-status"] for stream in streams} == {"8"}


def never_read(up, client):
    """callers who ask for large pages and never read"""
    page = api.ListEntriesRequest(ladder=ladder("wide"), page_size=limits.PAGE_SIZE_MAX, with_details=True)
    with contextlib.ExitStack() as held:
        callers = [held.enter_context(Http2Caller(up.port)) for _ in range(12)]
        # Together they ask for far more than the service will hold, so it must come to close some.
        while len(callers) > 6:
            for caller in list(callers):
                try:
                    for _ in range(10):
                        caller.send(f"{LEADERBOARD}/ListEntries", framed(page.SerializeToString()))
                    caller.listen(0.02)
                except Closed:
                    callers.remove(caller)
        assert len(client.top("wide", limits.PAGE_SIZE_MAX, details=True).entries) == limits.PAGE_SIZE_MAX


def stay_silent(up, client):
    """4,000 silent connections to each port"""
    assert open_files_max() > 11_000, "the hard limit on open files is too low for this test"
    with contextlib.ExitStack() as held:
        for port in [up.port, urlsplit(up.url).port] * 4_000:
            held.enter_context(socket.create_connection(("127.0.0.1", port), timeout=60))
        last = held.enter_context(socket.create_connection(("127.0.0.1", up.port), timeout=60))
        with Client(up.address, token="") as newcomer:
            assert newcomer.top(OTHER).entries
        assert fetch(up.url, f"/v1/boards/{OTHER}/top").status == 200
        last.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            assert last.recv(1), "the newcomers got in only once the silent ones had been closed"


def sign(up, client):
    """a burst of signed single scores"""

    def total():
        return sum(entry.score for entry in client.entries("signed"))

    # With the board's last key, so that each is checked against them all.
    items = [submission("signed", f"p{n}", 1, signing_key=_KEYS[-1]) for n in range(8_000)]
    bodies, before = [api.SubmitScoreRequest(submission=item).SerializeToString() for item in items], total()
    with grpc.insecure_channel(up.address, [("grpc.enable_http_proxy", 0)]) as channel:
        send = channel.unary_unary(f"{LEADERBOARD}/SubmitScore")
        calls = [send.future(body) for body in bodies]
        fates = Counter(from_rpc(call, up.address).reason if call.exception() else "OK" for call in calls)
    assert fates["OK"] == total() - before > 0 and fates.keys() <= {"OK", "OVERLOADED"}, fates


def change_clans(up, client):
    """10,000 players moved between 1,000 exclusive clans in one batch"""
    client.create_board("clans", operator="add", exclusive=["clan"], no_global=True, exist_ok=True)
    for shift in (0, 1):
        items = [submission("clans", f"p{n}", 1, segments=[f"clan:{(n + shift) % 1_000}"]) for n in range(10_000)]
        results = client.submit_many(items, with_rank=True, timeout_s=_LONG_S)
        assert len({result.score for result in results}) == 1
    assert {entry.player for entry in client.entries("clans", segment="clan:1")} == {
        f"p{n}" for n in range(0, 10_000, 1_000)
    }


def _widest(client, players, **event):
    """Scores that each feed 85 ladders."""
    client.create_board("widest", operator="add", windows=_WINDOWS, exist_ok=True)
    segments = [f"tag:{n}" for n in range(limits.SUBMISSION_SEGMENTS_MAX)]
    return [submission("widest", player, 1, segments=segments, **event) for player in players]


def _points(client):
    return sum(entry.score for entry in client.entries("widest", segment="tag:7"))


def write_widely(up, client):
    """10,000 scores with 16 segments, five windows and 1 KiB of metadata"""
    # Few players, since the records of 10,000 would rightly take a gigabyte.
    items, before = _widest(client, [f"p{n % 100}" for n in range(10_000)], metadata=_METADATA), _points(client)
    with pytest.raises(RankbandError, match="ladder entries") as refusal:
        client.call(api.SubmitScoresRequest(submissions=items), api.SubmitScoresResponse, timeout_s=_LONG_S)
    assert (refusal.value.reason, _points(client)) == ("LIMIT_REACHED", before)
    client.submit_many(items[:600], timeout_s=_LONG_S)
    assert _points(client) == before + 600


def meet_large_records(up, client):
    """a batch of small scores, with ranks, whose records before and after come to 400 MB"""
    players = [f"p{n % 100}" for n in range(2_300)]
    client.submit_many(_widest(client, players[:100], metadata=_METADATA), timeout_s=_LONG_S)
    # Adding nothing leaves each record as it is, so the homes' replies hold it twice.
    items = _widest(client, players)
    for item in items:
        item.score = 0
    results = client.submit_many(items, with_rank=True, timeout_s=_LONG_S)
    assert {sum(standing.rank > 0 for standing in result.standings) for result in results} == {85}


HOGS = {
    "gzip": inflate,
    "unread": never_read,
    "silent": stay_silent,
    "signed": sign,
    "clans": change_clans,
    "wide": write_widely,
    "records": meet_large_records,
}
