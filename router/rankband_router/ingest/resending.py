"""Sends dead letters back to their topic. Their homes know which have counted since, so twice does no harm."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from rankband_core.errors import Failure, Misconfigured, Unreachable
from rankband_router.ingest.broker import TIMEOUT_S, Broker, Commits, Partition, Topic
from rankband_router.ingest.letters import EPOCH, ORIGIN, REASON, Outgoing, Post, headers_of, origin_of
from rankband_router.ingest.reader import BATCH_RECORDS_MAX
from rankband_router.ingest.settings import KafkaSettings, dead_letter_topic

_POLL_S = 0.1
_GROUP = "rankband-resend"


async def resend(settings: KafkaSettings, topic: str, everything: bool, dry_run: bool) -> Counter[str]:
    """Those that were there when it began and that no earlier run sent, or `everything`. Counts them by reason."""
    broker, name = Broker(settings), dead_letter_topic(topic)
    boxes = await broker.topics([topic, name])
    if (target := boxes.pop(topic, None)) is None:
        raise Misconfigured(f"Kafka has no topic named {topic}: check --kafka-topics")
    if not boxes:
        return Counter()
    commits = Commits(settings, broker, f"{settings.group}-resend" if settings.group else _GROUP)
    starts = await (broker.starts(boxes) if everything else commits.offsets(boxes))
    spans = {partition: range(starts[partition], end) for partition, end in (await broker.ends(boxes)).items()}

    def send() -> Counter[str]:
        post, reasons = Post(settings), Counter[str]()
        with closing(commits.consumer) as consumer:
            for records, done in _batches(consumer, spans):
                letters = [(record, back) for record in records if (back := _addressed(record, topic, target))]
                reasons.update(_reason(record) for record, _ in letters)
                if not dry_run:
                    post.send([back for _, back in letters])
                    offset = TopicPartition(name, done.partition, done.offset, boxes[name].id)
                    consumer.commit(offsets=[offset], asynchronous=False)
        return reasons

    try:
        return await asyncio.to_thread(send)
    except KafkaException as failure:
        raise Unreachable(f"Kafka failed: {failure.args[0].str()}") from None


def _batches(consumer: Consumer, spans: Mapping[Partition, range]) -> Iterator[tuple[list[Any], TopicPartition]]:
    """Each with where the next begins."""
    for partition, span in spans.items():
        offset, waited_s = span.start, 0.0
        consumer.assign([TopicPartition(*partition, offset)])
        while offset < span.stop:
            messages: list[Any] = consumer.consume(BATCH_RECORDS_MAX, _POLL_S)
            if (waited_s := 0 if messages else waited_s + _POLL_S) > TIMEOUT_S:
                raise Unreachable(f"Kafka gives no more of {partition[0]}")
            for message in messages:
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                offset = span.stop if error else min(message.offset() + 1, span.stop)
            if messages:
                records = [one for one in messages if not one.error() and one.offset() in span]
                yield records, TopicPartition(*partition, offset)


def _addressed(record: Any, topic: str, target: Topic) -> Outgoing | None:
    """To its first partition, so that it comes after its origin for every cluster that reads the topic."""
    headers = [header for header in headers_of(record) if header[0] in (ORIGIN, EPOCH)]
    with suppress(Failure):
        if found := origin_of(headers):
            partition = int(found[0][0].rpartition(":")[2]) % target.partitions
            return Outgoing(topic, partition, record.key(), record.value(), headers)
    return None  # No ingester wrote it.


def _reason(record: Any) -> str:
    return bytes(dict(headers_of(record)).get(REASON) or b"").decode(errors="replace")
