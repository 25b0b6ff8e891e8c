"""The options that `up` and `serve` share."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.running import addresses
from rankband_cli.times import parse_duration

if TYPE_CHECKING:
    from rankband_core.context import Settings

DEFAULT_PORT = 7420
DEFAULT_HTTP_PORT = 7421
DEFAULT_METRICS_PORT = 7424
DEFAULT_LEASE_S = 5
DEFAULT_RETRY_WINDOW = "1h"
DEFAULT_JOURNAL_RETENTION = "30d"

HttpPort = Annotated[
    int | None,
    typer.Option(
        envvar="RANKBAND_HTTP_PORT",
        min=0,
        max=65535,
        metavar="N",
        help="The port for read-only JSON. The default is 7421 beside gRPC's 7420, and otherwise a free one.",
    ),
]
Lease = Annotated[
    int,
    typer.Option(
        envvar="RANKBAND_LEASE", min=2, max=300, metavar="SECONDS", help="How long a silent node keeps its share."
    ),
]
RetryWindow = Annotated[
    str,
    typer.Option(envvar="RANKBAND_RETRY_WINDOW", metavar="DURATION", help="How long an event id is remembered."),
]
JournalRetention = Annotated[
    str,
    typer.Option(envvar="RANKBAND_JOURNAL_RETENTION", metavar="DURATION", help="How long history is kept."),
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option(envvar="RANKBAND_LOG_LEVEL", case_sensitive=False, help="The least that is logged."),
]
LogFormat = Annotated[
    Literal["text", "json"],
    typer.Option(envvar="RANKBAND_LOG_FORMAT", case_sensitive=False, help="With json, each line is one object."),
]
MetricsListen = Annotated[
    str | None,
    typer.Option(
        envvar="RANKBAND_METRICS_LISTEN",
        metavar="HOST[:PORT]",
        help="Where Prometheus scrapes, with no token. The default is 127.0.0.1, on 7424 beside gRPC's 7420.",
    ),
]


def setting(name: str, metavar: str | None, text: str, **rules: Any) -> Any:
    variable = "RANKBAND_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=text, **rules)


def settings(lease_s: int, retry_window: str, journal_retention: str) -> "Settings":
    from rankband_core.context import Settings

    retry_window_s = int(parse_duration(retry_window).total_seconds())
    if retry_window_s < 1:
        raise CommandError("--retry-window must be at least 1s.")
    journal_retention_s = int(parse_duration(journal_retention).total_seconds())
    if journal_retention_s < 1:
        raise CommandError("--journal-retention must be at least 1s.")
    return Settings(lease_s, retry_window_s, journal_retention_s)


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
