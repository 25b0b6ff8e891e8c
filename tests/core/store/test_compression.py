import random
import uuid

import pytest

from rankband_core.errors import Damaged
from rankband_core.model import formats
from rankband_core.model.formats import Entry, Erasure
from rankband_core.model.keys import Layout, pack_time
from rankband_core.model.names import pointer
from rankband_core.model.writes import Action, Change, Changes, Write
from rankband_core.store import journals
from rankband_core.store.compression import compressed, remains_in

LAYOUT, BOARD, NOW_US = Layout([True]), "0a1b2c3d4e5f", 1_800_000_000 * 10**6


def entry_of(count, windows=("",), regions=0, metadata=lambda chance: b"", newcomers=0.0, seed=1):
    """A batch of gains, with random UUIDs for players and events, on records that were set at any time in a day."""
    chance, changes = random.Random(seed), []
    for _ in range(count):
        player, event_id = str(uuid.UUID(bytes=chance.randbytes(16), version=4)).encode(), chance.randbytes(16).hex()
        segments = ["", f"region:{chance.randrange(regions)}"] if regions else [""]
        ladders = tuple(f"{BOARD}/{window}/{segment}" for segment in segments for window in windows)
        gain, time = LAYOUT.pack(chance.randrange(2_000)), pack_time(NOW_US)
        write = Write(Action.ADD, player, BOARD, ladders, gain, time, True, event_id.encode(), metadata(chance))
        rest, new = 2 * pack_time(NOW_US - chance.randrange(86_400 * 10**6)) + metadata(chance), chance.random()
        scores = [LAYOUT.pack(int(chance.lognormvariate(9, 1.2))) for _ in windows] * len(segments)
        effects = [
            (ladder, b"" if new < newcomers else score + rest, LAYOUT.add(score, gain) + 2 * time + write.metadata)
            for ladder, score in zip(ladders, scores, strict=True)
        ]
        changes.append(
            Change(write, effects, pointer("12ab" * 4, chance.randrange(10**6)), chance.randbytes(12) + b"\0")
        )
    return Entry(NOW_US, 5, Changes.of(changes), erasures=[Erasure(1, b"key", b"digest", b"")])


def stored(entry):
    return compressed(formats.encode(entry), len(entry.changes))


def hexadecimal(chance):
    return chance.randbytes(50).hex().encode()


def any_text(chance):
    return chance.randbytes(chance.choice([0, 1, 300]))


@pytest.mark.parametrize("count", [0, 1, 3, 15, 16, 17, 50, 300])
@pytest.mark.parametrize("kind", [{}, {"windows": ("", "day"), "regions": 3, "metadata": any_text, "newcomers": 0.3}])
def test_an_entry_is_read_as_it_was_written(count, kind):
    for seed in range(5):
        data = stored(entry := entry_of(count, seed=seed, **kind))
        assert journals.read_entry(data) == entry and journals.time_of(data) == NOW_US


def test_the_journal_is_affordable():
    """A node of three gets a third of a batch of 1,000."""
    tournament = {"windows": ("", "week", "day"), "regions": 10}
    assert len(stored(entry_of(333))) <= 333 * 60
    assert len(stored(entry_of(333, **tournament, newcomers=0.1))) <= 333 * 100
    assert len(stored(entry_of(333, **tournament, metadata=hexadecimal))) <= 333 * (100 + 100)


def test_a_player_is_found_in_a_compressed_entry_and_cut_out_of_it():
    data = stored(entry := entry_of(333))
    player = entry.changes.writes.players[7]
    assert player not in data and journals.mentions(data, player)
    cut = journals.without(data, player)
    assert list(journals.read_entry(cut).changes) == [one for one in entry.changes if one.write.player != player]
    assert not journals.mentions(cut, player) and len(cut) < len(data) and journals.without(cut, player) is cut


@pytest.mark.parametrize("kept", [8_000, 16_000, None])
def test_an_id_is_found_in_a_stray_copy_of_the_start_of_an_entry(kept):
    """SQLite leaves such copies in the unused parts of its pages."""
    data, other = stored(entry := entry_of(333)), stored(entry_of(40, seed=2))
    scraps = other[:100] + bytes(50) + other + data[:kept] + random.Random(1).randbytes(3_000)
    assert entry.changes.writes.players[7] in remains_in(scraps)
    assert entry_of(1, seed=3).changes.writes.players[0] not in remains_in(scraps)


def test_damage_to_a_compressed_entry_is_named():
    data = stored(entry_of(333))
    with pytest.raises(Damaged, match="entry 3 of"):
        journals.read_entry(data[:-9] + bytes(9), journals.entry_name("a", 3))
