"""Records and keys: bytes whose plain order is rank order.

    record = score | time reached | time of the latest event | metadata      (b"" is no record)
    key    = score | tie-break | player id

A score is eight bytes a column and a time is eight bytes. Both compare as bytes, and the lesser score is the better.
On a board with leagues a score begins with eight bytes more, the player's seat, so a group is a range of keys.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import repeat
from operator import add, itemgetter, sub
from struct import Struct
from zlib import crc32

from xxhash import xxh3_64_digest

SLOTS = 256
# Above every key: a player id is UTF-8, which has no byte 0xff.
END = b"\xff" * 41
# The seat of a score that has none yet: one that is submitted, or whose player waits for a group.
NO_SEAT = bytes(8)
_BIAS = 1 << 63
# Twice as fast as int.from_bytes of a slice.
_read_word: Callable[..., tuple[int, ...]] = Struct(">Q").unpack_from
_write_word = Struct(">Q").pack


def slot_of(player: bytes) -> int:
    return crc32(player) & 255


def slots_of(players: Iterable[bytes]) -> list[int]:
    return [checksum % SLOTS for checksum in map(crc32, players)]


def player_digest(key: bytes, player: bytes) -> bytes:
    """What stands for an erased player, under their slot's secret."""
    return blake2b(player, key=key, digest_size=16).digest()


def pack_time(time_us: int) -> bytes:
    return (time_us + _BIAS).to_bytes(8)


def pack_times(times_us: Iterable[int]) -> Iterator[bytes]:
    return map(_write_word, map(add, times_us, repeat(_BIAS)))


def unpack_time(data: bytes) -> int:
    return _read_word(data)[0] - _BIAS


class Layout:
    """Reads and writes the records and keys of a ladder whose ties fall to time."""

    def __init__(self, descending: Sequence[bool], seated: bool = False) -> None:
        self.descending = tuple(descending)
        self.seat_end = start = len(NO_SEAT) if seated else 0
        self.bare: Layout = Layout(descending) if seated else self  # of what follows the seat
        # A column holds zero + sign * value, so sums can be taken without unpacking.
        self._columns = [(start + 8 * n, _BIAS - down, -1 if down else 1) for n, down in enumerate(descending)]
        _, self._zero, self._sign = self._columns[0]
        first = Struct(f">{start}xQ")
        self._read_first: Callable[[bytes], tuple[int, ...]] = first.unpack_from
        self._write_first = first.pack
        self.score_end = start + 8 * len(descending)
        self.reached_end = self.score_end + 8
        self.latest_end = self.score_end + 16
        # A key is so much of a record, and then the player's id or what this makes of it.
        self.key_end = self.reached_end
        self.key_rest: Callable[[bytes], bytes] | None = None
        self.nothing = self.pack(0)
        self._no_subscores = self.nothing[start + 8 :]
        # A record's score and two times.
        self.parts: Callable[[bytes], tuple[bytes, ...]] = Struct(f"{self.score_end}s8s8s").unpack_from

    def pack(self, score: int, subscores: Sequence[int] = ()) -> bytes:
        """Takes every subscore, or none for zeros."""
        packed = self._write_first(self._zero + self._sign * score)
        if self.score_end > 8:
            for (_, zero, sign), value in zip(self._columns[1:], subscores or (0, 0, 0), strict=False):
                packed += (zero + sign * value).to_bytes(8)
        return packed

    @staticmethod
    def pack_firsts(layouts: Iterable["Layout"], scores: Iterable[int]) -> list[bytes]:
        """Each score by its own layout, with zeros for any subscores."""
        pairs = zip(layouts, scores, strict=False)
        return [one._write_first(one._zero + one._sign * score) + one._no_subscores for one, score in pairs]

    def score(self, data: bytes) -> int:
        """The first column of a record, a key or a cut."""
        return (self._read_first(data)[0] - self._zero) * self._sign

    @staticmethod
    def firsts(layouts: Iterable["Layout"], data: Iterable[bytes]) -> list[int]:
        """`score`, of each by its own layout."""
        pairs = zip(layouts, data, strict=True)
        return [(layout._read_first(one)[0] - layout._zero) * layout._sign for layout, one in pairs]

    def scores(self, data: Iterable[bytes]) -> Iterator[int]:
        words, zeros = map(itemgetter(0), map(self._read_first, data)), repeat(self._zero)
        return map(sub, zeros, words) if self._sign < 0 else map(sub, words, zeros)

    def subscores(self, data: bytes) -> list[int]:
        return [(_read_word(data, at)[0] - zero) * sign for at, zero, sign in self._columns[1:]]

    def add(self, score: bytes, gain: bytes) -> bytes:
        """Of scores with no seat. Raises OverflowError if a column leaves the signed 64-bit range."""
        if self.score_end == 8:
            return (_read_word(score)[0] + _read_word(gain)[0] - self._zero).to_bytes(8)
        return b"".join(
            (_read_word(score, at)[0] + _read_word(gain, at)[0] - zero).to_bytes(8) for at, zero, _ in self._columns
        )

    def reached_us(self, record: bytes) -> int:
        return _read_word(record, self.score_end)[0] - _BIAS

    def metadata(self, record: bytes) -> bytes:
        return record[self.latest_end :]

    def key(self, record: bytes, player: bytes) -> bytes:
        return record[: self.reached_end] + player

    def key_each(self, records: Iterable[bytes | None], players: Iterable[bytes]) -> list[bytes]:
        """With b"" for a player who has no record."""
        end = self.reached_end
        return [record[:end] + player if record else b"" for record, player in zip(records, players, strict=True)]

    def keys(self, records: Iterable[bytes | None], players: Iterable[bytes]) -> list[bytes]:
        """Of those players who have a record."""
        return list(filter(None, self.key_each(records, players)))

    def player(self, key: bytes) -> bytes:
        return key[self.reached_end :]

    def cut_after(self, key: bytes) -> bytes:
        """The nearest place after a key where a band may end. It holds no player id, and splits no group."""
        if self.seat_end and not key.startswith(NO_SEAT):
            return key[: self.seat_end] + END
        return key[: self.reached_end] + b"\xff"

    def cut_before_score(self, score: int) -> bytes:
        """Keys below this have a better first column."""
        return self.pack(score)[: self.seat_end + 8]


class RandomLayout(Layout):
    """Ties fall to a keyed hash of the player id."""

    def __init__(self, descending: Sequence[bool], seed: int, seated: bool = False) -> None:
        super().__init__(descending, seated)
        self.key_end = self.score_end
        self.key_rest: Callable[[bytes], bytes] = lambda player: xxh3_64_digest(player, seed) + player

    def key(self, record: bytes, player: bytes) -> bytes:
        return record[: self.key_end] + self.key_rest(player)

    def key_each(self, records: Iterable[bytes | None], players: Iterable[bytes]) -> list[bytes]:
        return [self.key(record, player) if record else b"" for record, player in zip(records, players, strict=True)]
