"""The options that `up` and `serve` share."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.times import parse_duration

if TYPE_CHECKING:
    from rankband_core.context import Settings

DEFAULT_LEASE_S = 5
DEFAULT_RETRY_WINDOW = "1h"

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
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option(envvar="RANKBAND_LOG_LEVEL", case_sensitive=False, help="The least that is logged."),
]


def settings(lease_s: int, retry_window: str) -> "Settings":
    from rankband_core.context import Settings

    retry_window_s = int(parse_duration(retry_window).total_seconds())
    if retry_window_s < 1:
        raise CommandError("--retry-window must be at least 1s.")
    return Settings(lease_s, retry_window_s)
