"""`SortedSets` over a real Redis and over the simulated one, which must not be told apart."""

import asyncio
import random
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from redis import Redis

from rankband_cli.local.programs import find_redis
from rankband_core.model.keys import END
from rankband_core.peers.messages import BandQuery, BandResult, Part
from rankband_core.shardmap.entries import Band, Ladder
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_node.bands import set_index, set_writes
from rankband_node.bands.sorted_sets import SortedSets
from rankband_node.redis_link import connect
from tests.harness.server_process import ServerProcess
from tests.simulation.real_time import client_process, real_time_world
from tests.simulation.redis import SimulatedRedis

KEYS = [bytes([first]) + rest for first in (0, 40, 45, 91, 254) for rest in (b"", b"\0", b"a", b"\xfe")]
CUTS = [b"", *KEYS, END]


@pytest.fixture(scope="module")
def server():
    # Not under pytest's folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "redis.sock")
        process = ServerProcess([find_redis(), "--port", "0", "--unixsocket", path, "--save", ""], Path(folder, "log"))
        process.launch()
        try:
            process.wait_until(path.exists)
            with Redis(unix_socket_path=str(path)) as client:
                yield path, client
        finally:
            process.kill()


@pytest.fixture(params=["real", "simulated"])
async def redis(request):
    """A Redis with no keys. `fill` takes its free memory away, and `empty` gives it back."""
    if request.param == "simulated":
        fake = SimulatedRedis(real_time_world())
        return SimpleNamespace(
            connect=lambda: fake.connect(client_process()),
            flush=fake.flushall,
            fill=lambda: setattr(fake, "full_until", float("inf")),
            empty=lambda: setattr(fake, "full_until", 0),
            hang_up=fake.hang_up,
            contents=lambda: {name: keys for name in fake.scan(0, 0, b"*")[1] if (keys := fake.zrange(name, 0, -1))},
            unlink=fake.unlink,
        )
    path, client = request.getfixturevalue("server")
    client.config_set("maxmemory", 0)
    client.flushall()
    return SimpleNamespace(
        connect=lambda: connect(f"unix://{path}"),
        flush=client.flushall,
        fill=lambda: client.config_set("maxmemory", 1),
        empty=lambda: client.config_set("maxmemory", 0),
        contents=lambda: {name: client.zrange(name, 0, -1) for name in client.scan_iter()},
        unlink=client.unlink,
        hang_up=lambda: client.client_kill_filter(_type="normal", skipme=True),
    )


@pytest.fixture
async def link(redis):
    with closing(await redis.connect()) as link:
        yield link


@pytest.fixture
async def sets(link, monkeypatch):
    for name, size in {"_PACKED_KEYS_MAX": 5, "_SET_KEYS_MAX": 3, "_SET_KEYS_NEW": 3, "_SET_KEYS_MIN": 2}.items():
        monkeypatch.setattr(set_writes, name, size)
    monkeypatch.setattr(set_writes, "_UNLINKED_AT_ONCE", 2)
    monkeypatch.setattr(set_index, "_PAGE_SETS_MAX", 2)
    sets = SortedSets(link, "node", "life")
    await sets.change([Part("a", b"", KEYS, [])])
    assert await keys_of(sets, "a") == KEYS
    return sets


async def keys_of(sets, ladder):
    [band_result] = await sets.query_bands([BandQuery(ladder, b"", END, scans=[(b"", 100)])])
    return band_result.scans[0]


async def stored(redis, link):
    """The keys of each set in Redis, once what is discarded has gone."""
    for _ in KEYS:
        await link.send([(b"ZCARD", b"none")], list)
    return sorted(redis.contents().values())


