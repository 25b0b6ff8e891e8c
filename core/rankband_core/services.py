"""A public gRPC service as plain functions, so that a role needs no server to be called."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

# Takes the request. It is a coroutine function that returns the reply, or for a stream an asynchronous generator.
Handler = Callable[[Any], Any]
Q = TypeVar("Q")
R = TypeVar("R")
# Takes a call's reply, or why it has none. It never raises.
Settle = Callable[[R | Exception], None]


class Joinable(ABC, Generic[Q, R]):
    """A handler that can take a call without a task to wait for it."""

    @abstractmethod
    def join(self, request: Q, settle: Settle[R]) -> None:
        """Calls `settle` once, unless it raises."""

    async def __call__(self, request: Q) -> R:
        future: asyncio.Future[R] = asyncio.Future()

        def settle(reply: R | Exception) -> None:
            if not future.cancelled():
                future.set_exception(reply) if isinstance(reply, Exception) else future.set_result(reply)

        self.join(request, settle)
        return await future


class Service(NamedTuple):
    descriptor: ServiceDescriptor
    handlers: dict[str, Handler]  # by method name
    end_watches: Callable[[], None] = lambda: None  # called when its server begins to stop

    def methods(self) -> Iterator[tuple[MethodDescriptor, Handler]]:
        return ((method, self.handlers[method.name]) for method in self.descriptor.methods)


def service(descriptor: ServiceDescriptor, *parts: object) -> Service:
    """Finds each method, `GetRank` as `get_rank`, on exactly one of the parts."""
    handlers = {}
    for method in descriptor.methods:
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
        [handlers[method.name]] = [getattr(part, name) for part in parts if hasattr(part, name)]
    return Service(descriptor, handlers)
