"""Packed slots must hold what plain dictionaries would, through growth, erasure, snapshots and moves."""

import asyncio
import random
from collections import defaultdict
from types import SimpleNamespace

import psutil
import pytest

from rankband_core.errors import Refused
from rankband_core.model import formats
from rankband_core.model.formats import Entry, Snapshot
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.names import HEADS
from rankband_core.model.writes import Action, Change, Changes, Write
from rankband_node.aside import Priority
from rankband_node.state import blocks, buckets, groups, listing, player_index, slot
from rankband_node.state.buckets import Pool, Table
from rankband_node.state.entries import apply
from rankband_node.state.event_ids import id_hash
from rankband_node.state.groups import group_in, group_of, players_in
from rankband_node.state.listing import Listing
from rankband_node.state.packed import Packed
from rankband_node.state.slot import Memory, Slot
from rankband_node.state.snapshot_blocks import blocks_of
from tests.node.slots import reloaded, stored

LADDERS = ["0" * 12 + "//", "0" * 12 + "//eu"]
NUMBERS = range(3)
ODD = [b"\0" * n for n in range(1, 129)] + [b"a" + b"\0" * n for n in range(128)] + [b"x" * n for n in range(1, 129)]
PLAYERS = [one for one in [b"p%04d" % n for n in range(6_000)] + ODD if slot_of(one) in NUMBERS]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(buckets, "_BUCKET_CELLS", 4)
    monkeypatch.setattr(player_index, "_CHUNK_ROWS", 3)
    monkeypatch.setattr(player_index, "_STEP_BYTES", 260)
    monkeypatch.setattr(listing, "_STEP_ROWS", 7)
    monkeypatch.setattr(slot, "_PACKED_MIN", 3)


def mark_of(player, event_id, seed):
    return id_hash(player, event_id, seed) + b"abcd"


def new_slots():
    memory = Memory(100)
    return memory, [Slot(n, 1, memory) if n in NUMBERS else None for n in range(SLOTS)]


