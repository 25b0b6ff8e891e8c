"""How to reach Kafka, and what to read there."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from confluent_kafka import KafkaException

from rankband_core.errors import Misconfigured

T = TypeVar("T")
log = logging.getLogger(__package__)

_DEAD_LETTERS = ".dead-letters"
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,236}")  # Kafka's 249, less that suffix
_PROPERTY = re.compile(r"[\w.]+")

# What counting once rests on.
CONSUMER = {
    "auto.offset.reset": "earliest",
    "enable.auto.commit": True,  # of the offsets that are stored, which are only those that the journal has
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "group.protocol": "classic",
    "partition.assignment.strategy": "roundrobin",
}
PRODUCER = {"enable.idempotence": True, "acks": "all"}
_OURS = {*CONSUMER, *PRODUCER, "bootstrap.servers", "group.id", "allow.auto.create.topics", "transactional.id"}
_DEFAULTS = {
    "client.id": "rankband",
    "log_level": 4,
    "log.connection.close": False,
    "reconnect.backoff.max.ms": 2_000,
    "log.thread.name": False,
}
# Every failed connection, and every setting that is for another kind of client.
_QUIET = ("FAIL", "CONFWARN")


@dataclass(frozen=True)
class KafkaSettings:
    brokers: str
    topics: tuple[str, ...]
    group: str = ""  # by default, one that is the cluster's own
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)  # librdkafka's

    def __post_init__(self) -> None:
        if not (self.brokers and self.topics):
            raise Misconfigured("give --kafka and --kafka-topics, such as --kafka kafka1:9092 --kafka-topics scores")
        for topic in self.topics:
            if not _TOPIC.fullmatch(topic):
                raise Misconfigured(f"--kafka-topics: {topic!r} must be 1 to 236 letters, digits, '_', '.' or '-'")
            if topic.endswith(_DEAD_LETTERS):
                raise Misconfigured(f"--kafka-topics: name {topic.removesuffix(_DEAD_LETTERS)}, not its dead letters")
        if taken := _OURS & self.properties.keys():
            raise Misconfigured(f"--kafka-config: remove {min(taken)}, which Rankband sets itself")

    def client(self, kind: Callable[..., T], defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> T:
        common = {"bootstrap.servers": self.brokers, "allow.auto.create.topics": False, "logger": _Log()}
        try:
            return kind({**_DEFAULTS, **defaults, **self.properties, **fixed, **common})
        except KafkaException as error:
            raise Misconfigured(f"--kafka-config: {error.args[0].str()}") from None


def dead_letter_topic(topic: str) -> str:
    return topic + _DEAD_LETTERS


def parse_properties(text: str) -> dict[str, str]:
    """Lines of NAME=VALUE. An error quotes none, as they hold passwords."""
    properties = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            name, equals, value = line.partition("=")
            # librdkafka quotes a name that it does not know, and "sasl.password: c2U=" would pass for one.
            if not (equals and _PROPERTY.fullmatch(name.strip())):
                raise Misconfigured(f"--kafka-config: line {number} is not NAME=VALUE")
            properties[name.strip()] = value.strip()
    return properties


class _Log:
    def log(self, level: int, message: str, *values: object) -> None:
        log.log(logging.DEBUG if values[0] in _QUIET else min(level, logging.WARNING), message, *values)
