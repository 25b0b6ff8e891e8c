"""A home's order of a ladder, against a sorted list: packed, loose and in dictionaries, and while slots change."""

import asyncio
import gc
import random
import weakref
from bisect import bisect_left

import pytest

from rankband_core.model.keys import END, SLOTS, Layout, RandomLayout, pack_time, slot_of
from rankband_core.model.names import HEADS
from rankband_node import aside
from rankband_node.aside import Priority
from rankband_node.bands.set_index import SetIndex
from rankband_node.state import slot, sorted_rows
from rankband_node.state.slot import Memory, Slot
from rankband_node.state.sorted_rows import SortedRows
from rankband_node.tails import sorted_copy
from rankband_node.tails.sorted_copy import SortedCopy

LADDER, NUMBERS = "0" * 12 + "//", range(3)
ODD = [start + b"\0" * n for start in (b"a", "é".encode()) for n in range(126)]
PLAYERS = [one for one in [b"p%d" % n for n in range(20_000)] + ODD if slot_of(one) in NUMBERS]
LAYOUTS = [Layout([True]), Layout([False, True]), RandomLayout([True], 7)]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(slot, "_PACKED_MIN", 3)
    monkeypatch.setattr(sorted_rows, "_STEP_PLAYERS", 16)
    monkeypatch.setattr(sorted_copy, "_TIES_AT_ONCE", 16)
    monkeypatch.setattr(aside, "_BYTES_MIN", 2_000)


class Home:
    """Its first slot is never packed."""

    def __init__(self, seed):
        self.chance, self.layout, self.memory, self.records = random.Random(seed), LAYOUTS[seed % 3], Memory(100), {}
        self.slots = [Slot(n, 1, self.memory) if n in NUMBERS else None for n in range(SLOTS)]
        self.serving = self.slots[: len(NUMBERS)]
        for player in PLAYERS:
            self.slots[slot_of(player)].put(HEADS, player, b"h" * 13)
            if self.chance.random() < 0.8:
                self.put(player, self.record(with_metadata=seed % 2 and self.chance.random() < 0.2))
        for one in self.serving[1:]:
            one.repack()

    def record(self, with_metadata=False):
        score, time_us = self.chance.choice([-(2**63), -1, 0, 127, 128, 256, 2**63 - 1]), self.chance.choice([0, 256])
        return self.layout.pack(score) + 2 * pack_time(time_us) + b"note" * with_metadata

    def put(self, player, record):
        self.records[player] = record
        self.slots[slot_of(player)].put(LADDER, player, record)

    def keys(self):
        return sorted(self.layout.keys(self.records.values(), self.records))


@pytest.mark.parametrize("seed", range(6))
async def test_a_copy_answers_as_a_sorted_list_does(seed):
    home = Home(seed)
    copy, keys = await SortedCopy(LADDER, home.layout, home.slots).fill(Priority()), home.keys()
    asked = [b"", END, *(key[:length] + more for key in keys[::9] for length in (8, 16, 200) for more in (b"", b"\0"))]
    assert copy.places(asked) == [bisect_left(keys, key) for key in asked]
    scans = [(key, count) for key in asked for count in (-7, 1, 300)]
    for (key, count), (found, edge) in zip(scans, copy.scans(scans), strict=True):
        start, stop = sorted([at := bisect_left(keys, key), max(at + count, 0)])
        assert (found, bisect_left(keys, edge)) == (keys[start:stop], min(stop, len(keys)) if count > 0 else start)


@pytest.mark.parametrize("seed", range(6))
async def test_a_copy_passes_over_removed_players_and_slots_whose_rows_are_reused(seed):
    home = Home(seed)
    copy = await SortedCopy(LADDER, home.layout, home.slots).fill(Priority())
    before, left, home.slots[1] = home.keys(), weakref.ref(home.serving.pop(1)), None
    home.memory.release(left())
    assert left() is None
    home.slots[3] = Slot(3, 1, home.memory)
    for n in range(200):
        home.slots[3].put(HEADS, b"other%d" % n * (1 + 20 * (n % 50 == 0)), b"h" * 13)
    for player in list(home.records):
        if slot_of(player) != 1 and home.chance.random() < 0.3:
            home.slots[slot_of(player)].forget(player)
        elif slot_of(player) != 1:
            continue
        del home.records[player]
    for count, start, end in (1, b"", END), (1000, b"", END), (-1, END, b""), (-3, END, b""):
        found, edge = [], start
        while edge != end:
            [(keys, edge)] = copy.scans([(edge, count)])
            assert len(keys) <= abs(count)
            found = found + keys if count > 0 else keys + found
        assert found == home.keys()
    assert copy.places(found) == list(map(before.index, found))
    assert copy.strays([home.slots[0], home.slots[2]]) == (sum(map(bool, copy._rows.cells["slot"] == 1)), [])


@pytest.mark.parametrize("seed", range(6))
async def test_every_unchanged_key_of_a_range_is_taken_once_while_records_move_and_players_come(seed):
    home = Home(seed)
    keys, rows = home.keys(), SortedRows(LADDER, home.layout, home.slots)
    start, end = (b"", END) if seed < 3 else (keys[30][:8], home.layout.cut_after(keys[-30]))
    filling = asyncio.create_task(rows.fill(home.serving, Priority(), start, end))
    newcomers = (one for n in range(10**6) if slot_of(one := b"new%d" % n) in NUMBERS)
    while not filling.done():
        for player in home.chance.sample(list(home.records), 40):
            home.put(player, home.records[player][: home.layout.latest_end] + home.chance.choice([b"", b"note"]))
        for player in [next(newcomers) for _ in range(20)]:
            home.slots[slot_of(player)].put(HEADS, player, b"h" * 13)
            home.put(player, home.record())
        home.chance.choice(home.serving).repack()
        await asyncio.sleep(0.001)
    await filling
    taken = home.layout.keys(*rows.records(rows.cells))
    assert len(set(taken)) == len(taken) and set(taken) >= {key for key in keys if start <= key < end}


def test_the_garbage_collector_does_not_visit_an_index_of_sets():
    [page] = SetIndex(b"name").pages
    assert not (gc.is_tracked(page.firsts) or gc.is_tracked(page.names))


async def test_a_copy_of_nobody_has_no_keys():
    copy = await SortedCopy(LADDER, LAYOUTS[0], [Slot(0, 1, Memory(100))]).fill(Priority())
    assert (copy.places([b"", END]), copy.scans([(b"a", 5), (b"a", -5)])) == ([0, 0], [([], END), ([], b"")])
