"""Chooses where a backup's journals end, so that it has no entry without those of other journals that led to it.

A merge's steps are in two journals, and so are an entrant and their place under a cap. The journals' ends cannot be
read at one instant, so they are read three times. The second reading is moved on until it has every cause. A cause that
it lacks is within the third, and what that cause led to is after the first.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from rankband_core.errors import Damaged, Misconfigured
from rankband_core.model.entrants import PLACE_HASH_BYTES, place_hash
from rankband_core.model.names import board_of, entered_period
from rankband_core.model.writes import Action, Changes
from rankband_core.peers.band_queries import in_groups
from rankband_core.peers.joining import merge_step
from rankband_core.store import Store
from rankband_core.store.journals import read_entry

Ends = dict[str, int]  # each journal's last position


class _Link(NamedTuple):
    journal: str
    position: int
    fact: Hashable  # that the entry there records
    cause: Hashable


async def read_ends(store: Store) -> list[Ends]:
    journals = list(await store.journals())
    return [
        dict(zip(journals, [last async for last in in_groups(store.last_position, journals)], strict=True))
        for _ in range(3)
    ]


async def causal_ends(store: Store, readings: list[Ends], seeds: Mapping[str, int]) -> Ends:
    """`seeds` are the boards', by id."""
    first, second, third = readings

    async def links_in(journal: str) -> list[_Link]:
        links, last = list[_Link](), max(second[journal], third[journal])
        if last > first[journal]:
            async for position, entry in store.read_journal(journal, first[journal] + 1):
                with suppress(Damaged, Misconfigured):  # Damage is for `checks` to judge.
                    links += [_Link(journal, position, *link) for link in _facts(read_entry(entry).changes, seeds)]
                if position >= last:
                    break
        return links

    return _with_causes(second, [link async for links in in_groups(links_in, first) for link in links])


def _with_causes(ends: Ends, links: list[_Link]) -> Ends:
    while True:
        causes = {link.cause for link in links if link.position <= ends[link.journal]} - {None}
        lacking = {
            one.journal: one.position for one in links if one.fact in causes and one.position > ends[one.journal]
        }
        if not lacking:
            return ends
        ends = ends | lacking


def _facts(changes: Changes, seeds: Mapping[str, int]) -> Iterator[tuple[Hashable, Hashable]]:
    """Each with its cause."""
    actions = {kind.action for kind in changes.writes.kinds}
    if Action.MERGE_STEP not in actions and not any(map(entered_period, set(changes.effects.tables))):
        return
    for change in changes:
        write = change.write
        if write.action is Action.MERGE_STEP:
            yield (write.event_id, step := merge_step(change)), (write.event_id, step - 1)
        elif write.action is Action.ADMIT:
            yield write.player[:PLACE_HASH_BYTES], None
        else:
            for table, before, _ in change.effects:
                if not before and (period := entered_period(table)):
                    yield None, place_hash(seeds.get(board_of(table), 0), period, write.player)
