"""`rankband ingest`: dead letters, and the topics that hold periods open."""

from typing import Annotated

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, Json, Yes, confirm, connect
from rankband_cli.output.text import counted, print_json, print_line, print_table
from rankband_cli.running.kafka import KafkaBrokers, KafkaConfig, KafkaGroup, KafkaTopics, kafka_settings

app = typer.Typer(help="Send Kafka's dead letters again, or forget a topic.")


@app.command()
def resend(
    kafka: KafkaBrokers = "",
    kafka_topics: KafkaTopics = "",
    kafka_group: KafkaGroup = "",
    kafka_config: KafkaConfig = None,
    everything: Annotated[bool, typer.Option("--all", help="Also those that an earlier run sent.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    as_json: Json = False,
) -> None:
    """Send dead letters back to their topics. None counts twice, and those that still fail come back."""
    import asyncio

    from rankband_core.errors import Unreachable
    from rankband_router.ingest import resending

    settings = kafka_settings(kafka, kafka_topics, kafka_group, kafka_config)
    try:
        found = {name: asyncio.run(resending.resend(settings, name, everything, dry_run)) for name in settings.topics}
    except Unreachable as error:
        raise CommandError(f"{error}. It is safe to run this again.") from None
    rows = [(topic, reason, count) for topic, reasons in found.items() for reason, count in reasons.most_common()]
    total = sum(count for _, _, count in rows)
    if as_json:
        print_json({"letters": total, "sent": not dry_run, "topics": found})
        return
    if rows:
        print_table(["TOPIC", "REASON", "LETTERS"], [(*row[:2], f"{row[2]:,}") for row in rows], right=["LETTERS"])
    print_line(f"{'Would send' if dry_run else 'Sent'} {counted(total, 'dead letter')} again.")


@app.command()
def forget(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="As `rankband status` shows it.")],
    yes: Yes = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Let periods close without a topic. Stop its ingesters first, or they register it again."""
    from rankband.v1 import coordinator_pb2 as api

    confirm(f"let periods close without the events that wait in {topic}", yes)
    with connect(address) as client:
        client.call(api.ForgetTopicRequest(topic=topic), api.ForgetTopicResponse)
    if as_json:
        print_json({"topic": topic, "forgotten": True})
    else:
        print_line(f"{topic} is forgotten.")
