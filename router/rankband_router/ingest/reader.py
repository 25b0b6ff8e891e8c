"""One member of the consumer group. librdkafka blocks, so it has a thread."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition
from msgspec import Struct

from rankband_core.errors import Unreachable
from rankband_router.ingest.broker import TIMEOUT_S, Partition, Topic, is_for
from rankband_router.ingest.settings import CONSUMER, KafkaSettings

log = logging.getLogger(__name__)
BATCH_RECORDS_MAX = 2_000
_LINGER_S = 0.02
_DEFAULTS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1_000,
    "auto.commit.interval.ms": 250,
    "fetch.queue.backoff.ms": 50,
}


class Place(Struct, frozen=True, gc=False):
    """Where a partition is read on from, and the epoch of the record before that."""

    offset: int
    leader_epoch: int | None


class Reader:
    def __init__(
        self, consumer: Consumer, thread: ThreadPoolExecutor, topics: Mapping[str, Topic], lost: Counter[str]
    ) -> None:
        """It adds to `lost`, by topic, the offsets that Kafka deleted before the group had read them."""
        self.resumed: dict[Partition, str] = {}  # the notes that were committed for partitions just assigned
        self._consumer = consumer
        self._thread = thread
        self._topics = topics
        self._lost = lost
        self._places: dict[Partition, Place] = {}
        self._checked: dict[Partition, Place] = {}
        consumer.subscribe(list(topics), on_assign=self._assign)

    async def read(self) -> tuple[list[Message], dict[Partition, Place]]:
        """Waits for records. With them come the offsets to commit once they are decided."""
        while True:
            try:
                records, offsets = await asyncio.get_running_loop().run_in_executor(self._thread, self._poll)
            except KafkaException as failure:
                # It may have skipped what it could not read, so start again from what is committed.
                raise Unreachable(f"Kafka's consumer failed: {failure.args[0].str()}") from None
            if offsets:
                return records, offsets

    def _poll(self) -> tuple[list[Message], dict[Partition, Place]]:
        records, offsets, rewound = [], {}, set()
        message: Any
        for message in self._consumer.consume(BATCH_RECORDS_MAX, _LINGER_S):
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            partition, offset = (message.topic(), message.partition()), message.offset()
            last = self._places.get(partition) or Place(offset, None)
            epoch = last.leader_epoch if error else message.leader_epoch()
            if partition in rewound or (epoch != last.leader_epoch and self._rewinds(partition, last, offset)):
                rewound.add(partition)
                continue
            if offset > last.offset:
                self._count_lost(partition, last.offset, offset)
            if not error:
                records.append(message)
            # The end may lie past the last record: transactions take offsets for their markers.
            offsets[partition] = self._places[partition] = Place(offset if error else offset + 1, epoch)
        return records, offsets

    def _rewinds(self, partition: Partition, last: Place, offset: int) -> bool:
        """A new leader's records may begin before `last`. librdkafka checks that on a seek, but not as it resumes."""
        if last.leader_epoch is None or offset < last.offset or self._checked.get(partition) == last:
            return False
        self._checked[partition] = last
        self._consumer.seek(TopicPartition(*partition, last.offset, leader_epoch=last.leader_epoch))
        return True

    def _count_lost(self, partition: Partition, expected: int, offset: int) -> None:
        """Transactions and compaction leave gaps too, but not before the log's start."""
        start, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        if (count := min(start, offset) - expected) > 0:
            self._lost[partition[0]] += count
            log.error("Kafka deleted %d offsets of %s/%d, from %d, before they were read", count, *partition, expected)

    def commit(self, offsets: Mapping[Partition, Place], notes: Mapping[Partition, str]) -> None:
        """Soon, or as the partitions are given up. If that fails, the records are only read again."""
        for (topic, number), place in offsets.items():
            offset, epoch = place.offset, place.leader_epoch
            metadata = f"{self._topics[topic].id} {notes[topic, number]}"
            stored = TopicPartition(topic, number, offset, metadata, -1 if epoch is None else epoch)
            with suppress(KafkaException):  # It is another member's by now.
                self._consumer.store_offsets(offsets=[stored])

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        committed = consumer.committed(partitions, TIMEOUT_S) if partitions else []
        self.resumed |= {(one.topic, one.partition): (one.metadata or "").partition(" ")[2] for one in committed}
        self._checked = {}
        self._places = {
            (one.topic, one.partition): Place(one.offset, one.leader_epoch)
            for one in committed
            if one.offset >= 0 and is_for(one, self._topics[one.topic])
        }
        consumer.assign(
            [
                TopicPartition(one.topic, one.partition)
                if is_for(one, self._topics[one.topic])
                else TopicPartition(one.topic, one.partition, OFFSET_BEGINNING)
                for one in committed
            ]
        )
        log.info("reads %s", ", ".join(f"{one.topic}/{one.partition}" for one in partitions) or "no partition")


@asynccontextmanager
async def reading(
    settings: KafkaSettings, group: str, topics: Mapping[str, Topic], lost: Counter[str]
) -> AsyncIterator[Reader]:
    consumer = settings.client(Consumer, _DEFAULTS, {**CONSUMER, "group.id": group})
    thread = ThreadPoolExecutor(1, "kafka")
    try:
        yield Reader(consumer, thread, topics, lost)
    finally:
        closed = thread.submit(consumer.close)
        thread.shutdown(wait=False)
        with suppress(KafkaException):
            await asyncio.shield(asyncio.wrap_future(closed))
