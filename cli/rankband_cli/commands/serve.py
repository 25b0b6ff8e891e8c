"""`rankband serve`: one role of a cluster."""

import os
import re
import socket
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.times import parse_duration
from rankband_cli.running import addresses
from rankband_cli.running.kafka import KafkaBrokers, KafkaConfig, KafkaGroup, KafkaTopics, kafka_settings
from rankband_cli.running.options import (
    DEFAULT_JOURNAL_RETENTION,
    DEFAULT_LEASE_S,
    DEFAULT_PORT,
    DEFAULT_RETRY_WINDOW,
    HttpPort,
    JournalRetention,
    Lease,
    LogFormat,
    LogLevel,
    MetricsListen,
    PublishUrl,
    RetryWindow,
    WebhookUrl,
    choose_http_port,
    choose_metrics,
    setting,
    settings,
)
from rankband_cli.running.security import read_secret, secured

if TYPE_CHECKING:
    from rankband_core.server.auth.settings import Security

app = typer.Typer()

# A node's peers learn its port from the shard map, so any will do.
_PORTS = {"router": DEFAULT_PORT, "coordinator": 7422, "node": 0, "ingest": 0}
_HEALTH_PORT = 7423


@app.command()
@secured(peers=True)
def serve(
    security: "Security",
    role: Annotated[
        Literal["router", "node", "coordinator", "ingest"],
        typer.Argument(metavar="ROLE", help="router, node, coordinator or ingest."),
    ],
    etcd: Annotated[str, setting("etcd", "HOST:PORT", "etcd's members, with commas.")],
    store: Annotated[str, setting("store", "URL", "cassandra://HOST/KEYSPACE, or sqlite:///PATH on one machine.")],
    listen: Annotated[
        str,
        setting(
            "listen", "HOST[:PORT]", "The default port is 7420 for a router, 7422 for a coordinator, else a free one."
        ),
    ] = "127.0.0.1",
    http_host: Annotated[str, setting("http-host", "HOST", "Router: where HTTP listens.")] = "127.0.0.1",
    http_port: HttpPort = None,
    health_listen: Annotated[
        str | None, setting("health-listen", "HOST[:PORT]", "Also serve gRPC health here, alone and without TLS.")
    ] = None,
    metrics_listen: MetricsListen = None,
    connection_age: Annotated[
        str | None, setting("connection-age", "DURATION", "Router: have clients reconnect, and so find new routers.")
    ] = None,
    advertise: Annotated[
        str | None, setting("advertise", "HOST[:PORT]", "Where other roles reach it, if not where it listens.")
    ] = None,
    name: Annotated[
        str | None, setting("name", "NAME", "The process's name. A node needs its own, the same on every start.")
    ] = None,
    redis: Annotated[
        str, setting("redis", "URL", "Node: its Redis, as redis://, rediss:// or unix://.", show_default=False)
    ] = "",
    redis_password_file: Annotated[
        Path | None, setting("redis-password-file", "FILE", "Node: Redis's password. Or set RANKBAND_REDIS_PASSWORD.")
    ] = None,
    redis_ca_file: Annotated[
        Path | None, setting("redis-ca-file", "FILE", "Node: the authorities to trust for Redis.")
    ] = None,
    redis_cert_file: Annotated[
        Path | None, setting("redis-cert-file", "FILE", "Node: a client certificate for Redis.")
    ] = None,
    redis_key_file: Annotated[
        Path | None, setting("redis-key-file", "FILE", "Node: that certificate's key, in PEM.")
    ] = None,
    drain_timeout: Annotated[
        str, setting("drain-timeout", "DURATION", "Node: how long it waits to be emptied after SIGTERM.")
    ] = "5m",
    recover: Annotated[
        bool, setting("recover", None, "Coordinator: rebuild a lost shard map. The old cluster must have stopped.")
    ] = False,
    expect_nodes: Annotated[
        int, setting("expect-nodes", "N", "Coordinator: a cold start goes ahead once this many are up.", min=0)
    ] = 0,
    etcd_prefix: Annotated[str, setting("etcd-prefix", "PREFIX", "Where the shard map is in etcd.")] = "/rankband/",
    etcd_user: Annotated[str | None, setting("etcd-user", "NAME", "The user to sign in to etcd as.")] = None,
    etcd_password_file: Annotated[
        Path | None, setting("etcd-password-file", "FILE", "That user's password. Or set RANKBAND_ETCD_PASSWORD.")
    ] = None,
    etcd_ca_file: Annotated[
        Path | None, setting("etcd-ca-file", "FILE", "The authorities to trust for etcd, in PEM.")
    ] = None,
    etcd_cert_file: Annotated[
        Path | None, setting("etcd-cert-file", "FILE", "A client certificate for etcd, in PEM.")
    ] = None,
    etcd_key_file: Annotated[Path | None, setting("etcd-key-file", "FILE", "That certificate's key, in PEM.")] = None,
    kafka: KafkaBrokers = "",
    kafka_topics: KafkaTopics = "",
    kafka_group: KafkaGroup = "",
    kafka_config: KafkaConfig = None,
    lease: Lease = DEFAULT_LEASE_S,
    retry_window: RetryWindow = DEFAULT_RETRY_WINDOW,
    journal_retention: JournalRetention = DEFAULT_JOURNAL_RETENTION,
    publish_url: PublishUrl = "",
    webhook_url: WebhookUrl = "",
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Run one role of a cluster: router, node, coordinator or ingest."""
    from rankband_core.model.names import NAME, NAME_RULE

    if role == "node" and not (name and redis):
        raise CommandError("a node needs --name and --redis, such as --name node-1 --redis redis://127.0.0.1:6379.")
    if name and not NAME.fullmatch(name):
        raise CommandError(f"--name {NAME_RULE}.")
    if re.search(r"//[^/]*:.*@|[?&]password=", redis) and any(redis in word for word in sys.argv):
        raise CommandError("other users can read a password in --redis. Set RANKBAND_REDIS_PASSWORD instead.")
    host, port = addresses.split(listen, "--listen", _PORTS[role])

    from rankband_cli.running.process import run_process
    from rankband_cli.running.roles import ROLES, Setup
    from rankband_core.shardmap.etcd import EtcdSettings

    setup = Setup(
        name=name or f"{role}-{socket.gethostname().partition('.')[0]}-{os.getpid()}",
        host=host,
        port=port,
        http_host=http_host,
        http_port=choose_http_port(http_port, port) if role == "router" else 0,
        advertise=advertise,
        etcd=EtcdSettings(
            endpoints=tuple(etcd.replace(",", " ").split()),
            prefix=etcd_prefix,
            user=etcd_user,
            password=read_secret(etcd_password_file, "RANKBAND_ETCD_PASSWORD"),
            ca_file=etcd_ca_file,
            cert_file=etcd_cert_file,
            key_file=etcd_key_file,
        ),
        store=store,
        settings=settings(lease, retry_window, journal_retention, publish_url, webhook_url),
        redis=redis,
        redis_password=(role == "node" and read_secret(redis_password_file, "RANKBAND_REDIS_PASSWORD")) or "",
        redis_tls_files=(redis_ca_file, redis_cert_file, redis_key_file),
        security=security,
        health=addresses.split(health_listen, "--health-listen", _HEALTH_PORT) if health_listen else None,
        metrics=choose_metrics(metrics_listen, port),
        connection_age_s=parse_duration(connection_age).total_seconds() if connection_age else 0,
        drain_timeout_s=parse_duration(drain_timeout).total_seconds(),
        recover=recover,
        expected_nodes=expect_nodes,
        kafka=kafka_settings(kafka, kafka_topics, kafka_group, kafka_config) if role == "ingest" else None,
    )
    run_process(partial(ROLES[role], setup), setup.name, log_level, log_format)
