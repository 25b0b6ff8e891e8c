"""The writer loop: decide a batch, append it to the journal, check the lease, apply it, queue its keys."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rankband_core.cluster.context import Context, retry_forever
from rankband_core.errors import Failure, Reason, Unreachable
from rankband_core.model import formats
from rankband_core.model.costs import costs_of
from rankband_core.model.formats import Entry, Erasure
from rankband_core.model.names import pointer
from rankband_core.model.writes import Change, Changes, WriteBatch, refusal
from rankband_core.peers.messages import Declined, Outcomes
from rankband_core.shardmap.lease import Lease
from rankband_core.store.compression import compressed
from rankband_node.home import segment_cap
from rankband_node.home.key_delivery import KeyDelivery
from rankband_node.rules.decide import decide
from rankband_node.state.entries import apply, count_key_changes, note_keys
from rankband_node.state.groups import Group
from rankband_node.state.slot import Slot

ENTRY_BYTES_MAX = 1 << 20
# One write may pass ENTRY_BYTES_MAX, as it cannot be split, but not what Cassandra takes in a mutation.
_WRITE_BYTES_MAX = 8 << 20
# Taking only part of a backlog keeps callers out of step, so that Redis and this loop are busy at the same time.
_ENOUGH_COST_MIN, _ENOUGH_COST_MAX = 600, 2_000
_QUEUED_COST_MAX = 200_000
_QUEUED_KEYS_MAX = 200_000
_TOO_LARGE = Declined(
    Reason.LIMIT_REACHED, "player: has too many records for one change; first delete some by window or segment"
)


class _Call(NamedTuple):
    writes: WriteBatch
    cost: int
    decided: asyncio.Future[Outcomes]


class Writer:
    def __init__(
        self,
        context: Context,
        journal: str,
        lease: Lease,
        slots: Sequence[Slot | None],
        key_delivery: KeyDelivery,
        on_append: Callable[[int], None],
        shortage: Callable[[], str],
    ) -> None:
        self.position = 0
        self.key_changes: dict[str, int] = {}  # counted for the ladders that are put in it
        self.shortage = shortage
        self.appending_since_s = math.inf
        # Slots come and go only under this, so that no write passes an earlier one of the same call and slot.
        self.between_batches = asyncio.Lock()
        self._context = context
        self._journal = journal
        self._lease = lease
        self._slots = slots
        self._key_delivery = key_delivery
        self._on_append = on_append
        self._calls: deque[_Call] = deque()
        self._queued_cost = 0
        self._wake = asyncio.Event()
        self._store_trouble = ""

    @property
    def trouble(self) -> str:
        """Why writes are refused, or ""."""
        if node := self._key_delivery.full_node:
            return f"the Redis of {node} is full; give it more memory, add a node or delete a board"
        return self.shortage() or self._store_trouble

    async def submit(self, writes: WriteBatch) -> Outcomes:
        if trouble := self.trouble:
            raise Failure(Reason.NOT_READY, trouble)
        if self._queued_cost >= _QUEUED_COST_MAX:
            raise Failure(Reason.OVERLOADED, "too many writes are waiting; send them again in a moment")
        decided: asyncio.Future[Outcomes] = asyncio.get_running_loop().create_future()
        self._calls.append(call := _Call(writes, sum(costs_of(writes)), decided))
        self._queued_cost += call.cost
        self._wake.set()
        outcomes = await decided
        # Duplicates and writes that change nothing wait too: their callers must read what they are told.
        await self._key_delivery.confirmed(writes)
        return outcomes

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            await self._key_delivery.room(_QUEUED_KEYS_MAX)
            async with self.between_batches:
                calls = self._take_calls(min(max(_ENOUGH_COST_MIN, self._queued_cost // 4), _ENOUGH_COST_MAX))
                if not calls:
                    continue
                try:
                    outcomes = await self._commit_first(WriteBatch.joined([call.writes for call in calls]))
                except Unreachable as error:
                    _fail(calls, f"a new segment cannot be recorded ({error}); send this again later")
                    continue
            self._answer(calls, outcomes)
            if self._calls:  # A batch of duplicates has awaited nothing.
                await asyncio.sleep(0)

    def _answer(self, calls: list[_Call], outcomes: Outcomes) -> None:
        """The calls that the outcomes do not reach go first in the next batch."""
        left = deque(calls)
        for own in outcomes.split([len(call.writes) for call in calls]):
            if not (decided := left.popleft().decided).cancelled():
                decided.set_result(own)
        for call in reversed(left):
            self._calls.appendleft(call)
            self._queued_cost += call.cost
            self._wake.set()

    def _take_calls(self, enough: float = math.inf) -> list[_Call]:
        """The oldest calls, until they cost enough."""
        calls = []
        while self._calls and enough > 0:
            calls.append(call := self._calls.popleft())
            self._queued_cost -= call.cost
            enough -= call.cost
        if not self._calls:
            self._wake.clear()
        return [call for call in calls if not call.decided.cancelled()]

    async def _commit_first(self, writes: WriteBatch) -> Outcomes:
        """Commits as many of the writes as fit in one entry, and gives their outcomes."""
        while (outcomes := await self._commit(writes)) is None:
            if len(writes) > 1:
                writes = writes.some(range(len(writes) // 2))
            elif (write := next(iter(writes))).source:
                writes = WriteBatch.of([refusal(write, _TOO_LARGE.reason)])
            else:
                return Outcomes.of([_TOO_LARGE])
        return outcomes

    async def _commit(self, writes: WriteBatch) -> Outcomes | None:
        """None, with nothing done, if they do not fit in an entry."""
        outcomes, entry, group = decide(writes, self._slots, self._context.view)
        new = segment_cap.new_ladders(writes, entry.changes.effects, self._context.view)
        if new and (refused := await segment_cap.admit(self._context, writes, new)):
            return await self._commit_without(writes, refused)
        entry.time_us, entry.confirmed = self._context.clock.now_us(), self._key_delivery.confirmed_position()
        data = formats.encode(entry)
        if len(data) > (_WRITE_BYTES_MAX if len(writes) == 1 else ENTRY_BYTES_MAX):
            return None
        clock, meters = self._context.clock, self._context.meters
        if counts := bool(entry.changes or entry.passes):
            stored, began_s = compressed(data, len(entry.changes)), clock.elapsed_s()
            await retry_forever(lambda: self._append(stored), "append to the journal")
            meters.append_s.observe(clock.elapsed_s() - began_s)
            meters.journal_bytes += len(stored)
        meters.batch_writes.observe(len(outcomes))
        # If the lease held after the append, any later home of these slots will find the entry.
        await self._lease.held()
        if counts:
            self._apply(entry, len(data), group)
        return outcomes

    async def _commit_without(self, writes: WriteBatch, ladders: dict[str, Declined]) -> Outcomes | None:
        """Refuses the writes that name these ladders. A source's retry is still told what became of it."""
        rows = list(writes)
        refused = {n: ladders[name] for n, write in enumerate(rows) for name in write.ladders if name in ladders}
        for n, declined in refused.items():
            rows[n] = refusal(rows[n], declined.reason)
        if outcomes := await self._commit(WriteBatch.of(rows)):
            for n, declined in refused.items():
                if isinstance(told := outcomes.others.get(n), Declined) and not (rows[n].source and told.message):
                    outcomes.others[n] = replace(declined, final=told.final)
        return outcomes

    async def commit_apart(self, changes: Sequence[Change] = (), erasures: Sequence[Erasure] = ()) -> None:
        """Commits what was decided elsewhere, as an entry of its own. Hold `between_batches` from deciding on.

        Only a task that ends with the incarnation may call it: cancelled half way, it would leave a position undecided.
        """
        now_us, confirmed = self._context.clock.now_us(), self._key_delivery.confirmed_position()
        entry = Entry(now_us, confirmed, Changes.of(changes), [], [*erasures])
        data = formats.encode(entry)
        if len(data) > _WRITE_BYTES_MAX:
            raise Failure(_TOO_LARGE.reason, "player: has too many records for one change")
        await retry_forever(lambda: self._append(data), "append to the journal")
        await self._lease.held()
        self._apply(entry, len(data))

    def _apply(self, entry: Entry, size: int, group: Group | None = None) -> None:
        self.position = self._key_delivery.queued_position = self.position + 1
        apply(entry, pointer(self._journal, self.position), self._slots, group)
        note_keys(entry.changes, self._context.view.layout, self._key_delivery.queue)
        if self.key_changes:
            count_key_changes(entry.changes.effects, self._context.view.layout, self.key_changes)
        self._key_delivery.send()
        self._on_append(size)

    async def _append(self, data: bytes) -> None:
        self.appending_since_s = self._context.clock.elapsed_s()
        try:
            await self._context.store.append(self._journal, self.position + 1, data)
        except Unreachable as error:
            self._store_trouble = f"the store takes no writes ({error}); send this again later"
            _fail(self._take_calls(), self._store_trouble)
            raise
        self._store_trouble, self.appending_since_s = "", math.inf


def _fail(calls: list[_Call], message: str) -> None:
    for call in calls:
        if not call.decided.cancelled():
            call.decided.set_exception(Failure(Reason.NOT_READY, message))
