"""An ingester: a router that takes its scores from a consumer group.

One task reads and packs batches, and sends each at once. Another takes them in order: it sends again whatever had a
passing failure, writes the dead letters, and only then lets the offsets be committed. All of that can be repeated from
any committed offset, by any number of processes at once, because the homes give each position one fate.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from confluent_kafka import Message

from rankband.v1.leaderboard_pb2 import Submission
from rankband_core.cluster.catalog import join
from rankband_core.cluster.context import Context, retry_forever, why_it_ended
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure, Misconfigured, Reason, Unreachable
from rankband_core.model.costs import STEP_COST, costs_of
from rankband_core.model.names import NAME
from rankband_core.model.writes import WriteBatch
from rankband_core.peers.messages import Declined, Duplicate, Outcome, Ruling
from rankband_core.shardmap.entries import BOARDS
from rankband_router.backends.closed import Finals
from rankband_router.backends.homes import Homes
from rankband_router.ingest import letters
from rankband_router.ingest.broker import TIMEOUT_S, Broker, Commits, Partition, Topic
from rankband_router.ingest.events import Event, Events, chain, pack
from rankband_router.ingest.progress import Progress
from rankband_router.ingest.reader import Place, Reader, reading
from rankband_router.ingest.settings import KafkaSettings, dead_letter_topic
from rankband_router.scheduler.retry import home_not_ready
from rankband_router.write.anti_cheat import Signatures
from rankband_router.write.fan_out import LadderQuota
from rankband_router.write.validate import Packed

log = logging.getLogger(__name__)
_BATCHES_WAITING_MAX = 2
_TOPICS_CHECK_S = 1.0
_PAUSE_FIRST_S = 0.01
_PAUSE_MAX_S = 1.0


class _TopicsChanged(Exception):
    """One was created or deleted, so what has been read may be of another topic than was thought."""


@dataclass
class _Batch:
    records: list[Message]
    offsets: dict[Partition, Place]
    notes: dict[Partition, str]
    events: list[Event]
    packed: Packed
    sent: "asyncio.Task[list[Outcome]]"


class Ingester:
    def __init__(self, context: Context, settings: KafkaSettings) -> None:
        self.ready = False
        # Records that this process has decided, by topic and fate. A dead letter's fate is its reason.
        self.decided: Counter[tuple[str, str]] = Counter()
        self.lost = Counter(dict.fromkeys(settings.topics, 0))  # offsets that Kafka deleted unread, by topic
        self._context = context
        self._view = context.view
        self._settings = settings
        self._broker = Broker(settings)
        self._post = letters.Post(settings)
        self._targets = Targets(context)
        self._signatures = Signatures(context.view, self._targets)
        self._homes = Homes(context, Finals(context))
        self._progress: list[Progress] = []

    @property
    def lags(self) -> dict[Partition, int]:
        """Of the whole group, in offsets, as last seen."""
        return {partition: lag for progress in self._progress for partition, lag in progress.lags.items()}

    async def run(self) -> None:
        """Until cancelled. At its start it raises `Misconfigured` or `Unreachable`; later it rides out outages."""
        context, broker, names = self._context, self._broker, self._settings.topics
        kafka_id = await broker.cluster_id()
        if missing := set(names) - (await broker.topics(names)).keys():
            raise Misconfigured(f"Kafka has no topic named {min(missing)}: create it, or check --kafka-topics")
        for name in names:
            await broker.make_dead_letters(dead_letter_topic(name))
        while True:
            await retry_forever(lambda: join(context), "read the store")
            cluster_id = self._view.cluster_id
            # Clusters that shared a group would each get only some partitions. A restored one reads all again.
            group = self._settings.group or f"rankband-{cluster_id}"
            self._progress = [
                Progress(context, broker, Commits(self._settings, broker, group), kafka_id, name) for name in names
            ]
            for progress in self._progress:
                await retry_forever(progress.register, "register a topic")
            self.ready = True
            async with asyncio.TaskGroup() as tasks:
                duties = [tasks.create_task(retry_forever(one.run, "report progress")) for one in self._progress]
                duties.append(tasks.create_task(self._consume(group)))
                await self._view.until(lambda joined=cluster_id: self._view.cluster_id != joined)  # type: ignore[misc]
                for duty in duties:
                    duty.cancel()
            self.ready = False

    async def _consume(self, group: str) -> None:
        while True:
            if cause := await why_it_ended(partial(self._consume_once, group), Unreachable, _TopicsChanged):
                self._set_trouble(cause)
            await asyncio.sleep(_PAUSE_MAX_S)

    async def _consume_once(self, group: str) -> None:
        if topics := await self._broker.topics(self._settings.topics):
            waiting: asyncio.Queue[_Batch] = asyncio.Queue(_BATCHES_WAITING_MAX)
            room = LadderQuota(self._view)
            async with reading(self._settings, group, topics, self.lost) as reader, asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch(topics))
                tasks.create_task(self._forget_trouble(self._progress[0].trouble))
                tasks.create_task(self._settle(reader, room, waiting))
                await self._read(reader, topics, room, waiting, tasks)

    async def _forget_trouble(self, earlier: str) -> None:
        """A member that is given no partition has no batch to show that all is well again."""
        await asyncio.sleep(TIMEOUT_S)
        if self._progress[0].trouble == earlier:
            self._set_trouble("")

    async def _watch(self, topics: Mapping[str, Topic]) -> None:
        while True:
            await asyncio.sleep(_TOPICS_CHECK_S)
            await self._check(topics)

    async def _check(self, topics: Mapping[str, Topic]) -> None:
        if await retry_forever(partial(self._broker.topics, self._settings.topics), "look at the topics") != topics:
            raise _TopicsChanged("a topic was created, deleted or given more partitions")

    async def _read(
        self,
        reader: Reader,
        topics: Mapping[str, Topic],
        room: LadderQuota,
        waiting: "asyncio.Queue[_Batch]",
        tasks: asyncio.TaskGroup,
    ) -> None:
        decoder = Events(topics)
        in_steps: asyncio.Task[list[Outcome]] | None = None
        while True:
            records, offsets = await reader.read()
            # A record names its topic but not that topic's id. Kafka answers while the batch is decoded.
            checked = tasks.create_task(self._check(topics))
            await asyncio.sleep(0)
            while reader.resumed:
                partition, note = reader.resumed.popitem()
                decoder.lane(partition).resume(note)
            events = decoder.read(records, self._context.clock.now_us())
            notes = {partition: decoder.lane(partition).note() for partition in offsets}
            await checked
            packed = await retry_forever(partial(self._pack, events, room), "check events")
            chain(events, writes := packed.writes)
            if in_steps:  # This batch would overtake its later steps, and be refused as out of turn.
                await in_steps
            sent = tasks.create_task(self._write(writes))
            in_steps = sent if sum(costs_of(writes)) > STEP_COST else None
            await waiting.put(_Batch(records, offsets, notes, events, packed, sent))

    async def _pack(self, events: list[Event], room: LadderQuota, fresh: bool = False) -> Packed:
        await self._signatures.verify([event.submission for event in events])
        await self._view.until(lambda: self._view.founded)
        packed = await pack(events, self._view, self._targets, room, self._context.clock.now_us())
        if fresh or not packed.failures:
            return packed
        # A refusal is for good, so it must not come of a board that was made or changed a moment ago.
        room.release(packed.held)
        names = {item.board for index in packed.failures if isinstance(item := events[index].submission, Submission)}
        await self._view.refresh(*(BOARDS + name for name in names if NAME.fullmatch(name)))
        return await self._pack(events, room, fresh=True)

    async def _write(self, writes: WriteBatch) -> list[Outcome]:
        try:
            return list(await self._homes.write(writes))
        except Failure as failure:
            return [Declined(failure.reason, str(failure))] * len(writes)

    async def _settle(self, reader: Reader, room: LadderQuota, waiting: "asyncio.Queue[_Batch]") -> None:
        while True:
            batch = await waiting.get()
            outcomes = await self._decided(batch.packed.writes, await batch.sent)
            await room.settle(batch.packed.held)
            if dead := self._letters(batch, outcomes):
                await retry_forever(partial(self._post_letters, dead), "write dead letters")
            reader.commit(batch.offsets, batch.notes)
            self._set_trouble("")

    async def _decided(self, writes: WriteBatch, outcomes: list[Outcome]) -> list[Outcome]:
        pause_s, left = _PAUSE_FIRST_S, _undecided(outcomes, range(len(writes)))
        while left:
            if pause_s == _PAUSE_MAX_S:
                first = outcomes[left[0]]
                self._set_trouble(first.message if isinstance(first, Declined) else str(home_not_ready()))
            await asyncio.sleep(pause_s)
            for index, outcome in zip(left, await self._write(writes.some(left)), strict=True):
                outcomes[index] = outcome
            pause_s, left = min(2 * pause_s, _PAUSE_MAX_S), _undecided(outcomes, left)
        return outcomes

    def _letters(self, batch: _Batch, outcomes: list[Outcome]) -> list[letters.Outgoing]:
        dead, decided = [], self.decided
        for index, (event, outcome) in enumerate(zip(batch.events, outcomes, strict=True)):
            if isinstance(outcome, Declined) and outcome.reason is Reason.PLAYER_ERASED:
                fate = "erased"  # A dead letter would be one more copy of the id.
            elif isinstance(outcome, Declined):
                fate, failure = outcome.reason.value, batch.packed.failures.get(index)
                message = str(failure) if failure and failure.reason is outcome.reason else outcome.message
                origin = event.origin or (event.lane.source, event.position)
                dead.append(letters.letter(batch.records[index], origin, event.time_us, outcome.reason, message))
            elif isinstance(outcome, Ruling) and outcome.held:
                fate = "duplicate" if outcome.duplicate else "held"
            else:
                fate = "duplicate" if isinstance(outcome, Duplicate) else "counted"
            decided[event.lane.topic, fate] += 1
        return dead

    async def _post_letters(self, dead: list[letters.Outgoing]) -> None:
        try:
            await asyncio.to_thread(self._post.send, dead)
        except Unreachable as error:
            self._set_trouble(str(error))
            await self._broker.make_dead_letters(dead[0].topic)
            raise
        log.warning("wrote %d dead letters to %s, the first for %s", len(dead), dead[0].topic, dead[0].headers[0][1])

    def _set_trouble(self, trouble: str) -> None:
        if trouble and trouble != self._progress[0].trouble:
            log.warning("events wait in Kafka: %s", trouble)
        for progress in self._progress:
            progress.trouble = trouble


def _undecided(outcomes: Sequence[Outcome], indexes: Sequence[int]) -> list[int]:
    return [n for n in indexes if (one := outcomes[n]) is None or (isinstance(one, Declined) and not one.final)]
