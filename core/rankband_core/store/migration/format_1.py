"""Reads format 1, which differs in two ways.

It kept no digest beside an event id's hash, so any content passes for a retry of one of its events. And a journal entry
held its changes one by one, but for *runs* of plain scores, which it held as columns.
"""

from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rankband_core.model import formats
from rankband_core.model.formats import ID_HASH_BYTES, MARK_BYTES, Entry, Erasure, Pass, Snapshot
from rankband_core.model.writes import Change, Changes, Write


class _Run(Struct):
    like: Write  # with nothing in the other fields
    players: list[bytes]
    scores: list[bytes]
    times: list[bytes]
    event_ids: list[bytes]
    metadata: list[bytes]
    positions: list[int] = []

    def __iter__(self) -> Iterator[Write]:
        columns = self.players, self.scores, self.times, self.event_ids, self.metadata, self.positions or repeat(0)
        for player, score, time, event_id, metadata, position in zip(*columns, strict=False):
            yield replace(
                self.like,
                player=player,
                score=score,
                time=time,
                event_id=event_id,
                metadata=metadata,
                position=position,
            )


class _Records(Struct):
    ladders: tuple[str, ...]
    befores: list[list[bytes]]  # a column for each ladder
    afters: list[list[bytes]]


class _RunChanges(Struct, array_like=True):
    run: _Run
    records: _Records
    previous: list[bytes]
    marks: list[bytes]

    def __iter__(self) -> Iterator[Change]:
        by_ladder = map(zip, map(repeat, self.records.ladders), self.records.befores, self.records.afters)
        return map(Change, self.run, map(list, zip(*by_ladder, strict=True)), self.previous, self.marks)


class _Entry(Struct, array_like=True):
    time_us: int
    confirmed: int
    changes: list[Change]
    passes: list[Pass] = []
    erasures: list[Erasure] = []
    runs: list[_RunChanges] = []  # these came before the changes


def read_snapshot(data: bytes, what: str) -> Snapshot:
    snapshot = formats.decode(data, Snapshot, what)
    for generation in snapshot.generations if data[0] == 1 else ():
        generation.marks = np.frombuffer(generation.marks, f"S{ID_HASH_BYTES}").astype(f"S{MARK_BYTES}").tobytes()
    return snapshot


def converted_entry(data: bytes, what: str) -> bytes:
    """A journal entry of any version, in the current format."""
    if not data.startswith(b"\1"):
        return data
    old = formats.decode(data, _Entry, what)
    changes = Changes.of(list(chain(*old.runs, old.changes)))
    changes.marks = [mark and mark.ljust(MARK_BYTES, b"\0") for mark in changes.marks]
    return formats.encode(Entry(old.time_us, old.confirmed, changes, old.passes, old.erasures))
