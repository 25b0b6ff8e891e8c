"""The feed as it lies in the store: numbered batches of events, and a mark for each fact that has been announced.

Any process may add to it. A batch takes the next number by compare-and-swap, and only once the marks of the batch
before it are written. So whoever takes a number has seen every earlier mark, and no fact is announced twice.

No event names a player, so an erasure has nothing to cut here.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import Struct

from rankband.v1.events_pb2 import FeedEvent
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model import formats
from rankband_core.store.journals import EVENTS_SHELF

BATCH_EVENTS_MAX = 200
SHELF_BATCHES = 1_000
_MARKS_SHELF = EVENTS_SHELF + "marks"
_BOUNDS_SHELF = EVENTS_SHELF + "bounds"
_LOG_SHELF = EVENTS_SHELF + "log/"
_FIRST = "first"  # the first batch that is kept
_MARKED = "marked"  # a batch whose marks are written, as are those of all before it
_READ_BATCHES = 5
_CURSOR = re.compile(r"([1-9][0-9]{0,14})\.([0-9]{1,3})\.([0-9a-f]{8})")
_WHAT = "a part of the feed of events"


class Fact(NamedTuple):
    """It is announced unless the mark of its key has its value."""

    key: str
    value: str
    event: FeedEvent


class _Batch(Struct, array_like=True):
    token: str  # tells it from a batch of the same number in a feed that was restored
    time_us: int
    marks: dict[str, str]
    events: list[bytes]


class Feed:
    """Each method may raise `Unreachable`, and can be repeated."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store

    async def add(self, facts: Sequence[Fact]) -> None:
        """Returns once each is in the feed. Their keys must differ."""
        for at in range(0, len(facts), BATCH_EVENTS_MAX):
            some = facts[at : at + BATCH_EVENTS_MAX]
            while True:
                last = await self._mark_all()
                found = await self._store.fetch(_MARKS_SHELF, [fact.key for fact in some])
                marks = {key: formats.decode(data, str, _WHAT) for key, data in found.items()}
                if not (new := [fact for fact in some if marks.get(fact.key) != fact.value]):
                    break
                token, now_us = self._context.new_id(8), self._context.clock.now_us()
                events = [fact.event.SerializeToString() for fact in new]
                batch = _Batch(token, now_us, {fact.key: fact.value for fact in new}, events)
                await self._store.swap_item(*_place(last + 1), None, formats.encode(batch))

    async def read(self, after: str) -> list[FeedEvent]:
        """The next few. Raises NOT_POSSIBLE if events after the cursor may be missing."""
        first, _ = await self._bounds()
        number, seen, token = first, 0, ""
        if after:
            if not (found := _CURSOR.fullmatch(after)):
                raise invalid("after", "is not a cursor that this feed gave")
            number, seen, token = int(found[1]), int(found[2]), found[3]
        batches = await self._batches(number, _READ_BATCHES)
        if token and not (batches and batches[0].token == token):
            cause = "is older than the events that are kept" if number < first else "is from before a restore"
            raise Failure(Reason.NOT_POSSIBLE, f"after: the cursor {cause}; read from the start, and skip known ids")
        events = []
        for offset, batch in enumerate(batches):
            for count, data in enumerate(batch.events, 1):
                events.append(event := FeedEvent.FromString(data))
                event.cursor = f"{number + offset}.{count}.{batch.token}"
        return events[min(seen, len(batches[0].events)) :] if batches else []

    async def marks(self, prefix: str) -> dict[str, str]:
        items = self._store.read_shelf(_MARKS_SHELF, prefix)
        return {key: formats.decode(data, str, _WHAT) async for key, data in items}

    async def unmark(self, keys: Collection[str]) -> None:
        """For facts that can never be found again."""
        await self._store.shelve(_MARKS_SHELF, dict.fromkeys(keys))

    async def drop_before(self, time_us: int) -> None:
        """Drops each shelf that is followed by a batch as old, so a reader who keeps up never loses its place."""
        first, _ = await self._bounds()
        while True:
            if first >= SHELF_BATCHES and await self._batches(first - 1, 1):
                await self._store.drop_shelf(_place(first - 1)[0])
            first = (first // SHELF_BATCHES + 1) * SHELF_BATCHES
            if not any(batch.time_us < time_us for batch in await self._batches(first, 1)):
                return
            await self._store.shelve(_BOUNDS_SHELF, {_FIRST: formats.encode(first)})

    async def _mark_all(self) -> int:
        """Writes the marks that a batch's author has yet to. Returns the last batch's number."""
        first, marked = await self._bounds()
        last = max(marked, first - 1)
        while batches := await self._batches(last + 1, 1):
            marks = {key: formats.encode(value) for key, value in batches[0].marks.items()}
            await self._store.shelve(_MARKS_SHELF, marks)
            await self._store.shelve(_BOUNDS_SHELF, {_MARKED: formats.encode(last := last + 1)})
        return last

    async def _bounds(self) -> tuple[int, int]:
        found = await self._store.fetch(_BOUNDS_SHELF, [_FIRST, _MARKED])
        numbers = {name: formats.decode(data, int, _WHAT) for name, data in found.items()}
        return numbers.get(_FIRST, 1), numbers.get(_MARKED, 0)

    async def _batches(self, start: int, count: int) -> list[_Batch]:
        """Up to the first that is missing."""
        places, found = [_place(number) for number in range(start, start + count)], dict[str, bytes]()
        for shelf in dict(places):
            found |= await self._store.fetch(shelf, [name for own, name in places if own == shelf])
        batches = []
        for _, name in places:
            if name not in found:
                break
            batches.append(formats.decode(found[name], _Batch, _WHAT))
        return batches


def _place(number: int) -> tuple[str, str]:
    return f"{_LOG_SHELF}{number // SHELF_BATCHES:012}", f"{number:015}"
