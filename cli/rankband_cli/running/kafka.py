"""The options that say how to reach Kafka."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rankband_router.ingest.settings import KafkaSettings

KafkaBrokers = Annotated[
    str, typer.Option(envvar="RANKBAND_KAFKA", metavar="HOST:PORT", help="Ingest: Kafka's brokers, with commas.")
]
KafkaTopics = Annotated[
    str, typer.Option(envvar="RANKBAND_KAFKA_TOPICS", metavar="NAMES", help="Ingest: the topics, with commas.")
]
KafkaGroup = Annotated[
    str, typer.Option(envvar="RANKBAND_KAFKA_GROUP", metavar="NAME", help="Ingest: in place of rankband-CLUSTER_ID.")
]
KafkaConfig = Annotated[
    Path | None,
    typer.Option(envvar="RANKBAND_KAFKA_CONFIG", metavar="FILE", help="Ingest: librdkafka's settings, as for SASL."),
]


def kafka_settings(brokers: str, topics: str, group: str, config: Path | None) -> "KafkaSettings":
    from rankband_router.ingest.settings import KafkaSettings, parse_properties

    properties = parse_properties(config.read_text("utf-8-sig")) if config else {}
    if password := os.environ.get("RANKBAND_KAFKA_PASSWORD"):
        properties["sasl.password"] = password
    return KafkaSettings(brokers, tuple(dict.fromkeys(topics.replace(",", " ").split())), group, properties)
