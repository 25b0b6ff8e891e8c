"""The one way in, for gRPC and HTTP. An entry point sets `CALLER` from `identifier`, then calls what `guard` gave."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.server.auth import rules
from rankband_core.server.auth.caller import ANONYMOUS, CALLER, SERVICE_SCOPE, Caller, Scope
from rankband_core.server.auth.peers import PEER_SERVICE, PeerTrust
from rankband_core.server.auth.rates import Rate
from rankband_core.server.auth.settings import NO_SECURITY, Security
from rankband_core.server.method_table import policy_of
from rankband_core.server.services import Handler
from rankband_core.server.workload import Workload
from rankband_core.shardmap.view import ShardMap

# Takes the `authorization` header, which may be empty.
Identify = Callable[[str], Awaitable[Caller]]


class Gate:
    """Whoever makes one also runs `follow_keys`. Without a `view`, no board is public."""

    def __init__(self, security: Security = NO_SECURITY, view: ShardMap | None = None) -> None:
        self._view = view
        self._workload = Workload()
        self._verifier = None
        if security.checks_tokens:
            from rankband_core.server.auth.tokens import Verifier  # PyJWT is slow to import

            self._verifier = Verifier(security)
        self.identify: Identify | None = self._verifier.identify if self._verifier else None
        self._identify_peer = PeerTrust(security).identify if security.cluster_secret or self.identify else None
        self._public = rules.Public(self._is_public, security.public_top)
        lesser = {Scope.PUBLIC: security.public_rate_limit, Scope.PLAYER: security.player_rate_limit}
        self._rates = [Rate(lesser.get(scope, security.rate_limit)) for scope in Scope]
        self._streams: Counter[str] = Counter()  # of players and the public, by subject

    async def follow_keys(self) -> None:
        if self._verifier and self._verifier.keys:
            await self._verifier.keys.follow()

    def identifier(self, method: MethodDescriptor) -> Identify | None:
        """None if auth is off."""
        return self._identify_peer if method.containing_service.name == PEER_SERVICE else self.identify

    def guard(self, method: MethodDescriptor, handler: Handler) -> Handler:
        handler = self._workload.bounded(method, handler)
        if not self.identify or method.containing_service.name == PEER_SERVICE:
            return handler
        rule, public = policy_of(method).access, self._public
        lists = [] if method.client_streaming else [item.name for item in method.input_type.fields if item.is_repeated]

        def admit(request: Any) -> Caller:
            caller = CALLER.get(ANONYMOUS)
            cost = 1 + sum(len(getattr(request, name)) for name in lists) // limits.ITEMS_A_CALL if lists else 1
            rate = self._rates[caller.scope]
            if not rate.take(caller.subject, cost, time.monotonic()):
                whose = "this token's" if caller.subject else "the public"
                raise Failure(Reason.RATE_LIMITED, f"{whose} limit of {rate.per_s:,} calls a second is used up")
            rules.check(rule, request, caller, public)
            return caller

        async def trimmed(trim: Callable[[Any], Any], request: Any) -> Any:
            return trim(await handler(request))

        def unary(request: Any) -> Any:
            """No coroutine itself, since each one in a call's chain costs it a few microseconds."""
            lesser = admit(request).scope < SERVICE_SCOPE
            return trimmed(rule.trim, request) if lesser and rule.trim else handler(request)

        def stream(request: Any) -> Any:
            caller = admit(request)
            return (
                self._lesser_stream(rule, handler, request, caller)
                if caller.scope < Scope.SERVICE
                else handler(request)
            )

        return stream if method.server_streaming else unary

    async def _lesser_stream(
        self, rule: rules.Rule, handler: Handler, request: Any, caller: Caller
    ) -> AsyncIterator[Any]:
        streams, subject = self._streams, caller.subject
        most = limits.PLAYER_STREAMS_MAX if subject else limits.PUBLIC_STREAMS_MAX
        if streams[subject] >= most:
            whose = "a player" if subject else "the public"
            raise Failure(Reason.RATE_LIMITED, f"{whose} may have at most {most:,} streams open")
        streams[subject] += 1
        try:
            async with aclosing(handler(request)) as replies:
                async for reply in replies:
                    rules.check(rule, request, caller, self._public)  # The board may be public no longer.
                    yield rule.trim(reply) if rule.trim else reply
        finally:
            streams[subject] -= 1
            if not streams[subject]:
                del streams[subject]

    def _is_public(self, name: str) -> bool:
        if self._view is None:
            return False
        self._view.require_founded()
        board = self._view.boards.get(name)
        return board is not None and board.definition.public
