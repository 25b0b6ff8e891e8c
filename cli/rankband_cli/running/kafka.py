"""The options that say how to reach Kafka."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rankband_cli.running.options import setting

if TYPE_CHECKING:
    from rankband_router.ingest.settings import KafkaSettings

KafkaBrokers = Annotated[str, setting("kafka", "HOST:PORT", "Ingest: Kafka's brokers, with commas.")]
KafkaTopics = Annotated[str, setting("kafka-topics", "NAMES", "Ingest: the topics, with commas.")]
KafkaGroup = Annotated[
    str, setting("kafka-group", "NAME", "Ingest: the consumer group. The default is rankband-CLUSTER_ID.")
]
KafkaConfig = Annotated[Path | None, setting("kafka-config", "FILE", "Ingest: librdkafka's settings, as for SASL.")]


def kafka_settings(brokers: str, topics: str, group: str, config: Path | None) -> "KafkaSettings":
    from rankband_router.ingest.settings import KafkaSettings, parse_properties

    properties = parse_properties(config.read_text("utf-8-sig")) if config else {}
    if password := os.environ.get("RANKBAND_KAFKA_PASSWORD"):
        properties["sasl.password"] = password
    return KafkaSettings(brokers, tuple(dict.fromkeys(topics.replace(",", " ").split())), group, properties)
