"""Dead letters: a refused record's key and value, with headers that say why and which record it was."""

import re
from collections.abc import Sequence
from operator import methodcaller
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from rankband_core import limits
from rankband_core.cluster.topics import EPOCH_POSITIONS, position_of
from rankband_core.errors import Reason, Unreachable, invalid
from rankband_router.ingest.settings import PRODUCER, KafkaSettings, dead_letter_topic

REASON = "rankband-reason"
MESSAGE = "rankband-message"
ORIGIN = "rankband-origin"  # TOPIC_ID:PARTITION:OFFSET:TIME_US of the record that was first refused
EPOCH = "rankband-leader-epoch"  # of that record, if it had one
_EPOCH = re.compile(rb"\d{1,7}")
_ORIGIN = re.compile(rb"([\w-]{22}:\d{1,9}):(\d{1,18}):(\d{1,18})")
_KEY_BYTES_MAX = 1024
_TIME_MAX_US = 10**18 - 1
_DEFAULTS = {"message.timeout.ms": 10_000, "compression.type": "lz4"}
# Given a name that is not UTF-8, `headers` returns with an exception set, which only a call from C notices at once.
_headers = methodcaller("headers")

Headers = list[tuple[str, Any]]


class Outgoing(NamedTuple):
    topic: str
    partition: int  # -1 for any
    key: bytes | None
    value: bytes | None
    headers: Headers


def letter(record: Message, origin: tuple[str, int], time_us: int, reason: Reason, message: str) -> Outgoing:
    source, position = origin
    epochs, offset = divmod(position - 1, EPOCH_POSITIONS)
    named = f"{source[1:]}:{offset}:{min(time_us, _TIME_MAX_US)}"
    # Cut, as the topic might not take it whole. It stays too long to count.
    key, value = record.key(), record.value()
    key, value = key and key[:_KEY_BYTES_MAX], value and value[: limits.KAFKA_EVENT_BYTES_MAX + 1]
    headers = [(REASON, reason.value), (MESSAGE, message.encode(errors="replace")), (ORIGIN, named)]
    if epochs:
        headers.append((EPOCH, str(epochs - 1)))
    return Outgoing(dead_letter_topic(str(record.topic())), -1, key, value, headers)


def headers_of(record: Message) -> Headers:
    """None of them, if one cannot be read: no ingester wrote that record."""
    try:
        return _headers(record) or []
    except (SystemError, UnicodeDecodeError):
        return []


def origin_of(headers: Headers) -> tuple[tuple[str, int], int] | None:
    """Of a dead letter: the source and position of the record that was refused, and that record's time."""
    named = dict(headers)
    if (value := named.get(ORIGIN)) is None:
        return None
    epoch = named.get(EPOCH)
    found = _ORIGIN.fullmatch(value)
    if not found or (epoch and not _EPOCH.fullmatch(epoch)):
        raise invalid(ORIGIN, "is not as an ingester wrote it")
    if (position := position_of(int(found[2]), int(epoch) if epoch else None)) >> 63:
        raise invalid(ORIGIN, "is past the last position")
    return (":" + found[1].decode(), position), int(found[3])


class Post:
    """Writes records to Kafka."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: Producer | None = None

    def send(self, records: Sequence[Outgoing]) -> None:
        """Blocks until Kafka has them all. After `Unreachable` it may have some."""
        errors: list[KafkaError] = []

        def note(error: KafkaError | None, _: Message) -> None:
            if error:
                errors.append(error)

        if self._producer is None:
            self._producer = self._settings.client(Producer, _DEFAULTS, PRODUCER)
        producer = self._producer
        try:
            for topic, partition, key, value, headers in records:
                producer.produce(topic, value, key, partition, note, headers=headers)
            producer.flush()
        except KafkaException as failure:
            errors.append(failure.args[0])
        if errors:
            self._producer = None  # Some failures are the end of an idempotent producer.
            raise Unreachable(f"Kafka took no records for {records[0].topic}: {errors[0].str()}")
