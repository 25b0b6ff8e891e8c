"""A server's process: its loop, and how it stops.

A signal cancels the main task, so a process stops by leaving its `async with` blocks, last first. A second signal
cuts short whichever of them is waiting.
"""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import uvloop

from rankband_cli.failures import CommandError
from rankband_cli.running import heap
from rankband_cli.running.logs import start_log
from rankband_core import gil
from rankband_core.errors import Unreachable

# Longer than a role takes to give up its lease.
_CANCEL_AGAIN_S = 2.0


def run_process(
    main: Callable[[list[int]], Coroutine[Any, Any, None]], name: str, log_level: str, log_format: str
) -> None:
    """Runs until a signal or a failure. `main` is given a list that gains each signal as it comes."""
    start_log(name, log_level, log_format)
    gil.share_promptly()
    heap.prepare()
    try:
        uvloop.run(_until_signalled(main))
    except Exception as error:
        cause = _first(error)
        raise (CommandError(str(cause)) if isinstance(cause, Unreachable) else cause) from None


@asynccontextmanager
async def background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Runs the work beside the block, and stops it afterwards. If it fails, so does the block."""
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(work)
        try:
            yield
        finally:
            # A task group that is failing just then swallows a cancellation, and a role would live on.
            while task.cancel():
                await asyncio.wait([task], timeout=_CANCEL_AGAIN_S)


async def forever() -> None:
    await asyncio.Event().wait()


async def until(condition: Callable[[], Awaitable[bool]], every_s: float = 0.05) -> None:
    while not await condition():
        await asyncio.sleep(every_s)


async def _until_signalled(main: Callable[[list[int]], Coroutine[Any, Any, None]]) -> None:
    signals: list[int] = []
    task = asyncio.create_task(main(signals))

    def stop(number: int) -> None:
        signals.append(number)
        task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    async with background(heap.tend()):
        await asyncio.wait([task])
    if not (signals and task.cancelled()):
        task.result()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
