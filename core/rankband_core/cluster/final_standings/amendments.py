"""The revisions of a closed period, stored as changes to its one whole copy, and the ranks that they lead to.

An item holds one revision's changes to one ladder, and names the item before it. Rows of the copy go by their
position and added rows by their serial number, so an erasure can blank a player and leave every other rank as it was.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

from msgspec import Struct

from rankband_core.cluster.final_standings.finals import FINALS_SHELF
from rankband_core.errors import Damaged
from rankband_core.model import formats
from rankband_core.shardmap.entries import StandingsVersion

SHELF_END = "/amendments"
ITEM = "a revision of these final standings"


class Added(Struct, array_like=True, gc=False):
    """A row that the copy lacks. Once its player is erased it has no id and no record, and is a gap."""

    position: int  # the copy's rows before it
    tie_position: int  # those with a better score
    order: bytes  # its key, up to the id
    player: bytes
    record: bytes

    @property
    def key(self) -> bytes:
        return self.order + self.player


class Amendment(Struct, array_like=True):
    number: int  # of its revision, counted from 1 after the copy's own
    previous: str
    segment: str
    removed: list[int] = []  # positions in the copy
    withdrawn: list[int] = []  # serial numbers of the ladder's added rows
    added: list[Added] = []
    disqualified: list[bytes] = []  # from the whole period, for good


def shelf_of(period: str, edition: StandingsVersion) -> str:
    return f"{FINALS_SHELF}{period}/{edition.id}{SHELF_END}"


def without(item: bytes, player: bytes) -> bytes:
    """An item with an erased player blanked."""
    if player not in item:
        return item
    amendment = formats.decode(item, Amendment, ITEM)
    for row in amendment.added:
        if row.player == player:
            row.player = row.record = b""
    amendment.disqualified = [one for one in amendment.disqualified if one != player]
    return formats.encode(amendment)


class Changes:
    """How one ladder of a revision differs from the copy."""

    def __init__(self, amendments: Iterable[Amendment] = ()) -> None:
        removed: set[int] = set()
        withdrawn: set[int] = set()
        added: list[Added] = []
        self.any = False
        for amendment in amendments:
            removed.update(amendment.removed)
            withdrawn.update(amendment.withdrawn)
            added += amendment.added
            self.any = True
        live = sorted((row.key, serial) for serial, row in enumerate(added) if serial not in withdrawn)
        self.removed = removed
        self.keys = [key for key, _ in live]
        self.serials = [serial for _, serial in live]
        self.added = [added[serial] for serial in self.serials]
        self.index_of = {row.player: index for index, row in enumerate(self.added) if row.player}
        # Rows that were added before and after an erasure may lie on either side of its gap, out of their order.
        self.positions = list(accumulate((row.position for row in reversed(self.added)), min))[::-1]
        self._removed = sorted(removed)

    def before(self, place: bytes, in_copy: int) -> int:
        """The rows before a key or a score, given how many the copy has before it."""
        index = bisect_left(self.keys, place)
        if index < len(self.keys):
            following = self.added[index]
            is_its_score = len(place) < len(following.order) and following.order.startswith(place)
            in_copy = min(in_copy, following.tie_position if is_its_score else self.positions[index])
        return in_copy - bisect_left(self._removed, in_copy) + index

    def shifted(self, position: int) -> int:
        """Where a position of the copy is now, ahead of any rows that were added there."""
        return position - bisect_left(self._removed, position) + bisect_left(self.positions, position)


class Amendments:
    """All of an edition's, from the items on its shelf. Those of drafts that lost are on no chain."""

    def __init__(self, items: Mapping[str, bytes], edition: StandingsVersion) -> None:
        chain, name, self.size_bytes = [], edition.last, 0
        self.names: dict[int, str] = {}  # by number: that of its last item, which is random and never changes
        while name:
            if name not in items:
                raise Damaged(ITEM, "it is missing")
            chain.append(formats.decode(items[name], Amendment, ITEM))
            self.names.setdefault(chain[-1].number, name)
            name, self.size_bytes = chain[-1].previous, self.size_bytes + len(items[name]) + len(name)
        self.by_segment: defaultdict[str, list[Amendment]] = defaultdict(list)
        self.disqualified: dict[bytes, int] = {}  # with the number of the amendment
        for amendment in reversed(chain):
            self.disqualified |= dict.fromkeys(amendment.disqualified, amendment.number)
            if amendment.removed or amendment.withdrawn or amendment.added:
                self.by_segment[amendment.segment].append(amendment)
        self._number = edition.amendments
        self._latest: dict[str, Changes] = {}

    def changes(self, segment: str, number: int) -> Changes:
        """As of an amendment; 0 is the copy itself."""
        if number < self._number or segment not in self.by_segment:
            return Changes(one for one in self.by_segment.get(segment, ()) if one.number <= number)
        if segment not in self._latest:
            self._latest[segment] = Changes(self.by_segment[segment])
        return self._latest[segment]
