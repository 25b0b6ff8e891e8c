"""Questions to Kafka about topics and offsets. Each raises `Unreachable` if it gets no answer."""

import asyncio
import base64
import struct
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from rankband_core.errors import Denied, Misconfigured, Unreachable
from rankband_router.ingest.settings import CONSUMER, KafkaSettings

TIMEOUT_S = 10.0
_EVENTS_MAX = 1_000
_LETTERS_KEPT_MS = 30 * 86_400_000
_DENIALS = (
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
)

# A topic's name, and the number of one of its partitions.
Partition = tuple[str, int]


class Topic(NamedTuple):
    id: str  # as Kafka's tools print it; a topic that is created again has another
    partitions: int


class Broker:
    def __init__(self, settings: KafkaSettings) -> None:
        self._brokers = settings.brokers
        self._cause: KafkaError | None = None
        self._admin = settings.client(AdminClient, {}, {"error_cb": self._note})

    async def cluster_id(self) -> str:
        return str((await self._answer(self._admin.describe_cluster(request_timeout=TIMEOUT_S))).cluster_id)

    async def topics(self, names: Iterable[str]) -> dict[str, Topic]:
        """Those that exist, as they are now."""
        topics = {}
        asked = self._admin.describe_topics(TopicCollection(list(names)), request_timeout=TIMEOUT_S)
        for name, future in asked.items():
            if found := await self._answer(future, none_for=KafkaError.UNKNOWN_TOPIC_OR_PART):
                topics[name] = Topic(id_text(name, found.topic_id), len(found.partitions))
        return topics

    async def make_dead_letters(self, name: str) -> None:
        if not await self.topics([name]):
            config = {"cleanup.policy": "delete", "retention.ms": str(_LETTERS_KEPT_MS)}
            made = self._admin.create_topics([NewTopic(name, 1, config=config)], request_timeout=TIMEOUT_S)
            await self._answer(made[name], none_for=KafkaError.TOPIC_ALREADY_EXISTS)

    async def starts(self, topics: Mapping[str, Topic]) -> dict[Partition, int]:
        return await self._offsets(topics, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    async def ends(self, topics: Mapping[str, Topic]) -> dict[Partition, int]:
        """Past the records of open transactions too, as those may yet commit."""
        return await self._offsets(topics, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    async def _offsets(self, topics: Mapping[str, Topic], which: OffsetSpec) -> dict[Partition, int]:
        asks = {TopicPartition(name, n): which for name, topic in topics.items() for n in range(topic.partitions)}
        level = IsolationLevel.READ_UNCOMMITTED
        asked = self._admin.list_offsets(asks, isolation_level=level, request_timeout=TIMEOUT_S)
        return {(one.topic, one.partition): (await self._answer(future)).offset for one, future in asked.items()}

    async def _answer(self, future: "Future[Any]", none_for: int = 0) -> Any:
        try:
            answer = await asyncio.wrap_future(future)
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() == none_for:
                return None
            self._admin.poll(0)
            # A refused login or certificate shows in a request only as its timeout.
            cause = error if self._cause is None else self._cause
            kind = Denied if _is_denial(cause) else Unreachable
            raise kind(f"Kafka at {self._brokers} failed: {cause.str()}") from None
        self._admin.poll(0)
        self._cause = None
        return answer

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error


class Commits:
    """A group's offsets, read by a consumer that never joins it.

    The admin client's `list_consumer_group_offsets` crashes the process if the group's coordinator has just moved.
    """

    def __init__(self, settings: KafkaSettings, broker: Broker, group: str) -> None:
        self.group = group
        self.consumer = settings.client(Consumer, {}, {**CONSUMER, "group.id": group, "enable.auto.commit": False})
        self._broker = broker

    async def offsets(self, topics: Mapping[str, Topic]) -> dict[Partition, int]:
        """Where the group would read on from."""
        starts = await self._broker.starts(topics)
        asked = [TopicPartition(*partition) for partition in starts]
        try:
            committed = await asyncio.to_thread(self.consumer.committed, asked, TIMEOUT_S)
        except KafkaException as failure:
            raise Unreachable(f"Kafka gave no offsets of the group {self.group}: {failure.args[0].str()}") from None
        finally:
            self.consumer.consume(_EVENTS_MAX, 0)  # Its log and errors would pile up.
        return starts | {
            (one.topic, one.partition): max(one.offset, starts[one.topic, one.partition])
            for one in committed
            if is_for(one, topics[one.topic])
        }


def id_text(name: str, topic_id: Any) -> str:
    """Raises `Misconfigured` for the zero id, under which all topics would be one source and lose records."""
    halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    if not any(halves):
        raise Misconfigured(
            f"Kafka gives the topic {name} no id: it needs version 2.8 or later, and inter.broker.protocol.version too"
        )
    return base64.urlsafe_b64encode(struct.pack(">qq", *halves)).decode().rstrip("=")


def _is_denial(error: KafkaError) -> bool:
    if error.code() == KafkaError._SSL:
        return "certificate" in error.str()
    # A connection that breaks during the login has the same code, but a cause of librdkafka's own.
    return error.code() in _DENIALS and not any(text in error.str() for text in ("Local: Broker", "Local: Timed"))


def is_for(committed: TopicPartition, topic: Topic) -> bool:
    """A commit that came late may have landed on a new topic of the same name. An operator's names no topic."""
    return not committed.metadata or committed.metadata.partition(" ")[0] == topic.id
