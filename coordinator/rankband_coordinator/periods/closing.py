"""Closes the periods whose grace has ended, and expires those that are past their board's retention.

    closing    homes refuse it. Once every slot has its keys confirmed, an edition is copied to the store.
    copied     one whole edition has won, and is on its way to the store's list of periods
    closed     reads go to that edition, and the nodes let go
    expired    reads are refused, and the editions dropped

Each step is a compare-and-swap, and can be taken up by another coordinator. Editions that lost are swept away.
"""

import asyncio
import logging
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from rankband_coordinator import assignment
from rankband_coordinator.periods.copying import Copier
from rankband_core.cluster import catalog, topics
from rankband_core.cluster.context import Context, retry_forever
from rankband_core.cluster.final_standings.finals import FINALS_SHELF, shelf_owner
from rankband_core.cluster.league_order import awaits_earlier
from rankband_core.cluster.reports import ask_all
from rankband_core.model.formats import LADDERS_SHELF
from rankband_core.model.names import period_parts
from rankband_core.peers.supervision import AskReport
from rankband_core.shardmap.entries import BOARDS, CLUSTER, PERIODS, PeriodEntry
from rankband_core.shardmap.registry import SWAP_KEYS_MAX
from rankband_core.shardmap.view import ShardMap

log = logging.getLogger(__name__)
_TURN_S = 0.5
_POLL_S = 0.05
_PUT_OFF_S = 60
_EXPIRE_EVERY_S = 2
_SWEEP_EVERY_TURNS = 300
# A crash loses no more work than this.
_PERIODS_AT_ONCE = 1_000


def due_periods(view: ShardMap, now_us: int) -> Iterator[str]:
    """Those with ladders whose grace has ended. One that never had any is left alone, so history can come later."""
    for name, _ in topics.overdue_periods(view, topics.read_through_us(view, now_us)):
        board = view.boards_by_id[period_parts(name)[0]]
        if not (view.awaited_origin(board) or view.board_entries[board.name].pending):
            yield name


def expired_periods(view: ShardMap, now_us: int) -> Iterator[str]:
    kept_s = {board.id: board.definition.retention_s for board in view.boards.values() if board.definition.retention_s}
    for name, entry in view.periods.items() if kept_s else ():
        seconds = kept_s.get(period_parts(name)[0])
        if seconds and entry.state == "closed" and entry.closed_us + seconds * 10**6 <= now_us:
            yield name


class Closing:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view
        self._put_off: dict[str, float] = {}  # until when: periods that could not be copied, and must hold up no other

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            # Apart, so that a long copy keeps no other period open.
            tasks.create_task(retry_forever(self._mark, "mark periods as closing"))
            tasks.create_task(retry_forever(self._close, "store final standings"))
            tasks.create_task(retry_forever(self._expire, "drop old standings"))

    async def _mark(self) -> None:
        while True:
            due = due_periods(self._view, self._context.clock.confirmed_us())
            if not await self._swap_by_board(dict.fromkeys(islice(due, _PERIODS_AT_ONCE), PeriodEntry("closing"))):
                await asyncio.sleep(_TURN_S)

    async def _swap_by_board(self, changes: dict[str, PeriodEntry]) -> bool:
        """Changes periods only while their boards are as they were when that was decided. True if any changed."""
        view, swaps, names = self._view, [], list(changes)
        for at in range(0, len(names), SWAP_KEYS_MAX // 2):
            some = names[at : at + SWAP_KEYS_MAX // 2]
            boards = {BOARDS + view.boards_by_id[period_parts(name)[0]].name: None for name in some}
            swaps.append(view.prepare({PERIODS + name: changes[name] for name in some}, boards))
        return any([await swap() for swap in swaps])

    async def _close(self) -> None:
        view = self._view
        while True:
            await view.until(lambda: view.closing)
            await self._announce()
            frozen = await self._frozen()
            if not frozen:
                await asyncio.sleep(_POLL_S)
                continue
            # The last writes may have made ladders that this copy of the map lacks.
            await view.sync()
            editions = await Copier(self._context).copy(frozen)
            now_us = self._context.clock.now_us()
            self._put_off |= dict.fromkeys(frozen - editions.keys(), self._context.clock.elapsed_s() + _PUT_OFF_S)
            won = {
                PERIODS + name: PeriodEntry("copied", (edition,), now_us)
                for name, edition in editions.items()
                if view.periods.get(name) == PeriodEntry("closing")
            }
            await view.swap_each(won, also=[CLUSTER])

    def _in_state(self, state: str) -> list[str]:
        return [name for name, entry in self._view.closing.items() if entry.state == state and not self._orphan(name)]

    def _orphan(self, period: str) -> bool:
        return period_parts(period)[0] not in self._view.boards_by_id

    async def _frozen(self) -> list[str]:
        """Closing periods that every slot refuses, and has delivered the keys of. A league's go in order."""
        view, reports = self._view, await ask_all(self._context, AskReport())
        settled = assignment.settled_revision(view.slots, reports)
        frozen = [name for name in self._in_state("closing") if view.changed_at(PERIODS + name) <= settled]
        self._put_off = {name: at for name, at in self._put_off.items() if at > self._context.clock.elapsed_s()}
        ready = (name for name in frozen if name not in self._put_off and not awaits_earlier(view, name))
        return list(islice(ready, _PERIODS_AT_ONCE))

    async def _announce(self) -> None:
        view = self._view
        while names := self._in_state("copied"):
            closed = {name: replace(view.periods[name], state="closed") for name in names}
            await catalog.shelve_periods(self._context.store, closed)
            still = set(self._in_state("copied"))
            if await view.swap_each({PERIODS + name: entry for name, entry in closed.items() if name in still}):
                log.info("closed %d periods, as their final standings are stored", len(closed))

    async def _expire(self) -> None:
        view = self._view
        while True:
            await self._sweep()
            for _ in range(_SWEEP_EVERY_TURNS):
                await asyncio.sleep(_EXPIRE_EVERY_S)
                names = expired_periods(view, self._context.clock.confirmed_us())
                if await self._swap_by_board({name: replace(view.periods[name], state="expired") for name in names}):
                    # Routers must hear of it first, or they would take a missing manifest for an empty ladder.
                    await asyncio.sleep(_EXPIRE_EVERY_S)
                    break

    async def _sweep(self) -> None:
        """Tells the store what has expired, then drops what no closed period needs."""
        view, store = self._view, self._context.store
        expiring = {
            name: replace(entry, editions=())
            for name, entry in view.periods.items()
            if entry.state == "expired" and entry.editions
        }
        await catalog.shelve_periods(store, expiring)
        await view.swap_each({PERIODS + name: entry for name, entry in expiring.items() if name in view.periods})
        shelves = iter([shelf for shelf in await store.shelves() if self._unneeded(shelf)])
        while some := list(islice(shelves, catalog.SHELVES_AT_ONCE)):
            await asyncio.gather(*map(store.drop_shelf, some))

    def _unneeded(self, shelf: str) -> bool:
        if shelf.startswith(FINALS_SHELF):
            period, edition = shelf_owner(shelf)
        elif shelf.startswith(LADDERS_SHELF):
            period, edition = shelf.removeprefix(LADDERS_SHELF), ""
        else:
            return False
        entry = self._view.periods.get(period)
        if entry is None or entry.state in ("closing", "copied"):
            return False
        draft = entry.draft if entry.state == "closed" else None
        return edition not in [kept.id for kept in (*entry.editions, draft) if kept]
