"""What the store holds: a version byte, a checksum, then one of these as MessagePack.

Most fields are stored by position. Add new ones last, with a default; any other change needs a new version and a
migration.

A slot's state is *tables*, each mapping a player to bytes. A ladder is the table of its records; other facts about a
player are tables too (see `names`), so one kind of change covers them all in replay and snapshots.
"""

from typing import TypeVar

from msgspec import Struct, field, msgpack
from xxhash import xxh3_64_digest

from rankband_core.errors import Damaged, Misconfigured, Reason
from rankband_core.model.writes import Changes, Write

VERSION = 2
# The values of this version and later are read as they are, but for what `migration` converts.
OLDEST_VERSION = 1
# Every version must begin alike, as the checksum is what tells another version from damage.
_HEAD_BYTES = 9

# A mark: see `writes.Change`. A digest of zeros is not known.
ID_HASH_BYTES, MARK_BYTES = 9, 13

# Shelves. Each bootstrap of a cluster on a store adds an era; the claim names the cluster that uses the store now,
# and is the one thing that a backup leaves out.
ERAS_SHELF = "eras"
CLAIM_SHELF = "claim"
BOARDS_SHELF = "boards"
# + period. Each item is a ladder's entry as it once was; only its cuts and pins matter.
LADDERS_SHELF = "ladders/"
# + board id. Each state that a period has reached since it closed, so a late writer can undo nothing.
PERIODS_SHELF = "periods/"
# By slot: the header of a snapshot that an erasure relied on to cut the journals. No earlier one has a whole tail.
FLOORS_SHELF = "floors"
# The topics that hold periods open until they are read.
INGESTS_SHELF = "ingests"


class Held(Struct, array_like=True, gc=False):
    """A score in quarantine. A player's value in that table is a list of these."""

    id: str
    rule: str
    reason: str
    held_us: int
    write: Write


class Hiding(Struct, array_like=True):
    """When a player was hidden, by whom and why."""

    time_us: int
    caller: str
    reason: str


class Pass(Struct, array_like=True, gc=False):
    """A source's position that was decided and changed no record. It names no player."""

    slot: int
    source: str
    position: int
    refused: Reason | None = None  # or else it was a duplicate
    origin: tuple[str, int] | None = None  # a refusal that it settles


class Erasure(Struct, array_like=True, gc=False):
    """The beginning or the end of an erasure. It names the player only by a hash."""

    slot: int
    key: bytes  # the slot's secret
    digest: bytes
    time: bytes  # events up to it are refused; b"" at the end


class Entry(Struct, array_like=True, gc=False):
    """One batch in a journal."""

    time_us: int
    confirmed: int  # the keys of every entry up to this position are confirmed
    changes: Changes = field(default_factory=Changes)
    passes: list[Pass] = []
    erasures: list[Erasure] = []


class Generation(Struct, array_like=True):
    """The marks of the event ids that a slot accepted in one span of time."""

    first_us: int
    last_us: int
    marks: bytes  # end to end, in no order


class Refusals(Struct, array_like=True):
    """The positions of one source that a slot refused, and that have not counted since."""

    reasons: list[Reason] = []
    packed: bytearray = bytearray()  # in order: eight bytes of position, and one that picks the reason
    forgotten: int = 0  # those up to here made room for later ones


class Erased(Struct, array_like=True):
    """What a slot keeps of the players that it has erased."""

    key: bytes = b""
    times: dict[bytes, bytes] = {}  # by a player's digest


class Snapshot(Struct, array_like=True):
    """A slot's whole state at one instant."""

    tables: dict[str, dict[bytes, bytes]] = {}
    generations: list[Generation] = []
    sources: dict[str, int] = {}  # the highest position decided
    unconfirmed: dict[str, list[bytes]] = {}  # keys, by ladder
    refusals: dict[str, Refusals] = {}  # by source
    erased: Erased = field(default_factory=Erased)
    players: bytes = b""  # their ids, each followed by the byte 0xff
    # By table, more of its values: a cell for each of `players`, all of one width. A cell of zeros is no value.
    columns: dict[str, bytes] = {}
    seed: int = 0  # secret: keys the marks of writes that have no board


class Origin(Struct, frozen=True):
    """What a board was cloned from."""

    board: str  # its id
    # The board that first drew the lots of random ties, and its seed, so that a clone ranks alike.
    lots_board: str
    lots_seed: int
    copying: bool = False  # its scores; the clone closes no period meanwhile
    copied: bool = False
    left_out: tuple[str, ...] = ()  # closed periods


class BoardVersion(Struct, frozen=True):
    """A board as of one edit. The shelf keeps every version, so a late writer can undo nothing."""

    id: str
    number: int
    seed: int  # secret: keys the hashes of random ties and event ids
    definition: bytes  # a rankband.v1.Board
    deleted: bool = False
    origin: Origin | None = None


T = TypeVar("T")
_encoder = msgpack.Encoder()


def encode(value: object) -> bytes:
    body = _encoder.encode(value)
    return bytes([VERSION]) + xxh3_64_digest(body, VERSION) + body


def decode(data: bytes, kind: type[T], what: str = "a value in the store") -> T:
    body = memoryview(data)[_HEAD_BYTES:]
    if not body or xxh3_64_digest(body, data[0]) != data[1:_HEAD_BYTES]:
        raise Damaged(what, "it fails its checksum")
    check_version(data[0], "store")
    return msgpack.decode(body, type=kind)


def check_version(version: int, where: str) -> None:
    if not OLDEST_VERSION <= version <= VERSION:
        raise Misconfigured(
            f"the {where} has format version {version} and this Rankband reads {OLDEST_VERSION} to {VERSION}: "
            "run the release that wrote it"
        )
