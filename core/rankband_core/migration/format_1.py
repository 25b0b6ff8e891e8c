"""Format 1 kept no digest beside an event id's hash, so any content passes for a retry of one of its events."""

import numpy as np

from rankband_core import formats
from rankband_core.formats import ID_HASH_BYTES, MARK_BYTES, Entry, Snapshot


def read_snapshot(data: bytes, what: str) -> Snapshot:
    snapshot = formats.decode(data, Snapshot, what)
    for generation in snapshot.generations if data[0] == 1 else ():
        generation.marks = np.frombuffer(generation.marks, f"S{ID_HASH_BYTES}").astype(f"S{MARK_BYTES}").tobytes()
    return snapshot


def read_entry(data: bytes, what: str) -> Entry:
    """Goes by each mark's length, since an erasure writes an old entry's changes back under the current version."""
    entry = formats.decode(data, Entry, what)
    for change in entry.changes:
        change.mark = _widened(change.mark)
    for run in entry.runs:
        if len(run.marks[0]) == ID_HASH_BYTES:
            run.marks = list(map(_widened, run.marks))
    return entry


def _widened(mark: bytes) -> bytes:
    return mark and mark.ljust(MARK_BYTES, b"\0")
