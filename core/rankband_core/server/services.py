"""A public gRPC service as plain functions, so that a role needs no server to be called."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

# Takes the request. It is a coroutine function that returns the reply, or for a stream an asynchronous generator.
# A reply that is written directly in the wire format is returned as those bytes.
Handler = Callable[[Any], Any]


class Service(NamedTuple):
    descriptor: ServiceDescriptor
    handlers: dict[str, Handler]  # by method name
    end_watches: Callable[[], None] = lambda: None  # called when its server begins to stop

    def methods(self) -> Iterator[tuple[MethodDescriptor, Handler]]:
        return ((self.descriptor.methods_by_name[name], handler) for name, handler in self.handlers.items())


def service(descriptor: ServiceDescriptor, *parts: object) -> Service:
    """Finds each method, `GetRank` as `get_rank`, on exactly one of the parts."""
    handlers = {}
    for method in descriptor.methods:
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
        [handlers[method.name]] = [getattr(part, name) for part in parts if hasattr(part, name)]
    return Service(descriptor, handlers)


def decoding(method: MethodDescriptor, handler: Handler) -> Handler:
    """A handler whose reply is always a message, for a caller in this process."""
    decode = GetMessageClass(method.output_type).FromString

    async def answer(request: Any) -> Any:
        reply = await handler(request)
        return decode(reply) if isinstance(reply, bytes) else reply

    return handler if method.server_streaming else answer
