"""Decides a run of writes a column at a time.

It has no rule of its own. Where any write of the run could meet one but the operator's, it leaves them all to `decide`.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from itertools import repeat
from operator import add

from rankband_core import limits
from rankband_core.formats import Records, Run, RunChanges
from rankband_core.keys import Layout
from rankband_core.names import HEADS, HIDDEN, period_of
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.memberships import exclusive_segments
from rankband_node.rules.operators import combine
from rankband_node.rules.sources import Sources
from rankband_node.state.event_ids import digests, id_hash
from rankband_node.state.groups import Group, group_of
from rankband_node.state.slot import Slot


def decide_run(
    run: Run,
    slots: Sequence[Slot | None],
    view: ShardMap,
    values: defaultdict[str, dict[bytes, bytes]],
    digests_taken: dict[bytes, bytes],
    sources: Sources,
) -> tuple[RunChanges, Group] | None:
    """The last three hold what the batch has decided so far. It adds to them, unless it gives None."""
    board, ladders, players = view.boards_by_id.get(run.like.board), run.like.ladders, run.players
    if board is None or exclusive_segments(ladders, board.segments.exclusive):
        return None
    if any(period_of(ladder) in view.periods for ladder in ladders):
        return None
    if not (group := group_of(players, slots)) or _any_barred(group, min(run.times)) or not sources.admits(run, group):
        return None
    marks, by_id = [b""] * len(run), {}
    if run.event_ids[0]:
        hashes = map(id_hash, players, run.event_ids, repeat(board.seed))
        by_id = dict(zip(hashes, digests(run.like, run.scores), strict=True))
        if len(by_id) < len(marks) or not digests_taken.keys().isdisjoint(by_id):
            return None
        marks = list(map(add, by_id, by_id.values()))
        if group.knows_any(marks):
            return None
    try:
        columns = [_combined(run, group.values(ladder), board.columns, values[ladder]) for ladder in ladders]
    except OverflowError:
        return None
    befores, afters = map(list, zip(*columns, strict=True))
    for ladder, column in zip(ladders, afters, strict=True):
        values[ladder].update(zip(players, column, strict=True))
    digests_taken.update(by_id)
    sources.advance(run, group)
    return RunChanges(run, Records(ladders, befores, afters), group.values(HEADS), marks), group


def _any_barred(group: Group, earliest: bytes) -> bool:
    """Whether a player may be erased or hidden, or a slot has no room for event ids."""
    hiding = False
    for slot in group.slots:
        if earliest <= slot.erased_until or slot.event_ids.count >= limits.SLOT_EVENT_IDS_MAX:
            return True
        hiding = hiding or HIDDEN in slot.tables
    return hiding and any(map(Slot.hides, group.homes, group.players))


def _combined(
    run: Run, held: list[bytes], layout: Layout, earlier: dict[bytes, bytes]
) -> tuple[list[bytes], list[bytes]]:
    """Each player's record in one ladder, before and after."""
    befores, afters, write = [], [], copy(run.like)
    latest: dict[bytes, bytes] = {}
    columns = held, run.players, run.scores, run.times, run.metadata
    for record, player, write.score, write.time, write.metadata in zip(*columns, strict=True):
        before = latest.get(player) or earlier.get(player) or record
        latest[player] = after = combine(layout, before, write)
        befores.append(before)
        afters.append(after)
    return befores, afters
