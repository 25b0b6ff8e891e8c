"""Hedged requests: one that is safe to repeat is also sent to another server when the first is slow to answer."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")


async def hedged(attempt: Callable[[S], Coroutine[Any, Any, T]], servers: Sequence[S], delay_s: float) -> T:
    """Returns the first result, and cancels the other attempts. If all fail, raises the first server's error.

    The next server is tried as soon as an attempt fails, or after `delay_s` with no answer. A slow attempt goes on
    meanwhile, so servers that are all slow cost no more time than one.
    """
    started: list[asyncio.Task[T]] = []
    running: set[asyncio.Task[T]] = set()
    try:
        while running or len(started) < len(servers):
            if len(started) < len(servers):
                started.append(asyncio.create_task(attempt(servers[len(started)])))
                running.add(started[-1])
            timeout_s = delay_s if len(started) < len(servers) else None
            done, running = await asyncio.wait(running, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                if task.exception() is None:
                    return task.result()
        return started[0].result()
    finally:
        for task in started:
            task.cancel()  # which also keeps the error of one that has failed from being logged
