"""`rankband up`: all of Rankband on this machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_cli.failures import CommandError
from rankband_cli.running import addresses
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
    settings,
)
from rankband_cli.running.security import secured

if TYPE_CHECKING:
    from rankband_core.server.auth.settings import Security

app = typer.Typer()

SHARDS_MAX = 64


@app.command()
@secured(peers=False)
def up(
    security: "Security",
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where the data is kept.")] = Path("rankband-data"),
    host: Annotated[
        str, typer.Option("--host", metavar="HOST", help="Where to listen. Off loopback it needs auth and TLS.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The gRPC port. 0 picks a free one.")
    ] = DEFAULT_PORT,
    http_port: HttpPort = None,
    metrics_listen: MetricsListen = None,
    shards: Annotated[
        int, typer.Option(min=1, max=SHARDS_MAX, metavar="N", help="Shard nodes, each with its own Redis.")
    ] = 3,
    demo: Annotated[bool, typer.Option("--demo", help="Show a generated board, and keep its scores moving.")] = False,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Run each role as its own process, with a real etcd.")
    ] = False,
    store: Annotated[
        str | None, typer.Option(metavar="URL", help="With --cluster: cassandra://HOST/KEYSPACE in place of SQLite.")
    ] = None,
    recover: Annotated[
        bool, typer.Option("--recover", help="Rebuild the shard map from the store, whose old cluster has stopped.")
    ] = False,
    lease: Lease = DEFAULT_LEASE_S,
    retry_window: RetryWindow = DEFAULT_RETRY_WINDOW,
    journal_retention: JournalRetention = DEFAULT_JOURNAL_RETENTION,
    publish_url: PublishUrl = "",
    webhook_url: WebhookUrl = "",
    log_level: LogLevel = "warning",
    log_format: LogFormat = "text",
) -> None:
    """Run Rankband on this machine, until Ctrl-C."""
    from rankband_cli.local.plan import Plan
    from rankband_cli.local.up import up
    from rankband_cli.running.process import run_process

    if store and not cluster:
        raise CommandError("--store needs --cluster. Without it, the store is in the data folder.")
    if addresses.split(host, "--host", 0)[0] != host:
        raise CommandError("--host takes no port. Give that as --port.")
    security.api_port_settings.check(host)
    plan = Plan(
        data=data,
        host=host,
        port=port,
        http_port=choose_http_port(http_port, port),
        metrics=choose_metrics(metrics_listen, port),
        shards=shards,
        demo=demo,
        cluster=cluster,
        store=store,
        recover=recover,
        settings=settings(lease, retry_window, journal_retention, publish_url, webhook_url),
        security=security,
        log_level=log_level,
        log_format=log_format,
    )
    run_process(lambda _: up(plan), "up", log_level, log_format)
