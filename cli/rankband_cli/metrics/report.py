"""What a process tells its health checks and its scrapes. Those ports open before its role exists."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rankband_cli.metrics.families import Source
from rankband_core.metrics import Meters
from rankband_core.server.health import IsServing


class Report:
    def __init__(self) -> None:
        self.meters = Meters()
        self.sources: Sequence[Source] = ()
        self._is_serving: IsServing | None = None

    async def is_serving(self) -> bool:
        return self._is_serving is not None and await self._is_serving()

    @contextmanager
    def of_role(self, meters: Meters, is_serving: IsServing, sources: Sequence[Source]) -> Iterator[None]:
        """Before and after the block, the process is alive but not serving."""
        self.meters, self._is_serving, self.sources = meters, is_serving, sources
        try:
            yield
        finally:
            self._is_serving, self.sources = None, ()