async def test_it_answers_as_a_sorted_list_does(redis, link, sets):
    chance, held = random.Random(1), set(KEYS)
    for _ in range(300):
        changed = chance.sample(KEYS, 14)
        present, absent = sorted(changed[: chance.randrange(10)]), sorted(changed[9 : chance.randrange(9, 15)])
        start, key, end = sorted(chance.sample(CUTS, 3))
        # None of these is waited for: commands run in the order of sending, even for a caller that has gone.
        sets.change([Part("a", b"", present, absent)]).cancel()
        held = (held - set(absent)) | set(present)
        if chance.random() < 0.2:
            edges = sorted(chance.sample(CUTS, chance.choice([0, 2, 4])))
            ranges = list(zip(edges[::2], edges[1::2], strict=True))
            sets.keep_only("a", ranges)
            held = {kept for kept in held if any(low <= kept < high for low, high in ranges)}
        inside = sorted(kept for kept in held if start <= kept < end)
        before = [kept for kept in inside if kept < key]
        assert await sets.query_bands([BandQuery("a", start, end, [key], [(key, 3), (key, -3)], [0, 2, 50])]) == [
            BandResult(
                len(inside),
                [len(before)],
                [inside[len(before) :][:3], before[::-1][:3]],
                [inside[offset] if offset < len(inside) else b"" for offset in (0, 2, 50)],
            )
        ]
        assert sets.sizes.get("a", 0) == len(held)
    assert [key for keys in await stored(redis, link) for key in keys] == sorted(held)


async def test_a_read_sees_the_work_before_it_and_no_later_trim(sets):
    def count():
        return sets.query_bands([BandQuery("a", b"", END)])

    sets.change([Part("a", b"", [], KEYS[:1])])
    sets.change([Part("a", b"", [b"new"], []), Part("b", b"", KEYS, [])])
    sets.change([Part("a", b"", [], [b"new"])])
    counts = [count()]
    sets.keep_only("a", [(b"", KEYS[10])])
    counts.append(count())
    sets.keep_only("a", [])
    sets.change([Part("a", b"", KEYS[-2:], [])])
    assert [one.count for [one] in await asyncio.gather(*counts, count())] == [19, 9, 2]


async def test_sets_split_as_they_grow_and_merge_as_they_shrink(redis, link, sets):
    assert list(map(len, await stored(redis, link))) == [2, 3, 3, 3, 3, 3, 3]
    await sets.change([Part("a", b"", [], [key for key in KEYS if key not in KEYS[::7]])])
    assert await keys_of(sets, "a") == KEYS[::7]
    assert await stored(redis, link) == [KEYS[::7]]
    sets.keep_only("a", [])
    assert await stored(redis, link) == []


async def test_a_redis_that_fills_before_a_split_or_a_merge_loses_nothing(redis, link, sets, monkeypatch):
    send, more = link.send, [KEYS[-1] + bytes([n]) for n in range(5)]

    def fill_first(commands, read):
        if any(isinstance(command, tuple) and command[0].endswith(b"STORE") for command in commands):
            redis.fill()
        return send(commands, read)

    monkeypatch.setattr(link, "send", fill_first)
    assert await sets.change([Part("a", b"", more, KEYS[1:4])]) == []
    assert await keys_of(sets, "a") == KEYS[:1] + KEYS[4:] + more
    assert list(map(len, await stored(redis, link))) == [1, 1, 3, 3, 3, 3, 8]
    monkeypatch.setattr(link, "send", send)
    redis.empty()
    await sets.change([Part("a", b"", [], more[-1:])])
    assert await keys_of(sets, "a") == KEYS[:1] + KEYS[4:] + more[:-1]
    assert max(map(len, await stored(redis, link))) == 3


async def test_a_redis_that_fills_while_a_set_is_cut_for_many_keys_loses_nothing(redis, link, sets, monkeypatch):
    send, before = link.send, await stored(redis, link)
    part = Part("a", b"", [b"(%c" % byte for byte in b"012345bcd"], [])

    def fill_after_one_copy(commands, read):
        if not (isinstance(commands[0], tuple) and commands[0][0] == b"ZRANGESTORE"):
            return send(commands, read)

        def rest(first):
            redis.fill()
            send(commands[1:], lambda replies: read(first + replies))

        return send(commands[:1], rest)

    monkeypatch.setattr(link, "send", fill_after_one_copy)
    assert await sets.change([part]) == [part]
    assert (await keys_of(sets, "a"), await stored(redis, link)) == (KEYS, before)


