"""Bounds the items that calls have in flight, since one call can be the work of ten thousand.

Each method has a share of its own, so that writes which wait for a failover leave room for reads.
"""

from collections import Counter
from typing import Any

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor

from rankband_core import limits
from rankband_core.auth.caller import Scope, current_caller
from rankband_core.errors import Failure, Reason
from rankband_core.services import Handler

_ITEM_TYPES = (FieldDescriptor.TYPE_MESSAGE, FieldDescriptor.TYPE_STRING)
_PAGE_FIELDS = ("page_size", "above", "below")


class Workload:
    def __init__(self) -> None:
        self._items: Counter[str] = Counter()  # by method

    def bounded(self, method: MethodDescriptor, handler: Handler) -> Handler:
        """Refuses before the handler spends anything on a call, or refusals alone could fill the process."""
        lists = [field.name for field in method.input_type.fields if field.is_repeated and field.type in _ITEM_TYPES]
        sizes = [field.name for field in method.input_type.fields if field.name in _PAGE_FIELDS]
        if method.server_streaming or not (lists or sizes):
            return handler
        in_flight, name = self._items, method.name

        async def counted(request: Any, items: int) -> Any:
            weight = 1 if current_caller().scope >= Scope.SERVICE else 2
            if weight * in_flight[name] >= limits.ITEMS_IN_FLIGHT_MAX:
                raise Failure(Reason.OVERLOADED, f"this server has too much of {name} in flight; try again")
            in_flight[name] += items
            try:
                return await handler(request)
            finally:
                in_flight[name] -= items

        def unary(request: Any) -> Any:
            entries = 0
            for size in sizes:
                entries += getattr(request, size)
            items = entries if entries > limits.PAGE_SIZE_SMALL else 0
            for listed in lists:
                items += len(getattr(request, listed))
            # A call that claims more will be refused as invalid, and must not shut others out meanwhile.
            return counted(request, min(items, limits.SUBMISSIONS_MAX)) if items else handler(request)

        return unary
