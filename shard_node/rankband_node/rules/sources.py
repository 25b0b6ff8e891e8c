"""The rules of ordered sources: each position has one fate, and none passes one that is undecided.

Refusals are remembered, or a refused position would pass for a duplicate once a later one had counted. A file's row is
decided afresh when it is offered again. A topic's record stays refused, and can count only as a dead letter.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, repeat

from msgspec.structs import replace

from rankband_core import limits
from rankband_core.cluster.topics import EPOCH_POSITIONS
from rankband_core.errors import Reason
from rankband_core.model.formats import Pass
from rankband_core.model.names import is_partition
from rankband_core.model.writes import Action, Write, WriteBatch
from rankband_core.peers.messages import Declined, Duplicate, Outcome
from rankband_node.state.refusals import reason_for
from rankband_node.state.slot import Slot

TOO_MANY_IDS = Declined(
    Reason.LIMIT_REACHED, "event_id: the memory for event ids is full; slow down, or shorten the retry window"
)
_TOO_MANY_SOURCES = Declined(Reason.LIMIT_REACHED, f"source: a cluster keeps at most {limits.SLOT_SOURCES_MAX:,}")
_OUT_OF_TURN = Declined(Reason.NOT_READY, "position: an earlier one is undecided; send that first")
_UNKNOWN_ORIGIN = Declined(
    Reason.NOT_POSSIBLE, "this cluster does not remember refusing it, so cannot tell if it has counted", final=True
)
_REFUSE = Action.REFUSE


def out_of_line(writes: WriteBatch, homes: Sequence[Slot], unsettled: Iterable[int]) -> list[int]:
    """The sources' writes in each slot where one is unsettled, or does more than follow a position that is known."""
    slots, last = {homes[n] for n in (*unsettled, *compress(count(), writes.origins))}, dict[tuple[Slot, str], int]()
    for position, slot, kind, after in zip(
        writes.positions, homes, writes.each_kind(), writes.afters or repeat(0), strict=False
    ):
        if position:
            decided = last.get(key := (slot, kind.source)) or slot.sources.get(kind.source, 0)
            last[key] = position
            if not (decided and after <= decided < position) or decided < EPOCH_POSITIONS <= position:
                slots.add(slot)
    return [n for n in compress(count(), map(slots.__contains__, homes)) if writes.positions[n]]


def _as_first_read(slot: Slot, write: Write) -> Write:
    """Format 1 knew a topic's record by its offset alone, with no leader epoch. One that it decided keeps that."""

    def known(source: str, position: int) -> int:
        plain = position % EPOCH_POSITIONS
        decided = plain <= slot.sources.get(source, 0) < EPOCH_POSITIONS
        return plain if decided or reason_for(slot.refusals.get(source), plain) else position

    source, origin = write.source, write.origin and (write.origin[0], known(*write.origin))
    return replace(write, position=known(source, write.position), after=known(source, write.after), origin=origin)


class Sources:
    """The slots' sources as the writes of a batch decided so far would leave them."""

    def __init__(self, duplicate: Callable[[Slot, Write], Duplicate]) -> None:
        self.passes: list[Pass] = []
        self._duplicate = duplicate
        self._positions: dict[tuple[int, str], int] = {}
        self._refusals: dict[tuple[int, str, int], Reason | None] = {}

    def decide(self, slot: Slot, write: Write, settle: Callable[[Write], Outcome]) -> Outcome:
        """`settle` decides a write whose position allows it."""
        if write.position >= EPOCH_POSITIONS and is_partition(write.source):
            write = _as_first_read(slot, write)
        source, position, origin = write.source, write.position, write.origin
        decided = self._decided(slot, source)
        if position <= decided:
            if not (refusal := self._earlier_refusal(slot, write)) or is_partition(source):
                return refusal or self._duplicate(slot, write)
            write = replace(write, origin=(origin := (source, position)))
        if write.after > decided:
            return _OUT_OF_TURN
        if not decided and len(slot.sources) >= limits.SLOT_SOURCES_MAX:
            return _TOO_MANY_SOURCES

        outcome: Outcome
        if origin and (refusal := self._earlier_refusal(slot, write)) in (None, _UNKNOWN_ORIGIN):
            outcome, origin = refusal or self._duplicate(slot, write), None
        elif write.action is _REFUSE:
            outcome = Declined(Reason(write.metadata.decode()), "")
        else:
            outcome = settle(write)

        if isinstance(outcome, Declined):
            if outcome is TOO_MANY_IDS or outcome.reason is Reason.NOT_READY or origin == (source, position):
                return outcome
            # A dead letter that is refused again is still known by its origin.
            reason = None if write.origin else outcome.reason
            self.passes.append(Pass(slot.number, source, position, reason))
            self._refusals[slot.number, source, position] = reason
            outcome = Declined(outcome.reason, outcome.message, final=True)
        else:
            if isinstance(outcome, Duplicate):
                # Its event id will be forgotten, and then only the position keeps a replay from counting.
                self.passes.append(Pass(slot.number, source, position, origin=origin))
            if origin:
                self._refusals[slot.number, *origin] = None
        self._positions[slot.number, source] = max(position, decided)
        return outcome

    def _decided(self, slot: Slot, source: str) -> int:
        return self._positions.get((slot.number, source)) or slot.sources.get(source, 0)

    def _earlier_refusal(self, slot: Slot, write: Write) -> Declined | None:
        """Of this record, or of the one whose dead letter it is, unless that has counted since."""
        source, position = write.origin or (write.source, write.position)
        refusals, key = slot.refusals.get(source), (slot.number, source, position)
        if reason := self._refusals[key] if key in self._refusals else reason_for(refusals, position):
            return Declined(reason, "it was refused when it was first read", final=True)
        if write.origin and key not in self._refusals:
            forgotten = refusals.forgotten if refusals else 0
            if not forgotten < position <= self._decided(slot, source):
                return _UNKNOWN_ORIGIN
        return None
