"""Asks every home about its sorted copy of a tiered ladder, and joins their answers into one."""

from collections.abc import Sequence
from itertools import chain

from rankband_core import limits
from rankband_core.errors import Refused, Unreachable
from rankband_core.model.keys import END
from rankband_core.peers.band_queries import Gap, together
from rankband_core.peers.client import Peers
from rankband_core.peers.messages import CopyQuery, CopyResult, QueryCopies
from rankband_core.shardmap.view import ShardMap

# A home holds about its share of any run of keys. It is asked for this much more, so that one round is usually enough.
_SPARE = 1.25


async def query_copies(
    peers: Peers, view: ShardMap, queries: Sequence[CopyQuery], partial: bool = False
) -> list[CopyResult] | Gap:
    """With `partial`, a damaged slot is left out, and the results say so. A moving one only widens the bounds."""
    assignments, homes = view.slots, view.homes if view.slots else {}

    async def ask(incarnation: str, slots: list[int]) -> list[CopyResult] | Gap:
        share = _SPARE * len(slots) / len(assignments)
        own = [CopyQuery(one.ladder, one.places, [_shortened(scan, share) for scan in one.scans]) for one in queries]
        try:
            return await peers.call(incarnation, QueryCopies(slots, own, partial))
        except Refused:
            moving = any(assignments[slot].by_plan for slot in slots)
            return Gap.MOVED if moving and incarnation in view.incarnations else Gap.DOWN
        except Unreachable:
            return Gap.DOWN

    replies = await together(ask(*home) for home in homes.items())
    if len(given := [reply for reply in replies if not isinstance(reply, Gap)]) < len(replies) or not given:
        return Gap.MOVED if given and Gap.DOWN not in replies else Gap.DOWN
    return [_joined(query, parts) for query, *parts in zip(queries, *given, strict=True)]


async def copy_key_at(
    peers: Peers, view: ShardMap, ladder: str, start: bytes, offset: int, partial: bool = False
) -> bytes | None:
    """A bound that has this many of the copies' keys between `start` and itself. None if a home gave no answer.

    No home knows the others' keys, so it is found a byte at a time.
    """
    key = b""
    while len(key) < len(END) + limits.PLAYER_BYTES_MAX:
        longer = [key + bytes([byte]) for byte in range(256)]
        results = await query_copies(peers, view, [CopyQuery(ladder, [start, END, *longer])], partial)
        if isinstance(results, Gap) or results[0].age_s is None:
            return None
        above, size, *places = results[0].places
        if (wanted := above + scaled(offset, results[0].right_size, size)) >= size:
            return END
        if not (fitting := [n for n, place in enumerate(places) if place <= wanted]):
            break
        key = longer[fitting[-1]]
        if places[fitting[-1]] == wanted:
            break
    return max(key, start)


def scaled(keys: int, size: int, new_size: int) -> int:
    """After slots have moved, the copies have some twice or not at all. Any slots are a fair sample of a ladder."""
    return keys * new_size // size if size else keys


def _shortened(scan: tuple[bytes, int], share: float) -> tuple[bytes, int]:
    key, count = scan
    own = min(abs(count), int(share * abs(count)) + 2)
    return key, own if count > 0 else -own


def _joined(query: CopyQuery, parts: Sequence[CopyResult]) -> CopyResult:
    joined, ages_s = CopyResult(sum(part.count for part in parts)), [part.age_s for part in parts]
    joined.partial = any(part.partial for part in parts)
    if None in ages_s:
        return joined
    joined.age_s, joined.changes = max(age_s or 0 for age_s in ages_s), sum(part.changes for part in parts)
    joined.size, joined.right_size = sum(part.size for part in parts), sum(part.right_size for part in parts)
    joined.places = list(map(sum, zip(*[part.places for part in parts], strict=True)))
    for (_, count), *runs in zip(query.scans, *[part.scans for part in parts], strict=True):
        # Past the place where any home stopped, keys may be missing.
        keys = sorted(chain.from_iterable([keys for keys, _ in runs]), reverse=count < 0)
        edge = (min if count > 0 else max)(edge for _, edge in runs)
        joined.scans.append(([key for key in keys if (key < edge) == (count > 0)][: abs(count)], edge))
    return joined
