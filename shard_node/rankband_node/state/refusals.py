"""A slot's memory of the positions of one source that it refused, so that a refusal is as final as a write.

Without it, a refused record that is read again would pass for a duplicate and get no dead letter, and a dead letter
that is sent again could not be told from one that has counted since.
"""

from bisect import bisect_left

from rankband_core import limits
from rankband_core.errors import Reason
from rankband_core.model.formats import Refusals

_POSITION_BYTES = 8
_ITEM_BYTES = _POSITION_BYTES + 1


def reason_for(refusals: Refusals | None, position: int) -> Reason | None:
    if refusals is None or (at := _find(refusals, position)) is None:
        return None
    return refusals.reasons[refusals.packed[at + _POSITION_BYTES]]


def add(refusals: Refusals, position: int, reason: Reason) -> None:
    """Positions come in order."""
    if reason not in refusals.reasons:
        refusals.reasons.append(reason)
    packed = refusals.packed
    packed += position.to_bytes(_POSITION_BYTES) + bytes([refusals.reasons.index(reason)])
    if len(packed) > limits.SOURCE_REFUSALS_MAX * _ITEM_BYTES:
        refusals.forgotten = int.from_bytes(packed[:_POSITION_BYTES])
        del packed[:_ITEM_BYTES]


def remove(refusals: Refusals | None, position: int) -> None:
    if refusals and (at := _find(refusals, position)) is not None:
        del refusals.packed[at : at + _ITEM_BYTES]


def _find(refusals: Refusals, position: int) -> int | None:
    packed, wanted = refusals.packed, position.to_bytes(_POSITION_BYTES)
    starts = range(0, len(packed), _ITEM_BYTES)
    at = _ITEM_BYTES * bisect_left(starts, wanted, key=lambda start: bytes(packed[start : start + _POSITION_BYTES]))
    return at if packed[at : at + _POSITION_BYTES] == wanted else None
