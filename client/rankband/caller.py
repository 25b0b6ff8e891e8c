"""Deadlines, retries and the choice of router, for every call.

Only UNAVAILABLE is retried, until the deadline. Calls stay with one router until it fails.
"""

import math
import random
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from rankband.errors import UNREACHABLE, RankbandError, from_rpc
from rankband.transport import Transport, find_method

Reply = TypeVar("Reply", bound=Message)

_BACKOFF_FIRST_S = 0.02
_BACKOFF_MAX_S = 1.0
# An attempt with less time than this would only hide the real cause behind a timeout.
_ATTEMPT_MIN_S = 0.02


class Attempts:
    """The time that one call has left, and what its failures so far imply."""

    __slots__ = ("_backoff_s", "_deadline", "failures", "maybe_applied")

    def __init__(self, timeout_s: float) -> None:
        self._deadline = time.monotonic() + timeout_s
        self._backoff_s = _BACKOFF_FIRST_S
        self.failures = 0
        self.maybe_applied = False

    def left_s(self) -> float | None:
        return None if self._deadline == math.inf else self._deadline - time.monotonic()

    def next_delay_s(self) -> float | None:
        """How long to wait before another attempt, or None if there is no time for one."""
        delay_s = self._backoff_s * random.uniform(0.5, 1)
        self._backoff_s = min(self._backoff_s * 2, _BACKOFF_MAX_S)
        return delay_s if time.monotonic() + delay_s + _ATTEMPT_MIN_S < self._deadline else None


class Caller:
    def __init__(self, transport: Transport, addresses: Sequence[str], timeout_s: float, wait: bool) -> None:
        self._transport = transport
        self._addresses = addresses
        # A random start spreads clients over the routers.
        self._address = random.choice(addresses)
        self._timeout_s = timeout_s
        self._wait = wait

    async def call(self, request: Message, reply: type[Reply], *, timeout_s: float | None = None) -> Reply:
        """Make any unary call of the API: `call(GetBoardRequest(name="laps"), GetBoardResponse)`.

        The request is sent again while the service is unavailable, so it must be safe to repeat.
        """
        return await self._call(request, reply, self._attempts(timeout_s))

    async def stream(
        self, request: Message, reply: type[Reply], *, timeout_s: float = math.inf, opening_s: float | None = None
    ) -> AsyncGenerator[Reply, None]:
        """Make any server-streaming call of the API. It has no deadline unless one is given.

        It is retried only until its first reply, for `opening_s`: how to resume after that is for the caller to say.
        """
        method = find_method(type(request), reply, True)  # type: ignore[arg-type]
        whole = Attempts(timeout_s)
        opening: Attempts | None = Attempts(min(timeout_s, opening_s or self._timeout_s))
        while True:
            address = self._address
            try:
                async with aclosing(self._transport.stream(address, method, request, whole.left_s())) as replies:
                    async for item in replies:
                        opening, self._wait = None, True
                        yield item
                return
            except grpc.RpcError as failure:
                await self._recover(from_rpc(failure, address), address, opening or Attempts(0))

    def _attempts(self, timeout_s: float | None) -> Attempts:
        return Attempts(self._timeout_s if timeout_s is None else timeout_s)

    async def _call(self, request: Message, reply: type[Reply], attempts: Attempts) -> Reply:
        method = find_method(type(request), reply, False)  # type: ignore[arg-type]  # Classes are hashable.
        while True:
            address = self._address
            try:
                answer: Reply = await self._transport.unary(address, method, request, attempts.left_s())
            except grpc.RpcError as failure:
                await self._recover(from_rpc(failure, address), address, attempts)
            else:
                self._wait = True
                return answer

    async def _paged(
        self, request: Any, reply: type[Reply], timeout_s: float | None, *, one_deadline: bool = False
    ) -> AsyncGenerator[Reply, None]:
        """Yield the replies of a call that has page tokens. Each has its own deadline, unless `one_deadline`."""
        attempts = self._attempts(timeout_s)
        while True:
            page: Any = await self._call(request, reply, attempts if one_deadline else self._attempts(timeout_s))
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def _recover(self, error: RankbandError, address: str, attempts: Attempts) -> None:
        """Get ready for another attempt, or raise `error`."""
        attempts.failures += 1
        error.maybe_applied = attempts.maybe_applied = attempts.maybe_applied or error.maybe_applied
        self._wait = self._wait or error.reason != UNREACHABLE
        if error.retryable or error.code is grpc.StatusCode.DEADLINE_EXCEEDED:
            self._leave(address)
        absent = not self._wait and attempts.failures >= len(self._addresses)
        if absent or not error.retryable or not await self._back_off(attempts):
            raise error from None

    def _leave(self, address: str) -> None:
        # Concurrent calls that fail on one router must move on by one, not by one each.
        if self._address == address:
            self._address = self._addresses[(self._addresses.index(address) + 1) % len(self._addresses)]

    async def _back_off(self, attempts: Attempts) -> bool:
        delay_s = attempts.next_delay_s()
        if delay_s is not None:
            await self._transport.sleep(delay_s)
        return delay_s is not None
