"""Bounds the items that calls have in flight, since one call can be the work of ten thousand.

Each method has a share of its own, so that writes which wait for a failover leave room for reads.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.server.auth.caller import SERVICE_SCOPE, current_caller
from rankband_core.server.method_table import policy_of
from rankband_core.server.services import Handler


class Workload:
    def __init__(self) -> None:
        self._items: Counter[str] = Counter()  # by method

    def bounded(self, method: MethodDescriptor, handler: Handler) -> Handler:
        """Refuses before the handler spends anything on a call, or refusals alone could fill the process."""
        lists, sizes = policy_of(method).lists, policy_of(method).sizes
        if not (lists or sizes):
            return handler
        return _Share(method.name, self._items, lists, sizes, handler).answer


@dataclass
class _Share:
    method: str
    in_flight: Counter[str]
    lists: tuple[str, ...]
    sizes: tuple[str, ...]
    handler: Handler

    def answer(self, request: Any) -> Any:
        entries = 0
        for size in self.sizes:
            entries += getattr(request, size)
        # A larger page is refused as invalid, and a few of those must not shut others out of a batch.
        items = entries if limits.PAGE_SIZE_SMALL < entries <= limits.PAGE_SIZE_MAX else 0
        for listed in self.lists:
            items += len(getattr(request, listed))
        # A call that claims more will be refused as invalid, and must not shut others out meanwhile.
        return self._counted(request, min(items, limits.SUBMISSIONS_MAX)) if items else self.handler(request)

    async def _counted(self, request: Any, items: int) -> Any:
        weight = 1 if current_caller().scope >= SERVICE_SCOPE else 2
        if weight * self.in_flight[self.method] >= limits.ITEMS_IN_FLIGHT_MAX:
            raise Failure(Reason.OVERLOADED, f"this server has too much of {self.method} in flight; try again")
        self.in_flight[self.method] += items
        try:
            return await self.handler(request)
        finally:
            self.in_flight[self.method] -= items
