"""What `rankband up` was asked for."""

from dataclasses import dataclass
from pathlib import Path

from rankband_core.cluster.context import Settings
from rankband_core.server.auth.settings import Security

HOST = "127.0.0.1"


@dataclass(frozen=True, kw_only=True)
class Plan:
    data: Path
    port: int
    http_port: int
    shards: int
    demo: bool
    cluster: bool
    store: str | None
    recover: bool
    settings: Settings
    log_level: str
    host: str  # of gRPC and HTTP; all else is on `HOST`
    security: Security
    metrics: tuple[str, int]
    log_format: str

    @property
    def nodes(self) -> list[str]:
        return [f"node-{number}" for number in range(1, self.shards + 1)]
