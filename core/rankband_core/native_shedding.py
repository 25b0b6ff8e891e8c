"""pygrpc-native hands its loop every call that arrives, however far behind the loop is, and has no setting to stop it.

Refusing a call in its handler costs a good part of serving it, so the queue would grow for as long as an overload
lasted. Here the thread that takes calls in drops the excess, and the loop answers those with no task and no request.
This replaces a private method, which is why the package is pinned exactly.
"""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from pygrpc_native import EVENT_CALL
from pygrpc_native.aio import Server

from rankband_core import limits
from rankband_core.errors import Reason
from rankband_core.grpc_status import grpc_status, too_many_calls
from rankband_core.meters import Meters

_CODE, _MESSAGE, _TRAILERS = grpc_status(too_many_calls())
_EVENTS_AT_ONCE = 1024
# This keeps the loop's turns short, so that refusals are quick and leases are renewed.
_STARTS_A_TURN = 256
_OF_GRPC = "/grpc."  # health and reflection, which neither wait nor are refused

# Kind, call, method, request, and the rest. A call that is to be refused has lost its request.
Event = tuple[Any, ...]


class SheddingServer(Server):
    def __init__(self, options: Sequence[tuple[str, int]]) -> None:
        super().__init__(options=options)
        self.meters = Meters()
        self._waiting: OrderedDict[int, Event] = OrderedDict()
        self._lock = threading.Lock()  # for the rest
        self._arrived: list[Event] = []
        self._unstarted = self._unstarted_bytes = 0
        self._turn_is_due = False

    def _dispatch(self) -> None:
        front, loop = self._front, self._loop
        assert front and loop
        while (events := front.recv_batch_details(_EVENTS_AT_ONCE)) is not None:
            with self._lock:
                self._arrived += map(self._screened, events)
                was_due, self._turn_is_due = self._turn_is_due, True
            if not was_due:
                try:
                    loop.call_soon_threadsafe(self._turn)
                except RuntimeError:  # the loop has closed
                    front.close()
                    return

    def _screened(self, event: Event) -> Event:
        if event[0] == EVENT_CALL:
            if (
                self._unstarted + len(self._calls) >= limits.CALLS_IN_FLIGHT_MAX
                or self._unstarted_bytes >= limits.BYTES_IN_FLIGHT_MAX
            ) and not self._table[event[2]][0].startswith(_OF_GRPC):
                return *event[:3], None
            self._unstarted += 1
            self._unstarted_bytes += len(event[3])
        return event

    def _turn(self) -> None:
        """No call is cancelled in the turn that starts it, as the server would then never forget it."""
        front, loop, waiting = self._front, self._loop, self._waiting
        assert front and loop
        with self._lock:
            arrived, self._arrived = self._arrived, []
        cancellations, abandoned = [], []
        for event in arrived:
            if event[0] != EVENT_CALL:
                if call := waiting.pop(event[1], None):
                    abandoned.append(call)
                else:
                    cancellations.append(event)
            elif event[3] is None:
                # Not in the thread: each reply lets go of the GIL, which a busy loop is slow to give back.
                front.fail(event[1], _CODE.value[0], _MESSAGE, _TRAILERS)
                self.meters.failures["grpc", self._table[event[2]][0].rpartition("/")[2], Reason.OVERLOADED] += 1
            else:
                waiting[event[1]] = event
                if self._table[event[2]][0].startswith(_OF_GRPC):
                    waiting.move_to_end(event[1], last=False)
        starts = [waiting.popitem(last=False)[1] for _ in range(min(len(waiting), _STARTS_A_TURN))]
        self._on_events(cancellations + starts)
        with self._lock:
            self._unstarted -= len(starts) + len(abandoned)
            self._unstarted_bytes -= sum([len(event[3]) for event in starts + abandoned])
            self._turn_is_due = bool(waiting or self._arrived)
            if self._turn_is_due:
                loop.call_soon(self._turn)
