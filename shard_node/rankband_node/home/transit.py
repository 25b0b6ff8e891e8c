"""The sizes of slots that are between two homes.

A tiered ladder's total takes every slot, and throughout a drain some slot is always moving. Nothing changes a slot on
its way, so its old home answers with its sizes until it lets go, and its next home until it has loaded it.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rankband_core.cluster.context import Context
from rankband_core.peers.messages import ExpectSlot
from rankband_core.shardmap.entries import Assignment, Incarnation
from rankband_node.state.slot import Slot

Sizes = dict[str, int]  # by table
# The slot's players wait meanwhile.
_TELL_TIMEOUT_S = 0.5


class Transit:
    def __init__(self, context: Context, incarnation: Incarnation) -> None:
        self._incarnation = incarnation
        self._context = context
        self._view = context.view
        self._leaving: dict[int, Sizes] = {}
        self._arriving: dict[int, ExpectSlot] = {}

    @asynccontextmanager
    async def leaving(self, slots: list[Slot]) -> AsyncIterator[None]:
        """Enter this once the slots take no more writes, and leave it before another home may take them."""
        for slot in slots if self._view.tiered else ():
            self._leaving[slot.number] = {name: len(table) for name, table in slot.tables.items()}
        try:
            yield
            for slot in slots:
                if slot.number in self._leaving and self._view.slots:
                    call = ExpectSlot(slot.number, slot.epoch + 1, self._leaving[slot.number])
                    await self._context.peers.attempt(self._view.slots[slot.number].next_home, call, _TELL_TIMEOUT_S)
        finally:
            self._leaving = {}

    def expect(self, call: ExpectSlot) -> None:
        """A call that comes after its slot did is ignored, as the slot may have changed since."""
        if self._view.slots and self._view.slots[call.slot].epoch < call.epoch:
            self._arriving[call.slot] = call

    def arrived(self, number: int) -> None:
        self._arriving.pop(number, None)

    def sizes(self, number: int) -> Sizes | None:
        """Of a slot that is not served here. None unless it is surely served nowhere, and has not changed."""
        if (call := self._arriving.get(number)) and self._view.slots:
            handed_here = Assignment(call.epoch, self._incarnation.id, self._incarnation.node, handed_over=True)
            if self._view.slots[number] == handed_here:
                return call.sizes
        return self._leaving.get(number)
