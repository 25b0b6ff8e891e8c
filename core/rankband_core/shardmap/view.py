"""A process's copy of the shard map. It may lag; every change made through it is a compare-and-swap on what it saw."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from msgspec import json

from rankband_core.errors import Failure, Reason, Unreachable
from rankband_core.model.boards import Board
from rankband_core.model.formats import check_version
from rankband_core.model.keys import SLOTS, Layout
from rankband_core.model.names import board_of, is_ladder, ladder_parts, period_of
from rankband_core.shardmap import entries
from rankband_core.shardmap.entries import (
    Assignment,
    BoardEntry,
    Cluster,
    Incarnation,
    Ingest,
    Ladder,
    NodeEntry,
    PeriodEntry,
)
from rankband_core.shardmap.registry import SWAP_KEYS_MAX, Item, Registry, Update, swap_batches

Listener = Callable[[list[str]], None]
T = TypeVar("T")
_WATCH_LAG_S = 0.2
_CATCH_UP_S = 3.0
_REFRESHED_SINGLY_MAX = 4


class ShardMap:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.revision = 0
        self.cluster: Cluster | None = None
        self.leader: Incarnation | None = None
        self.slots: tuple[Assignment, ...] = ()
        self.homes: dict[str, list[int]] = {"": list(range(SLOTS))}  # `slots_by_home`, of every slot
        self.board_entries: dict[str, BoardEntry] = {}
        self.boards: dict[str, Board] = {}  # those in effect, by name
        self.boards_by_id: dict[str, Board] = {}
        self.ladders: dict[str, Ladder] = {}
        self.incarnations: dict[str, Incarnation] = {}  # by id
        self.incarnation_of: dict[str, Incarnation] = {}  # by node
        self.nodes: dict[str, NodeEntry] = {}
        self.periods: dict[str, PeriodEntry] = {}
        self.ingests: dict[str, Ingest] = {}
        # Small subsets of the above. Dicts, not sets, so that a seeded run replays in the same order.
        self.loading: dict[str, Ladder] = {}
        self.lacking: dict[str, Ladder] = {}
        self.moving: dict[str, Ladder] = {}
        self.tiered: dict[str, Ladder] = {}
        self.closing: dict[str, PeriodEntry] = {}
        # The ladders by period; and by board and segment.
        self.ladders_of: dict[str, dict[str, None]] = {}
        self.segments: dict[str, dict[str, dict[str, None]]] = {}
        self.loaded = False
        self._revisions: dict[str, int] = {}
        self._listeners: list[Listener] = []
        self._changed = asyncio.Event()
        self._ticking = asyncio.Lock()

    async def follow(self) -> None:
        """Keeps this copy current, for as long as its owner runs it."""
        async with aclosing(self.registry.watch()) as updates:  # type: ignore[type-var]
            async for update in updates:
                self._apply(update)

    @property
    def founded(self) -> bool:
        return self.cluster is not None and self.cluster.founded

    @property
    def cluster_id(self) -> str:
        return self.cluster.id if self.cluster else ""

    def require_founded(self) -> None:
        if not self.founded:
            raise Failure(Reason.NOT_READY, "the cluster is starting, or has no coordinator; try again")

    def by_home(self, items: Iterable[T], slot: Callable[[T], int]) -> dict[str, list[T]]:
        """By the incarnation that has each one's slot, which is "" until the cluster is founded."""
        homes: dict[str, list[T]] = {}
        for item in items:
            homes.setdefault(self.slots[slot(item)].incarnation if self.slots else "", []).append(item)
        return homes

    def slots_by_home(self, slots: Iterable[int]) -> dict[str, list[int]]:
        return self.by_home(slots, int)

    def changed_at(self, key: str) -> int:
        return self._revisions.get(key, 0)

    def ladder_revision(self, ladder: str) -> int:
        return self._revisions.get(entries.LADDERS + ladder, 0)

    def dropped(self, table: str) -> bool:
        """Whether a table has left memory for good: its board is deleted, or its period closed."""
        board_id = board_of(table)
        if board_id and board_id not in self.boards_by_id:
            return True
        period = self.periods.get(period_of(table)) if self.periods and is_ladder(table) else None
        return period is not None and period.state in ("closed", "expired")

    def awaited_origin(self, board: Board) -> Board | None:
        """The board whose scores this one still waits for. Meanwhile it closes no period."""
        return self.boards_by_id.get(board.origin.board) if board.origin and board.origin.copying else None

    def layout(self, table: str) -> Layout | None:
        """None for a table that has no keys: one that is no ladder, or is dropped."""
        if not is_ladder(table) or self.dropped(table):
            return None
        return self.boards_by_id[board_of(table)].layout(table)

    def unfit(self, node: str) -> str:
        """Why a node was failed over while it ran, until it is found to be well."""
        return self.nodes.get(node, NodeEntry()).unfit

    def has_work(self, incarnation: str) -> bool:
        """Whether it holds a slot or a band."""
        return any(assignment.incarnation == incarnation for assignment in self.slots) or any(
            band.incarnation == incarnation for ladder in self.ladders.values() for band in ladder.bands
        )

    def willing_incarnations(self) -> list[Incarnation]:
        """Those that may be given work, by node. If every one is on its way out, they all may."""
        incarnations = [incarnation for _, incarnation in sorted(self.incarnation_of.items())]
        fit = [incarnation for incarnation in incarnations if not self.unfit(incarnation.node)]
        willing = [
            incarnation
            for incarnation in fit
            if not incarnation.leaving and not self.nodes.get(incarnation.node, NodeEntry()).draining
        ]
        return willing or fit or incarnations

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Calls the listener with the keys of each change, before anything else can see that change."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def changed(self, since: int, timeout_s: float | None = None) -> None:
        """Returns when the revision is other than `since`, or at the timeout."""
        if self.revision == since:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await self._changed.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    async def catch_up(self, revision: int) -> None:
        if self.revision >= revision:
            return
        try:
            async with asyncio.timeout(_CATCH_UP_S):
                while (seen := self.revision) < revision:
                    await self.changed(seen, _WATCH_LAG_S)
                    if self.revision == seen and not self._ticking.locked():
                        # In a shared etcd that revision may be another program's, which no watch of ours will bring.
                        # One write serves every waiter: more would put a slow watch further behind.
                        async with self._ticking:
                            await self.registry.swap({}, {entries.TICK: b"0"})
                            await self.changed(seen)
        except TimeoutError:
            raise Unreachable("this process's copy of the shard map is behind") from None

    async def refresh(self, *keys: str) -> None:
        """Afterwards, any of these keys that this copy lacks did not exist when the call began."""
        if len(keys) > _REFRESHED_SINGLY_MAX:
            return await self.sync()
        for key in keys:
            await self.catch_up(await self.registry.revision_of(key))
        return None

    async def sync(self) -> None:
        """Afterwards, this copy has every change made before the call. It costs a write."""
        await self._swap({}, {entries.TICK: b"0"})

    async def swap(self, change: Mapping[str, object], also: Iterable[str] = (), lease: int = 0) -> bool:
        """Sets keys (None deletes) if they and `also` are still as this copy has them, and waits to see it done.

        Decide and call with no `await` in between. After False, look again: the change may be in the map all the same.
        """
        return await self._swap(self._as_seen([*change, *also]), _encoded(change), lease)

    def prepare(self, change: Mapping[str, object], also: Iterable[str] = ()) -> Callable[[], Awaitable[bool]]:
        """A `swap` to be made later, if the keys are then as they are now."""
        return partial(self._swap, self._as_seen([*change, *also]), _encoded(change))

    async def swap_each(self, change: Mapping[str, object], also: Iterable[str] = ()) -> bool:
        """Like `swap`, for any number of keys that need not change together. True if all did."""
        won, seen, conditions = True, self._as_seen(change), self._as_seen(also)
        for part in swap_batches(_encoded(change), SWAP_KEYS_MAX - len(conditions)):
            won &= await self._swap(conditions | {key: seen[key] for key in part}, part)
        return won

    def _as_seen(self, keys: Iterable[str]) -> dict[str, int]:
        return {key: self.changed_at(key) for key in keys}

    async def _swap(self, expect: dict[str, int], change: Mapping[str, bytes | None], lease: int = 0) -> bool:
        began = self.revision
        revision = await self.registry.swap(expect, change, lease)
        if revision is not None:
            await self.catch_up(revision)
        elif self._as_seen(expect) == expect:
            await self.changed(began, _WATCH_LAG_S)
        return revision is not None

    def _apply(self, update: Update) -> None:
        items = update.items
        if update.whole:
            present = {item.key for item in items}
            gone = [Item(key, None, update.revision) for key in self._revisions if key not in present]
            items = gone + [item for item in items if item.revision != self.changed_at(item.key)]
        # The cluster's entry says whether the others can be read at all.
        for item in sorted(items, key=lambda item: item.key != entries.CLUSTER):
            self._take(item)
        self.revision, self.loaded = update.revision, True
        keys = [item.key for item in items]
        for listener in self._listeners:
            listener(keys)
        self._changed.set()
        self._changed = asyncio.Event()

    def _take(self, item: Item) -> None:
        _put(self._revisions, item.key, None if item.value is None else item.revision)
        folder, slash, name = item.key.partition("/")

        def read(kind: type[T]) -> T | None:
            return None if item.value is None else json.decode(item.value, type=kind)

        match folder + slash:
            case entries.CLUSTER:
                if fields := read(dict[str, Any]):
                    check_version(fields["format"], "shard map")
                self.cluster = read(Cluster)
            case entries.LEADER:
                self.leader = read(Incarnation)
            case entries.SLOTS_KEY:
                self.slots = read(tuple[Assignment, ...]) or ()
                self.homes = self.slots_by_home(range(SLOTS))
            case entries.NODES:
                _put(self.nodes, name, read(NodeEntry))
            case entries.INGESTS:
                _put(self.ingests, name, read(Ingest))
            case entries.INCARNATIONS:
                _put(self.incarnation_of, name, read(Incarnation))
                self.incarnations = {incarnation.id: incarnation for incarnation in self.incarnation_of.values()}
            case entries.BOARDS:
                self._take_board(name, read(BoardEntry))
            case entries.LADDERS:
                ladder = read(Ladder)
                _put(self.ladders, name, ladder)
                self._index_ladder(name, ladder is not None)
                _put(self.loading, name, ladder if ladder and ladder.loading else None)
                _put(self.lacking, name, ladder if ladder and ladder.lacking else None)
                _put(self.moving, name, ladder if ladder and ladder.move else None)
                _put(self.tiered, name, ladder if ladder and ladder.tail is not None else None)
            case entries.PERIODS:
                period = read(PeriodEntry)
                _put(self.periods, name, period)
                _put(self.closing, name, period if period and period.state in ("closing", "copied") else None)

    def _index_ladder(self, name: str, present: bool) -> None:
        board_id, _, segment = ladder_parts(name)
        _file(self.ladders_of, period_of(name), name, present)
        if segment:
            _file(segments := self.segments.get(board_id, {}), segment, name, present)
            _put(self.segments, board_id, segments or None)

    def _take_board(self, name: str, entry: BoardEntry | None) -> None:
        _put(self.board_entries, name, entry)
        if old := self.boards.pop(name, None):
            del self.boards_by_id[old.id]
        if entry and entry.current:
            self.boards[name] = self.boards_by_id[entry.current.id] = Board(entry.current)


def _file(groups: dict[str, dict[str, None]], group: str, name: str, present: bool) -> None:
    names = groups.get(group, {})
    if present:
        names[name] = None
    else:
        names.pop(name, None)
    _put(groups, group, names or None)


def _encoded(change: Mapping[str, object]) -> dict[str, bytes | None]:
    return {key: None if value is None else json.encode(value) for key, value in change.items()}


def _put(values: dict[str, T], name: str, value: T | None) -> None:
    if value is None:
        values.pop(name, None)
    else:
        values[name] = value