@pytest.mark.parametrize(("loading", "counts"), [(False, [5_000, *[1_000] * 25]), (True, [3_750] * 8)])
async def test_redis_packs_the_sets_of_real_keys_with_its_default_limits(server, loading, counts):
    path, client = server
    client.config_set("maxmemory", 0)
    client.flushall()
    chance, made = random.Random(1), []
    with closing(await connect(f"unix://{path}")) as link:
        bands = Band(b"", "life", "node", loading=loading), Band(b"\xff" * 8, "life", "node", loading=True)
        sets = SortedSets(link, "node", "life", {"a": Ladder(bands)})
        for count in counts:
            await sets.change([Part("a", b"", sorted(chance.randbytes(16 + 36) for _ in range(count)), [])])
            await keys_of(sets, "a")
            made.append(client.dbsize())
    names = client.keys()
    assert {client.object("encoding", name) for name in names} == {b"listpack"}
    assert sum(map(client.memory_usage, names)) / 30_000 < 70
    assert (made[0] > 0.8 * len(names)) == loading  # A refill's first pass makes nearly all of them.


@pytest.mark.parametrize(
    "use",
    [
        lambda sets: sets.query_bands([BandQuery("a", b"", END, [KEYS[9]])]),
        lambda sets: sets.query_bands([BandQuery("a", b"", END, scans=[(b"", 12)])]),
        lambda sets: sets.query_bands([BandQuery("a", b"", END, offsets=[9])]),
        lambda sets: sets.change([Part("a", b"", [b"new"], [KEYS[9]])]),
    ],
)
async def test_the_loss_of_one_set_ends_the_life_when_its_keys_are_needed(redis, link, sets, use):
    redis.unlink(*[name for name, keys in redis.contents().items() if KEYS[9] in keys])
    use(sets)
    with pytest.raises(IncarnationEnded, match="should have"):
        await link.keep()


async def test_a_full_redis_refuses_new_keys_and_does_the_rest(redis, sets):
    redis.fill()
    growing = Part("a", b"", [b"new"], KEYS[:1])
    assert await sets.change([growing, Part("a", b"", [], KEYS[1:2])]) == [growing]
    sets.keep_only("a", [(b"", KEYS[-1])])
    assert await keys_of(sets, "a") == KEYS[2:-1]
    assert (await sets.query_bands([BandQuery("a", b"", END, offsets=[1])]))[0].offsets == [KEYS[3]]


@pytest.mark.parametrize(
    "use",
    [
        lambda sets: sets.query_bands([BandQuery("a", b"", END)]),
        lambda sets: sets.change([Part("a", b"", [b"new"], [])]),
        lambda sets: sets.keep_only("a", [(b"", b"b")]),
    ],
)
async def test_any_use_after_a_flush_ends_the_life_with_no_answer(redis, link, sets, use):
    redis.flush()
    answer = use(sets)
    with pytest.raises(IncarnationEnded, match="should have"):
        await link.keep()
    assert answer is None or not answer.done()


async def test_a_count_alone_needs_no_redis_while_the_range_is_known_to_hold_the_whole_set(link, sets, monkeypatch):
    async def count():
        return (await sets.query_bands([BandQuery("a", b"", b"\xfe\xff", checked=False)]))[0].count

    assert await count() == len(KEYS)
    await sets.change([Part("a", b"", [b"new", b"newer"], KEYS[:1])])
    with monkeypatch.context() as patch:
        patch.setattr(link, "send", None)
        assert await count() == len(KEYS) + 1
    await sets.change([Part("a", b"", [b"inside", b"\xff"], [])])
    assert await count() == await count() == len(KEYS) + 2
    for ranges, left in ([(b"", b"\1")], 3), ([], 0):
        sets.keep_only("a", ranges)
        assert await count() == await count() == left


async def test_a_broken_connection_ends_the_life(redis, link):
    redis.hang_up()
    with pytest.raises(IncarnationEnded, match="broke"):
        await link.keep()


async def test_a_new_life_removes_the_keys_of_its_own_node_alone(redis, link, sets):
    neighbour = SortedSets(link, "node-2", "life")
    await neighbour.change([Part("a", b"", KEYS, [])])
    await (
        neighbour.remove_earlier_incarnations()
    )  # An incarnation sweeps again as it runs, and must spare its own keys.
    await SortedSets(link, "node", "next").remove_earlier_incarnations()
    assert {name.split(b":")[1] for name in redis.contents()} == {b"node-2"}
    assert await keys_of(neighbour, "a") == KEYS
    used, allowed = await neighbour.memory()
    assert used > allowed == 0