@pytest.mark.parametrize("seed", range(25))
def test_slots_hold_what_dictionaries_would(seed, monkeypatch):
    if seed % 5 == 0:  # Ids of one length share a tag in pairs.
        monkeypatch.setattr(player_index, "hash", lambda one: hash((len(one), one[:-1], one[-1] // 2)), raising=False)
    if seed % 5 == 1:  # An empty cell has this tag too.
        monkeypatch.setattr(player_index, "hash", lambda one: 0 if one == PLAYERS[0] else hash(one), raising=False)
    if seed % 5 == 2:
        monkeypatch.setattr(blocks, "sys", SimpleNamespace(platform="darwin"))
    chance, (memory, slots), model, packed = random.Random(seed), new_slots(), defaultdict(dict), False
    known = PLAYERS[: 40 if seed % 2 else None]

    def values(width, count):
        odd = chance.choice([[], [], [b"", bytes(width), b"\1" + bytes(width - 1), b"longer" * 9]])
        return [chance.choice([chance.randbytes(width), *odd]) for _ in range(count)]

    for _ in range(120):
        one, name = slots[chance.choice(NUMBERS)], chance.choice([*LADDERS, HEADS])
        match chance.choices(["put", "repack", "reload", "drop", "forget"], [20, 8, 3, 1, 2])[0]:
            case "put":
                players = chance.choices(known, k=chance.choice([1, 3, 9, 40]))
                new = values(13 if name == HEADS else 24, len(players))
                group_of(players, slots).put(name, new)
                model[name].update(zip(players, new, strict=True))
            case "repack":
                one.repack()
            case "reload":
                slots[one.number] = reloaded(one, memory)
                memory.release(one)
            case "drop" if name != HEADS:
                one.drop_tables(name.__eq__)
                model[name] = {player: value for player, value in model[name].items() if slot_of(player) != one.number}
            case "forget":
                slots[slot_of(player := chance.choice(known))].forget(player)
                for table in model.values():
                    table.pop(player, None)
        assert group_of(PLAYERS, slots).values(name) == [model[name].get(player, b"") for player in PLAYERS]
        for one in filter(None, slots):
            right = {player: value for player, value in model[name].items() if value and slot_of(player) == one.number}
            table = one.table(name)
            assert (table.copy(), len(table), {player: table[player] for player in right}) == (right, len(right), right)
            assert {player for some in players_in(one, name, 7) for player in some} >= right.keys()
            packed |= name != HEADS and isinstance(table, Packed)
    assert packed


def test_a_slot_joins_a_home_that_packs_its_ladder_at_another_width():
    (_, slots), (memory, others) = new_slots(), new_slots()
    for own, width in ((slots, 24), (others, 30)):
        group_of(PLAYERS, own).put(LADDERS[0], [player.ljust(width, b"!")[:width] for player in PLAYERS])
        own[0].repack()
    assert reloaded(slots[0], memory).tables[LADDERS[0]].copy() == slots[0].tables[LADDERS[0]].copy() != {}


def test_a_forgotten_player_is_in_no_snapshot_and_no_array():
    memory, slots = new_slots()
    group_of(PLAYERS, slots).put(HEADS, [b"h" * 13] * len(PLAYERS))
    (one := slots[slot_of(PLAYERS[0])]).forget(PLAYERS[0])
    assert PLAYERS[0] not in stored(one) + memory.player_index.ids.data[:]


@pytest.mark.parametrize("removes", [False, True])
async def test_a_snapshot_is_of_its_last_instant_though_its_ids_were_listed_before(removes):
    memory, slots = new_slots()
    one, own = slots[0], [player for player in PLAYERS if not slot_of(player)]
    early, late = own[::2], own[1::2]
    group_of(early, slots).put(HEADS, [b"h" * 13] * len(early))
    one.forget(early.pop(3))
    preparing = asyncio.create_task((listed := Listing(one.members)).prepare(Priority(), one.packed_bytes))
    while late and not preparing.done():
        await asyncio.sleep(0)
        one.put(HEADS, late.pop(), b"n" * 13)
        one.put(HEADS, early[-1], b"%013d" % len(late))
    await preparing
    if removes:
        one.forget(early[0])
    assert formats.encode(one.snapshot({}, listed)) == stored(one)
    assert (early[0] in stored(one), reloaded(one, memory).heads.copy()) == (not removes, one.heads.copy())


def test_a_load_stops_if_its_rows_are_freed_meanwhile():
    memory, slots = new_slots()
    players = [one for n in range(20_000) if slot_of(one := b"%030d" % n) in NUMBERS]
    group_of(players, slots).put(HEADS, [b"h" * 13] * len(players))
    next(steps := (late := Slot(0, 2, memory)).load(formats.decode(stored(slots[0]), Snapshot)))
    memory.release(late)
    other = reloaded(slots[1], memory)
    with pytest.raises(Refused, match="moved on"):
        list(steps)
    assert other.heads.copy() == slots[1].heads.copy()


def test_a_released_slot_is_refused_and_its_room_is_used_again():
    memory, slots = new_slots()
    group = group_of(PLAYERS, slots)
    group.put(HEADS, [b"h" * 13] * len(PLAYERS))
    group.remember([mark_of(player, b"e", 1) for player in PLAYERS], 0)
    held, sizes, index = slots[0].heads.copy(), [], memory.player_index
    player = min(held)
    for _ in range(9):
        left, slots[0] = slots[0], reloaded(slots[0], memory)
        assert left.heads.copy() == held and left.heads[player]
        memory.release(left)
        sizes.append((index.chunks.count, index.index.blocks.count, memory.marks.blocks.count))
    assert slots[0].heads.copy() == held and sizes[4] == sizes[-1]
    for read in left.heads.copy, lambda: left.heads.get(player), lambda: group_in(left, [player]):
        with pytest.raises(Refused, match="moved on"):
            read()
    assert list(players_in(left, HEADS, 5)) == []


def test_the_system_gets_back_the_memory_of_slots_that_leave(monkeypatch):
    monkeypatch.undo()
    memory, slots = new_slots()
    players = [one for n in range(60_000) if slot_of(one := b"%036d" % n) in NUMBERS]
    # The slots fill side by side. Their ids are not of those slots, as finding so many would take too long.
    for turn in range(150):
        group = groups.Group(
            [b"%03d" % turn + one[3:] for one in players],
            bytes(map(slot_of, players)),
            [slots[slot_of(p)] for p in players],
        )
        group.put(HEADS, [b"h" * 13] * len(players))
    held, process = slots[0].heads.copy(), psutil.Process()
    before = process.memory_info().rss
    for one in slots[1:3]:
        memory.release(one)
    freed = (before - process.memory_info().rss) / (slots[1].members.size + slots[2].members.size)
    assert freed > 0.7 * (40 + 13 + 8) and slots[0].heads.copy() == held


def test_a_group_knows_each_mark_in_any_generation_of_its_own_slot_only():
    _, slots = new_slots()
    old, new = [player for player in PLAYERS if slot_of(player)], PLAYERS
    for players, event_id, time_us in ((old, b"a", 0), (old, b"b", 60 * 10**6), (new, b"c", 120 * 10**6)):
        group_of(players, slots).remember([mark_of(player, event_id, 1) for player in players], time_us)
    group, unknown = group_of(PLAYERS, slots), [mark_of(player, b"d", 1) for player in PLAYERS]
    assert not group.remembered(unknown)
    for n, player in enumerate(PLAYERS):
        for event_id, known in ((b"a", player in old), (b"c", True)):
            mark = mark_of(player, event_id, 1)
            assert group.remembered([*unknown[:n], mark, *unknown[n + 1 :]]) == ({mark[:9]: b"abcd"} if known else {})
    assert not group.remembered(
        [unknown[n] if player in old else mark_of(old[0], b"a", 1) for n, player in enumerate(new)]
    )


def test_copies_of_one_entry_do_not_split_a_table_without_end():
    table = Table(pool := Pool(9), b"same mark" * 50)
    for _ in range(50):
        table.add(b"same mark")
    assert b"same mark" in b"".join(table.entries()) and len(pool.directory) <= 16


def test_a_few_long_ids_cost_other_players_nothing_and_many_get_cells():
    memory, slots = new_slots()
    short, few = [one for one in PLAYERS if len(one) == 5], [one for one in PLAYERS if len(one) > 100][:2]
    many = [one for n in range(20_000) if slot_of(one := b"%030d" % n) in NUMBERS]
    for players, width in ((short, 13), (short + few, 13), (short + few + many, 37)):
        group_of(players, slots).put(HEADS, [b"h" * 13] * len(players))
        assert (memory.player_index.ids.width, set(group_of(players, slots).values(HEADS))) == (width, {b"h" * 13})
        for number in [*NUMBERS] * 20:
            left, slots[number] = slots[number], reloaded(slots[number], memory)
            memory.release(left)
        assert memory.player_index.ids.width == width


def test_a_packed_ladder_does_not_grow_with_other_boards_players():
    memory, slots = new_slots()
    players = [one for n in range(60_000) if slot_of(one := b"q%d" % n) in NUMBERS]
    for ladder, some in ((LADDERS[0], players[:30]), (LADDERS[1], players[30:])):
        for player in some:
            write = Write(Action.SET, player, "", (ladder,), b"", b"", True)
            apply(Entry(0, 0, Changes.of([Change(write, [(ladder, b"", b"r" * 24)], b"", b"")])), b"h" * 13, slots)
        assert set(memory.player_index.columns) == {HEADS, ladder}


@pytest.mark.parametrize("size", [0, 65_535, 65_536, 200_001])
@pytest.mark.parametrize("block_bytes", [300, 65_536, 1 << 20])
async def test_a_snapshot_in_blocks_is_the_encoded_snapshot(size, block_bytes):
    some = random.Random(size).randbytes
    generations = [formats.Generation(1, 2, some(size)), formats.Generation(3, 4, some(13))]
    columns = {"a": some(2 * size), "b": some(size)}
    snapshot = Snapshot({"a": {b"ann": some(size)}}, generations, players=some(size), columns=columns, seed=7)
    data = formats.encode(snapshot)
    blocks = await blocks_of(snapshot, block_bytes)
    assert blocks == [data[at : at + block_bytes] for at in range(0, len(data), block_bytes)]
