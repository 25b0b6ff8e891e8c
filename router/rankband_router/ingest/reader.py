"""One member of the consumer group. librdkafka blocks, so it has a thread."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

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


class Reader:
    def __init__(self, consumer: Consumer, thread: ThreadPoolExecutor, topics: Mapping[str, Topic]) -> None:
        self.resumed: dict[Partition, str] = {}  # the notes that were committed for partitions just assigned
        self._consumer = consumer
        self._thread = thread
        self._topics = topics
        consumer.subscribe(list(topics), on_assign=self._assign)

    async def read(self) -> tuple[list[Message], dict[Partition, int]]:
        """Waits for records. With them come the offsets to commit once they are decided."""
        loop = asyncio.get_running_loop()
        records: list[Message] = []
        offsets: dict[Partition, int] = {}
        while not offsets:
            try:
                messages = await loop.run_in_executor(
                    self._thread, self._consumer.consume, BATCH_RECORDS_MAX, _LINGER_S
                )
            except KafkaException as failure:
                raise Unreachable(f"Kafka's consumer failed: {failure.args[0].str()}") from None
            for message in messages:
                if (error := message.error()) is None:
                    records.append(message)
                    offsets[message.topic(), message.partition()] = message.offset() + 1  # type: ignore[index,operator]
                elif error.code() == KafkaError._PARTITION_EOF:
                    # The end may lie past the last record: transactions take offsets for their markers.
                    offsets[message.topic(), message.partition()] = message.offset()  # type: ignore[index,assignment]
                else:
                    # It may have skipped what it could not read, so start again from what is committed.
                    raise Unreachable(f"Kafka's consumer failed: {error.str()}")
        return records, offsets

    def commit(self, offsets: Mapping[Partition, int], notes: Mapping[Partition, str]) -> None:
        """Soon, or as the partitions are given up. If that fails, the records are only read again."""
        for (topic, number), offset in offsets.items():
            metadata = f"{self._topics[topic].id} {notes[topic, number]}"
            with suppress(KafkaException):  # It is another member's by now.
                self._consumer.store_offsets(offsets=[TopicPartition(topic, number, offset, metadata)])

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        committed = consumer.committed(partitions, TIMEOUT_S) if partitions else []
        self.resumed |= {(one.topic, one.partition): (one.metadata or "").partition(" ")[2] for one in committed}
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
async def reading(settings: KafkaSettings, group: str, topics: Mapping[str, Topic]) -> AsyncIterator[Reader]:
    consumer = settings.client(Consumer, _DEFAULTS, {**CONSUMER, "group.id": group})
    thread = ThreadPoolExecutor(1, "kafka")
    try:
        yield Reader(consumer, thread, topics)
    finally:
        closed = thread.submit(consumer.close)
        thread.shutdown(wait=False)
        with suppress(KafkaException):
            await asyncio.shield(asyncio.wrap_future(closed))
