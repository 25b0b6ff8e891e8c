"""Asking a set of bands their questions, with one call to each node."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import accumulate, islice
from typing import TypeVar

from rankband_core.peers.client import Peers
from rankband_core.peers.messages import BandQuery, BandResult, QueryBands
from rankband_core.shardmap.entries import Band, Ladder

T = TypeVar("T")
R = TypeVar("R")
_AT_ONCE = 16


class Gap(Enum):
    """Why a band gave no answer."""

    MOVED = auto()  # ask again by a newer map, in a moment
    DOWN = auto()  # it is loading, or its node is out of reach


async def together(calls: Iterable[Awaitable[T]]) -> Sequence[T]:
    """Like `gather`, but a turn of the loop sooner, and with no task for a lone call. A failure cancels the rest."""
    calls = list(calls)
    if len(calls) == 1:
        return [await calls[0]]
    tasks = list(map(asyncio.ensure_future, calls))
    try:
        return await in_turn(tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        raise


async def in_turn(calls: Iterable[Awaitable[T]]) -> Sequence[T]:
    """For calls of which at most one has to wait. A task for each would only cost them turns of the loop."""
    return [await call for call in calls]


async def in_groups(work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> AsyncIterator[R]:
    """The results in order, a few at a time."""
    left = iter(items)
    while group := list(islice(left, _AT_ONCE)):
        for result in await asyncio.gather(*map(work, group), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            yield result


async def query_bands(peers: Peers, asks: Sequence[tuple[Band, BandQuery]]) -> tuple[list[BandResult | Gap], bool]:
    """Each band's answer, and whether any may be stale."""
    by_incarnation: defaultdict[str, list[int]] = defaultdict(list)
    for index, (band, _) in enumerate(asks):
        if not band.loading:
            by_incarnation[band.incarnation].append(index)
    waiting = {band.incarnation for band, query in asks if not (peers.transport.is_direct and query.only_counts)}
    replies = await (together if len(waiting) > 1 else in_turn)(
        peers.attempt(incarnation, QueryBands([asks[index][1] for index in indexes]))
        for incarnation, indexes in by_incarnation.items()
    )
    answers: list[BandResult | Gap] = [Gap.DOWN] * len(asks)
    for indexes, reply in zip(by_incarnation.values(), replies, strict=True):
        for index, answer in zip(indexes, reply.answers if reply else (), strict=False):
            answers[index] = answer or Gap.MOVED
    return answers, any(reply and reply.stale for reply in replies)


async def count_bands(peers: Peers, name: str, ladder: Ladder) -> list[int] | Gap:
    answers, _ = await query_bands(peers, [(band, BandQuery(name, band.start, end)) for band, end in ladder.spans()])
    counts = [answer.count for answer in answers if isinstance(answer, BandResult)]
    return counts if len(counts) == len(answers) else Gap.DOWN if Gap.DOWN in answers else Gap.MOVED


async def count_each(
    peers: Peers, ladders: Mapping[str, Ladder], checked: bool = True
) -> tuple[dict[str, list[int]], bool]:
    """The bands' counts of those ladders whose bands all answered, and whether any may be stale."""
    asks = [
        (band, BandQuery(name, band.start, end, checked=checked))
        for name, ladder in ladders.items()
        for band, end in ladder.spans()
    ]
    results, stale = await query_bands(peers, asks)
    answers, whole = iter(results), {}
    for name, ladder in ladders.items():
        counts = [answer.count for answer in islice(answers, len(ladder.bands)) if isinstance(answer, BandResult)]
        if len(counts) == len(ladder.bands):
            whole[name] = counts
    return whole, stale


async def keys_at(peers: Peers, name: str, ladder: Ladder, counts: list[int], offsets: list[int]) -> list[bytes] | Gap:
    """The keys at rising offsets from the top, given the bands' counts. Past the end of its band, that band's end."""
    above = [0, *accumulate(counts)][:-1]
    edges = [*(bisect_left(offsets, count) for count in above), len(offsets)]
    asks = [
        (
            band,
            BandQuery(
                name, band.start, end, offsets=[offset - above[n] for offset in offsets[edges[n] : edges[n + 1]]]
            ),
        )
        for n, (band, end) in enumerate(ladder.spans())
        if edges[n] < edges[n + 1]
    ]
    keys = []
    for (_, band_query), answer in zip(asks, (await query_bands(peers, asks))[0], strict=True):
        if isinstance(answer, Gap):
            return answer
        keys += [key or band_query.end for key in answer.offsets]
    return keys
