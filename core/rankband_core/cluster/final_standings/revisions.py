"""Publishes a closed period's next revision.

It is entered in the map as a draft, written, marked as whole, copied to the store's list of periods, and only then
read. An erasure waits for the drafts that it finds, as they may name its player.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from rankband_core import limits
from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings import amendments
from rankband_core.cluster.final_standings.amendments import Added, Amendment
from rankband_core.cluster.final_standings.cache import Cache
from rankband_core.cluster.final_standings.ladder import FinalLadder
from rankband_core.cluster.final_standings.period import ClosedPeriod
from rankband_core.errors import Failure, Reason, Unreachable
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.names import ladder_parts, period_parts
from rankband_core.peers.band_queries import in_groups
from rankband_core.shardmap.entries import PERIODS, PeriodEntry

# After this, a draft's author is taken for dead.
DRAFT_PATIENCE_S = 20
_GIVE_UP_S = 1.0
# Of the largest rows, this keeps an item under the store's 4 MiB.
_ITEM_ROWS = 2_000


class Wanted(NamedTuple):
    records: Mapping[str, Mapping[bytes, bytes]]  # by ladder and player; b"" removes
    disqualified: Collection[bytes] = ()


# Given the latest revision.
Wanting = Callable[[ClosedPeriod], Awaitable[Wanted]]


def require_room(period: ClosedPeriod) -> None:
    if period.amendments.size_bytes >= limits.REVISIONS_BYTES_MAX:
        name, most = period_parts(period.name)[1], limits.REVISIONS_BYTES_MAX >> 20
        raise Failure(Reason.LIMIT_REACHED, f"period: the revisions of {name} have reached their limit of {most} MiB")


async def settle_draft(context: Context, period: str, wait_s: float = DRAFT_PATIENCE_S) -> None:
    """Returns once the draft that a period has now is in effect or given up. Anyone may, as its author may be dead."""
    view, clock = context.view, context.clock
    draft = entry.draft if (entry := view.periods.get(period)) else None
    deadline_s = clock.elapsed_s() + wait_s
    while draft and (entry := view.periods.get(period)) and entry.draft == draft:
        settled = replace(entry, draft=None, drafted=False)
        if entry.drafted and entry.state == "closed":
            settled = replace(settled, editions=(*(one for one in entry.editions if one.id != draft.id), draft))
            await catalog.shelve_periods(context.store, {period: settled})
        elif entry.state == "closed" and (left_s := deadline_s - clock.elapsed_s()) > 0:
            await view.changed(view.revision, left_s)
            continue
        if view.periods.get(period) == entry:
            await view.swap({PERIODS + period: settled})


async def revise(context: Context, board: Board, period: str, wanted: Wanting) -> bool:
    """Returns once the latest revision is as wanted, and whether that took a new one.

    `wanted` is asked while no other revision can be published, so a stale answer cannot undo a later one.
    """
    revised = won = False
    while not won:
        changed, won = await _publish(context, board, period, await begin_draft(context, period), wanted)
        revised |= changed
    return revised


async def begin_draft(context: Context, period: str) -> PeriodEntry:
    """Returns the period's entry once that has a draft of the caller's own."""
    view = context.view
    while True:
        await settle_draft(context, period)
        entry = view.periods.get(period)
        if entry is None or entry.state != "closed":
            raise Failure(Reason.PERIOD_EXPIRED, "period: its standings have just been dropped")
        if entry.draft is None:
            edition = entry.editions[-1]
            draft = replace(edition, amendments=edition.amendments + 1, last=context.new_id())
            await view.swap({PERIODS + period: (drafting := replace(entry, draft=draft))})
            if view.periods.get(period) == drafting:
                return drafting


async def _publish(
    context: Context, board: Board, period: str, entry: PeriodEntry, wanted: Wanting
) -> tuple[bool, bool]:
    """Whether there was anything to change, and whether this draft is known to have settled that."""
    view, store, draft = context.view, context.store, entry.draft
    assert draft
    outcome, shelf = replace(entry, draft=None), amendments.shelf_of(period, draft)
    try:
        latest = await ClosedPeriod.open(Cache(store, view), board, period, entry)
        changes, new_ladders = await _changes(latest, await wanted(latest))
        if items := _chained(changes, draft.amendments, latest.edition.last, draft.last):
            await store.shelve(shelf, items)
            outcome = replace(entry, draft=replace(draft, new_ladders=draft.new_ladders + new_ladders), drafted=True)
    except BaseException:
        # Saves the next author the wait, but must not hold up a process that is stopping.
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(_GIVE_UP_S):
                if view.periods.get(period) == entry:
                    await view.swap({PERIODS + period: outcome})
        raise
    if view.periods.get(period) != entry:
        await store.shelve(shelf, dict.fromkeys(items))
        return False, False
    won = await view.swap({PERIODS + period: outcome})
    if not won and view.periods.get(period) == entry:
        await settle_draft(context, period, 0)
    elif outcome.drafted and view.periods.get(period) == outcome:
        await settle_draft(context, period)
    return bool(items), won


async def _changes(latest: ClosedPeriod, wanted: Wanted) -> tuple[list[Amendment], int]:
    """With how many ladders they begin. A disqualified player stays out, whatever else is wanted for them."""
    barred = await latest.disqualified({player for records in wanted.records.values() for player in records})
    by_ladder = {
        name: {player: record for player, record in records.items() if player not in barred}
        for name, records in wanted.records.items()
    }
    ladders = await latest.ladders(also=by_ladder)
    found = [
        one async for one in in_groups(lambda name: _amended(latest, name, ladders[name], by_ladder[name]), by_ladder)
    ]
    changes = [one for one in found if one.removed or one.withdrawn or one.added]
    if not (changes or wanted.disqualified):
        return [], 0
    new_ladders = sum(not ladders[f"{latest.name}/{one.segment}"].exists for one in changes)
    # The players are ranked anew, so the gaps of those who were erased close too.
    for name, ladder in ladders.items():
        serials = zip(ladder.changes.serials, ladder.changes.added, strict=True)
        blank, gaps = [serial for serial, row in serials if not row.player], await ladder.open_gaps()
        if blank or gaps:
            changes.append(Amendment(0, "", ladder_parts(name)[2], gaps, blank))
    return [*changes, Amendment(0, "", "", disqualified=list(wanted.disqualified))], new_ladders


async def _amended(latest: ClosedPeriod, name: str, ladder: FinalLadder, records: Mapping[bytes, bytes]) -> Amendment:
    amendment, changes = Amendment(0, "", ladder_parts(name)[2]), ladder.changes
    layout, in_copy, keys = latest.board.layout(name), await ladder.in_copy(records.keys()), {}
    for player, record in records.items():
        index = changes.index_of.get(player)
        position, old = in_copy.get(player, (0, b""))
        if record == (old if index is None else changes.added[index].record):
            continue
        if index is not None:
            amendment.withdrawn.append(changes.serials[index])
        elif old:
            amendment.removed.append(position)
        if record:
            keys[player] = layout.key(record, player)
    tie_end = layout.score_end if latest.board.shared_ties else None
    before = await ladder.before_in_copy([*keys.values(), *(key[:tie_end] for key in keys.values())])
    amendment.added = [
        Added(before[key], before[key[:tie_end]], key[: layout.reached_end], player, records[player])
        for player, key in keys.items()
    ]
    return amendment


def _chained(changes: list[Amendment], number: int, previous: str, last: str) -> dict[str, bytes]:
    """The items of a revision, each naming the one before."""
    parts, items = [part for amendment in changes for part in _parts(amendment)], {}
    for index, part in enumerate(parts, 1):
        name = last if index == len(parts) else f"{last}/{index}"
        items[name], previous = formats.encode(replace(part, number=number, previous=previous)), name
    return items


def _parts(amendment: Amendment) -> Iterator[Amendment]:
    fields = {name: getattr(amendment, name) for name in ("removed", "withdrawn", "added", "disqualified")}
    for at in range(0, max(map(len, fields.values())), _ITEM_ROWS):
        yield replace(amendment, **{name: rows[at : at + _ITEM_ROWS] for name, rows in fields.items()})
