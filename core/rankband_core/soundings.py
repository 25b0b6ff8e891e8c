"""Asking a set of bands their questions, with one call to each node."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from typing import TypeVar

from rankband_core.calls import Probe, Sounding, Survey
from rankband_core.peers import CALL_TIMEOUT_S, Peers
from rankband_core.shardmap.entries import Band

T = TypeVar("T")


async def together(calls: Iterable[Awaitable[T]]) -> Sequence[T]:
    """`gather`, without the cost of a task when there is one call."""
    calls = list(calls)
    return [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls)


async def sound(
    peers: Peers, asks: Sequence[tuple[Band, Probe]], timeout_s: float = CALL_TIMEOUT_S
) -> tuple[list[Sounding | None], bool]:
    """Each band's answer, or None where it gave none; and whether any may be stale."""
    by_life: defaultdict[str, list[int]] = defaultdict(list)
    for index, (band, _) in enumerate(asks):
        if not band.loading:
            by_life[band.life].append(index)
    replies = await together(
        peers.attempt(life, Survey([asks[index][1] for index in indexes]), timeout_s)
        for life, indexes in by_life.items()
    )
    answers: list[Sounding | None] = [None] * len(asks)
    for indexes, reply in zip(by_life.values(), replies, strict=True):
        for index, answer in zip(indexes, reply.answers if reply else (), strict=False):
            answers[index] = answer
    return answers, any(reply and reply.stale for reply in replies)
