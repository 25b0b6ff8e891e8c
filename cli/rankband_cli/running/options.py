"""The options that `up` and `serve` share."""

import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.times import parse_duration
from rankband_cli.running import addresses

if TYPE_CHECKING:
    from rankband_core.cluster.context import Settings

DEFAULT_PORT = 7420
DEFAULT_HTTP_PORT = 7421
DEFAULT_METRICS_PORT = 7424
DEFAULT_LEASE_S = 5
DEFAULT_RETRY_WINDOW = "1h"
DEFAULT_JOURNAL_RETENTION = "30d"


def setting(name: str, metavar: str | None, text: str, **rules: Any) -> Any:
    """An option that can also be given as a variable: `--etcd-user` as RANKBAND_ETCD_USER."""
    variable = "RANKBAND_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=text, **rules)


HttpPort = Annotated[
    int | None,
    setting(
        "http-port",
        "N",
        "The port for read-only JSON. The default is 7421 beside gRPC's 7420, and otherwise a free one.",
        min=0,
        max=65535,
    ),
]
Lease = Annotated[int, setting("lease", "SECONDS", "How long a silent node keeps its share.", min=2, max=300)]
RetryWindow = Annotated[str, setting("retry-window", "DURATION", "How long an event id is remembered.")]
JournalRetention = Annotated[str, setting("journal-retention", "DURATION", "How long history is kept.")]
PublishUrl = Annotated[
    str, setting("publish-url", "URL", "Write public tops to s3://BUCKET/PREFIX or file:///DIR.", show_default=False)
]
WebhookUrl = Annotated[
    str, setting("webhook-url", "URL", "POST each event here, signed with RANKBAND_WEBHOOK_SECRET.", show_default=False)
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    setting("log-level", None, "The lowest level that is logged.", case_sensitive=False),
]
LogFormat = Annotated[
    Literal["text", "json"], setting("log-format", None, "With json, each line is one object.", case_sensitive=False)
]
MetricsListen = Annotated[
    str | None,
    setting(
        "metrics-listen",
        "HOST[:PORT]",
        "Where Prometheus scrapes, with no token. The default is 127.0.0.1, on 7424 beside gRPC's 7420.",
    ),
]


def settings(
    lease_s: int, retry_window: str, journal_retention: str, publish_url: str = "", webhook_url: str = ""
) -> "Settings":
    from rankband_core.cluster.context import Settings

    return Settings(
        lease_s,
        _seconds(retry_window, "--retry-window"),
        _seconds(journal_retention, "--journal-retention"),
        publish_url,
        webhook_url,
        os.environ.get("RANKBAND_WEBHOOK_SECRET", ""),
    )


def _seconds(duration: str, option: str) -> int:
    if (seconds := int(parse_duration(duration).total_seconds())) < 1:
        raise CommandError(f"{option} must be at least 1s.")
    return seconds


def choose_metrics(given: str | None, port: int) -> tuple[str, int]:
    if given:
        return addresses.split(given, "--metrics-listen", DEFAULT_METRICS_PORT)
    return "127.0.0.1", DEFAULT_METRICS_PORT if port == DEFAULT_PORT else 0


def choose_http_port(given: int | None, port: int) -> int:
    """Whoever moves the gRPC port is making room for another Rankband, which would want 7421 too."""
    if given is None:
        return DEFAULT_HTTP_PORT if port == DEFAULT_PORT else 0
    if given and given == port:
        raise CommandError(f"gRPC and HTTP cannot share the port {port}. Choose another --http-port.")
    return given
