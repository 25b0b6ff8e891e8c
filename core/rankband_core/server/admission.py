"""Decides which calls a port has room for, and when they start.

h2corn hands over at most 64 calls in a turn of the loop, and the rest wait where no limit of ours can see them. If each
started at once, turns would lengthen and that queue would only grow. So while calls keep coming, they are taken in and
counted but not started. That keeps turns short, and the excess is refused promptly.
"""

import asyncio
from collections import deque

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.server.auth.caller import SERVICE_SCOPE, Caller
from rankband_core.server.sockets import Peer

# Of each method. While every turn brings calls, so many start at once before any has to wait.
_UNDELAYED_MAX = 256
_STARTS_A_TURN = 500
# If no turn is ever quiet, calls start once in so many. That is time to take in eight for each that starts.
_BUSY_TURNS_MAX = 64


class Crowded(Exception):
    """Not a `Failure`, because a refusal must cost far less than an answer."""


class InFlight:
    """What the calls of a port hold."""

    def __init__(self) -> None:
        self.finite = 0  # calls other than endless streams
        self.request_bytes = 0
        self.unsent_bytes: dict[Peer, int] = {}  # of replies that h2corn has had no room for, by connection
        self.refusing = False
        self._arrivals = 0  # since the last quiet turn
        self._started: dict[str, int] = {}  # by method, with no delay
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    def arrive(self) -> None:
        if not self._arrivals:
            asyncio.get_running_loop().call_soon(self._check_turn, 0, 0)
        self._arrivals += 1

    def delay(self, method: str) -> asyncio.Future[None] | None:
        """What a call must wait for before it starts, if anything. A flood of one method delays no other."""
        if not self._arrivals:
            return None
        if method not in self._waiting:
            self._started[method] = started = self._started.get(method, 0) + 1
            if started <= _UNDELAYED_MAX:
                return None
            self._waiting[method] = deque()
        self._waiting[method].append(start := asyncio.Future[None]())
        return start

    def _check_turn(self, arrivals_before: int, busy_turns: int) -> None:
        quiet = self._arrivals == arrivals_before
        if quiet or busy_turns >= _BUSY_TURNS_MAX:
            busy_turns = 0
            self._start_some()
        if quiet and not self._waiting:
            self._arrivals = 0
        else:
            asyncio.get_running_loop().call_soon(self._check_turn, self._arrivals, busy_turns + 1)

    def _start_some(self) -> None:
        self._started.clear()
        for method, starts in list(self._waiting.items()):
            for _ in range(min(len(starts), _STARTS_A_TURN)):
                if not (start := starts.popleft()).cancelled():
                    start.set_result(None)
            if not starts:
                del self._waiting[method]


class Room:
    """One call's part of what is in flight. Players and the public get only half of the room."""

    __slots__ = ("_bytes", "_calls", "_finite", "_weight")

    def __init__(self, calls: InFlight, caller: Caller) -> None:
        if calls.refusing:
            raise Failure(Reason.NOT_READY, "this server is stopping; try again")
        self._calls = calls
        self._weight = 1 if caller.scope >= SERVICE_SCOPE else 2
        self._bytes = self._finite = 0
        if self._weight * calls.finite > limits.CALLS_IN_FLIGHT_MAX - self._weight:
            raise Crowded

    def hold(self, size: int) -> None:
        self._bytes += size
        self._calls.request_bytes += size
        if self._weight * self._calls.request_bytes > limits.BYTES_IN_FLIGHT_MAX:
            raise Crowded

    def begin(self, finite: bool) -> None:
        """Only once the request has come, so that a caller who never sends one takes nobody's place."""
        self._finite = finite
        self._calls.finite += finite
        if self._weight * self._calls.finite > limits.CALLS_IN_FLIGHT_MAX:
            raise Crowded

    def leave(self) -> None:
        self._calls.finite -= self._finite
        self._calls.request_bytes -= self._bytes
