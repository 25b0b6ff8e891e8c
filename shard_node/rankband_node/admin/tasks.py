"""What admins and coordinators ask of a home. Each is a task, so a caller who gives up leaves nothing half done."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from rankband_core.cluster.context import Context, retry_forever
from rankband_core.errors import Failure, Reason, Refused, as_failure
from rankband_core.model.keys import slot_of
from rankband_core.model.names import ERASING
from rankband_core.model.writes import Change, Write, WriteBatch
from rankband_core.peers import joining, messages, supervision
from rankband_core.shardmap.lease import IncarnationEnded, Lease
from rankband_core.store.buckets import bucket_of
from rankband_node.admin.admissions import Admissions
from rankband_node.admin.amending import Amender
from rankband_node.admin.board_copier import BoardCopier
from rankband_node.admin.eraser import Eraser
from rankband_node.admin.merging import Merger
from rankband_node.admin.publisher import Publisher
from rankband_node.admin.seater import Seater
from rankband_node.admin.voiding import Voider
from rankband_node.home.home import Home
from rankband_node.state import erasures
from rankband_node.state.slot import Slot

R = TypeVar("R")
_Remedy = messages.Inspect | messages.Amend | messages.Void | messages.Note | messages.Erase
_Upkeep = supervision.Resnapshot | supervision.EndBucket | supervision.SeatWaiting | supervision.ChangeLeagues
AdminTask = _Remedy | _Upkeep
_ADMIN_TASKS_MAX = 64
_ERASE_WAIT_S = 2.0
_TURN_S = 1.0


class AdminTasks:
    def __init__(self, context: Context, home: Home, lease: Lease) -> None:
        self._context = context
        self._home = home
        self._lease = lease
        self._eraser = Eraser(context, home, lease)
        self._amender = Amender(context, home)
        self._publisher = Publisher(context, home, lease)
        self._admissions = Admissions(context, home)
        self._merger = Merger(context, home, self._amender, self._admissions)
        self._seater = Seater(context, home, lease)
        self._tasks = asyncio.TaskGroup()
        self._started = asyncio.Event()
        self._running = 0
        self._erasing: dict[bytes, asyncio.Task[Any]] = {}

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._publisher.run())
            self._tasks.create_task(self._seater.run())
            self._tasks.create_task(self._merger.run())
            self._started.set()
            while True:
                await asyncio.sleep(_TURN_S)
                for slot in self._home.serving:
                    with suppress(Failure):
                        await self._resume(slot)

    async def submit(self, writes: WriteBatch) -> messages.Outcomes:
        return await self._home.writer.submit(await self._admissions.admitted(writes))

    async def answer(self, call: AdminTask) -> object:
        await self._started.wait()
        match call:
            case messages.Inspect(player):
                return self._holdings(player)
            case messages.Void(write, dry_run):
                voider = Voider(self._context, self._home, self._amender, slot := self._writable(write), write)
                voided, periods = await _outcome(self._start(partial(voider.void, dry_run)))
                voided.revisions = {} if dry_run else await self._publisher.published(slot, write.player, periods)
                return voided
            case messages.Amend(write):
                slot = self._writable(write)
                amended, periods = await _outcome(self._start(partial(self._amender.amend, slot, write)))
                amended.revisions = await self._publisher.published(slot, write.player, periods)
                return amended
            case messages.Note(write):
                await _outcome(self._start(partial(self._note, write)))
            case messages.Erase(write):
                return await self._see_erased(write)
            case supervision.Resnapshot(position):
                await _outcome(self._start(partial(self._resnapshot, position)))
            case supervision.EndBucket(position):
                await _outcome(self._start(partial(self._end_bucket, position)))
            case supervision.SeatWaiting():
                return await _outcome(self._start(partial(self._seater.seat_waiting, call)))
            case supervision.ChangeLeagues():
                return await _outcome(self._start(partial(self._seater.change_leagues, call)))
        return None

    async def unhide(self, writes: list[Write]) -> list[messages.Amended]:
        await self._started.wait()
        slots = list(map(self._writable, writes))
        done = await _outcome(self._start(partial(self._amender.unhide, slots, writes)))
        for slot, write, (amended, periods) in zip(slots, writes, done, strict=True):
            amended.revisions = await self._publisher.published(slot, write.player, periods)
        return [amended for amended, _ in done]

    async def join(
        self, call: joining.Merge | joining.ExpectParcel | joining.DeliverParcel | joining.CopyBoard
    ) -> object:
        await self._started.wait()
        work: Callable[[], Awaitable[object]]
        match call:
            case joining.Merge(write):
                work = partial(self._merger.merge, self._writable(write), call)
            case joining.ExpectParcel(parcel):
                work = partial(self._merger.expect, self._served(parcel.into_slot), call)
            case joining.DeliverParcel(parcel):
                work = partial(self._merger.deliver, self._served(parcel.into_slot), call)
            case joining.CopyBoard(slots):
                self._served(slots[0])
                work = BoardCopier(self._context, self._home, self._admissions, call).copy
        return await _outcome(self._start(work))

    def _slot(self, player: bytes) -> Slot:
        return self._served(slot_of(player))

    def _served(self, number: int) -> Slot:
        if (slot := self._home.slots[number]) is None or not self._lease.holds():
            raise Refused("the player's slot is not served here")
        return slot

    def _writable(self, write: Write) -> Slot:
        if trouble := self._home.writer.trouble:
            raise Failure(Reason.NOT_READY, trouble)
        return self._slot(write.player)

    def _holdings(self, player: bytes) -> messages.Holdings:
        slot, dropped = self._slot(player), self._context.view.dropped
        erasures.require_none_under_way(slot.tables, player)
        values = {name: table[player] for name, table in slot.tables.items() if player in table and not dropped(name)}
        return messages.Holdings(slot.heads.get(player, b""), values, erasures.erased_at(slot.erased, player))

    async def _note(self, write: Write) -> None:
        async with self._home.writer.between_batches:
            slot = self._writable(write)
            if erasures.erased_at(slot.erased, write.player) < write.time and not slot.value(ERASING, write.player):
                await self._home.writer.commit_apart([Change(write, [], slot.heads.get(write.player, b""), b"")])

    async def _resnapshot(self, position: int) -> None:
        for slot in self._home.serving:
            if slot.snapshot_position < position and self._home.serves(slot):
                await self._home.snapshots.write([slot])

    async def _end_bucket(self, position: int) -> None:
        writer = self._home.writer
        # Into the next one, as a journal must keep an entry to be found by.
        while bucket_of(writer.position) <= bucket_of(position):
            async with writer.between_batches:
                await writer.commit_apart()

    async def _see_erased(self, write: Write) -> bool:
        slot, player = self._slot(write.player), write.player
        seen_to_end = False
        # The caller asks again with the same time, so one that ended between two of its calls is not done again.
        while (
            (task := self._erasing.get(player))
            or slot.value(ERASING, player)
            or erasures.erased_at(slot.erased, player) < write.time
        ):
            task = task or self._erase(slot, player, write)
            await asyncio.wait([task], timeout=_ERASE_WAIT_S)
            if not task.done():
                return False
            await _outcome(task)
            seen_to_end = True
        if not seen_to_end:
            await self._context.store.scrub(player)
        return True

    async def _resume(self, slot: Slot) -> None:
        for player in slot.tables.get(ERASING, ()):
            if player not in self._erasing:
                self._erase(slot, player, None)
        if slot.unscrubbed and not self._erasing:
            with suppress(Refused):
                await retry_forever(partial(self._eraser.scrub, slot), "finish an erasure")

    def _erase(self, slot: Slot, player: bytes, write: Write | None) -> asyncio.Task[Any]:
        async def erase() -> None:
            try:
                await retry_forever(partial(self._eraser.erase, slot, player, write), "erase a player")
            finally:
                del self._erasing[player]

        task = self._erasing[player] = self._start(erase)
        return task

    def _start(self, work: Callable[[], Awaitable[R]]) -> asyncio.Task[R | Exception]:
        if self._running >= _ADMIN_TASKS_MAX:
            raise Failure(Reason.OVERLOADED, f"a node does at most {_ADMIN_TASKS_MAX} admin tasks at once; try again")

        async def contained() -> R | Exception:
            try:
                return await work()
            except IncarnationEnded:
                raise
            except Exception as error:  # It is the caller's to report, and must not end the incarnation.
                return error if isinstance(error, Refused) else as_failure(error)
            finally:
                self._running -= 1

        try:
            task = self._tasks.create_task(admin_task := contained())
        except (
            RuntimeError
        ):  # The incarnation is ending, and takes calls until all of its other tasks have stopped too.
            admin_task.close()
            raise Refused("its node is stopping") from None
        self._running += 1
        return task


async def _outcome(task: asyncio.Task[R | Exception]) -> R:
    await asyncio.wait([task])
    if task.cancelled():
        raise Failure(Reason.OUTCOME_UNKNOWN, "the player's node failed; try again")
    if isinstance(result := task.result(), Exception):
        raise result
    return result
