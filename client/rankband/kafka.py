"""Publishes scores to a Kafka topic that `rankband serve ingest` reads. Only this module imports confluent-kafka."""

import atexit
import logging
from collections.abc import Callable, Mapping
from typing import Any, Self, Unpack

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from grpc import StatusCode

from rankband.errors import RankbandError
from rankband.messages import Event, submission
from rankband.submitter import Failures
from rankband.v1.leaderboard_pb2 import Submission

BUFFER_FULL = "BUFFER_FULL"
NOT_PUBLISHED = "NOT_PUBLISHED"
_WAIT_S = 30.0
_log = logging.getLogger("rankband")


class Publisher:
    """Any thread may publish. A score that was taken reaches Kafka, or goes to `on_error`, or is raised later."""

    def __init__(
        self,
        brokers: str,
        topic: str,
        *,
        capacity: int = 100_000,
        on_error: Callable[[RankbandError], object] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        """Up to `capacity` scores wait for Kafka, for as long as it takes. `config` goes to librdkafka."""
        if capacity < 1:
            raise ValueError("capacity must be at least 1")
        self._topic = topic
        self._capacity = capacity
        self._failures = Failures(on_error)
        self._closed = False
        # Java's partitioner, so that a player's scores share a partition whichever language publishes them.
        defaults = {"compression.type": "lz4", "message.timeout.ms": 0, "partitioner": "murmur2_random", "logger": _log}
        # Idempotence keeps a player's scores in order, and waits for every replica in sync.
        fixed = {"bootstrap.servers": brokers, "enable.idempotence": True, "queue.buffering.max.messages": capacity}
        try:
            self._producer = Producer({**defaults, **(config or {}), **fixed})
        except KafkaException as error:
            raise ValueError(f"config: {error.args[0].str()}") from None
        atexit.register(self.close)

    def publish(self, board: str, player: str, score: int, **event: Unpack[Event]) -> None:
        """Take a score, without waiting. If this raises, the score was not taken: BUFFER_FULL says to try later."""
        if self._closed:
            raise RuntimeError("the publisher is closed")
        item = submission(board, player, score, **event)
        self._producer.poll(0)
        if len(self._failures) >= self._capacity:
            self._failures.raise_all()
        try:
            self._producer.produce(self._topic, item.SerializeToString(), player.encode(), on_delivery=self._delivered)
        except BufferError:
            message = f"{self._capacity:,} scores are waiting for Kafka, so this one was not taken; try again later"
            raise _error(StatusCode.RESOURCE_EXHAUSTED, BUFFER_FULL, message, item) from None
        except KafkaException as error:
            raise _error(StatusCode.FAILED_PRECONDITION, NOT_PUBLISHED, error.args[0].str(), item) from None

    def flush(self, timeout_s: float = _WAIT_S) -> None:
        """Wait until Kafka has every score taken. After a timeout, those that are left go on waiting."""
        left = self._producer.flush(timeout_s)
        self._failures.raise_all()
        if left:
            raise RankbandError(StatusCode.DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED", f"{left:,} scores wait for Kafka")

    def close(self, timeout_s: float = _WAIT_S) -> None:
        """Flush, and fail the scores that Kafka has not taken in time."""
        self._closed = True
        atexit.unregister(self.close)
        if self._producer.flush(timeout_s):
            self._producer.purge()
            self._producer.flush(_WAIT_S)
        self._failures.raise_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _delivered(self, error: KafkaError | None, record: Message) -> None:
        if error:
            item = Submission.FromString(record.value() or b"")
            message = f"Kafka did not confirm it for {self._topic} ({error.str()})"
            self._failures.report(_error(StatusCode.UNAVAILABLE, NOT_PUBLISHED, message, item))


def _error(code: StatusCode, reason: str, message: str, item: Submission) -> RankbandError:
    error = RankbandError(code, reason, message)
    error.submission = item
    return error
