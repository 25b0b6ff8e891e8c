"""Holds each board's cap on segments, however many routers and homes add to it at once, and the cap on ladders.

A router refuses what its own copy of the map shows to be too many. A home enters a new segment's first ladder in the
map before it journals the write, by a swap that loses if any other segment was added meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from rankband_core import limits
from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.errors import Reason, Unreachable
from rankband_core.model.names import ladder_parts
from rankband_core.model.writes import Effects, WriteBatch
from rankband_core.peers.messages import Declined
from rankband_core.shardmap.entries import LADDERS
from rankband_core.shardmap.registry import SWAP_KEYS_MAX
from rankband_core.shardmap.view import ShardMap

# A key of the shard map that means nothing, and is written with each new segment.
_SEGMENT = "segment"


def new_ladders(writes: WriteBatch, effects: Effects, view: ShardMap) -> list[str]:
    """Those that the writes name and change, and that the map lacks."""
    new = set(chain.from_iterable([kind.ladders for kind in writes.kinds])).difference(view.ladders)
    return sorted(new.intersection(effects.tables)) if new else []


def _past_the_cap(writes: WriteBatch, ladders: list[str], view: ShardMap) -> dict[str, Declined]:
    """Those of these new ladders that the map has no room for, as other routers' writes have taken it.

    A source's are let in, as its router would have it wait rather than be refused.
    """
    if (excess := len(view.ladders) + len(ladders) - limits.LADDERS_MAX) <= 0:
        return {}
    spared = set(chain.from_iterable(kind.ladders for kind in writes.kinds if kind.source))
    full = Declined(Reason.LIMIT_REACHED, f"ladder: a cluster holds at most {limits.LADDERS_MAX:,} open ones")
    return dict.fromkeys([name for name in ladders if name not in spared][-excess:], full)


async def admit(context: Context, writes: WriteBatch, ladders: list[str]) -> dict[str, Declined]:
    """Enters the segments of these ladders in the map. Returns the ladders that there is no room for."""
    view, shelved = context.view, set[str]()
    while True:
        if refused := _past_the_cap(writes, [name for name in ladders if name not in view.ladders], view):
            return refused
        firsts, refused = _sort_out(ladders, view)
        if not firsts:
            return refused
        if not (placed := catalog.placed(view, firsts)):
            raise Unreachable("no node is up")
        if shelved.issuperset(firsts):
            await view.swap({LADDERS + name: placed[name] for name in firsts[: SWAP_KEYS_MAX - 1]} | {_SEGMENT: 0})
        else:
            await catalog.shelve_ladders(context.store, placed)
            shelved.update(firsts)


def _sort_out(ladders: Iterable[str], view: ShardMap) -> tuple[list[str], dict[str, Declined]]:
    """A ladder of each new segment that there is room for, and the ladders of those that there is none for."""
    firsts: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by board and segment
    refused = {}
    for name in ladders:
        board_id, _, segment = ladder_parts(name)
        live, board, own = view.segments.get(board_id, {}), view.boards_by_id.get(board_id), firsts[board_id]
        if (
            board
            and board.segments.cap
            and segment
            and segment not in live
            and segment not in own
            and not view.dropped(name)
        ):
            if len(live) + len(own) < board.segments.cap:
                own[segment] = name
            else:
                refused[name] = Declined(
                    Reason.LIMIT_REACHED,
                    f"segments: {segment} would pass the cap of {board.segments.cap:,} on {board.name}",
                )
    return [name for own in firsts.values() for name in own.values()], refused
