"""A cutoff ends the waits that are due, and takes no other cancellation for its own."""

import asyncio
import gc
import math
import weakref

import pytest

from rankband_core.cutoff import Cutoff
from rankband_core.errors import Unreachable


def waiting(cutoff, timeout_s, work=None):
    return asyncio.create_task(cutoff.wait(work or asyncio.Event().wait(), timeout_s, "late"))


async def test_each_wait_ends_at_its_own_deadline_and_the_rest_when_cut():
    cutoff = Cutoff()
    never, later, sooner = (waiting(cutoff, timeout_s) for timeout_s in (math.inf, 0.02, 0.01))
    assert await cutoff.wait(asyncio.sleep(0, "done"), 60, "") == "done"
    for task in (sooner, later):
        with pytest.raises(Unreachable, match="late"):
            await task
    assert not never.done()
    cutoff.cut()
    with pytest.raises(Unreachable):
        await never
    assert [task.cancelling() for task in (never, later, sooner)] == [0, 0, 0]


async def test_a_task_that_is_cancelled_as_it_is_cut_off_stays_cancelled():
    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            task.cancel()

    task = waiting(Cutoff(), 0, work())
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_waits_may_nest_and_cut_themselves():
    cutoff = Cutoff()

    async def cut_and_wait():
        cutoff.cut()
        await asyncio.Event().wait()

    with pytest.raises(Unreachable, match="outer"):
        await cutoff.wait(cutoff.wait(cut_and_wait(), 60, "inner"), 60, "outer")
    assert not asyncio.current_task().cancelling()


async def test_work_that_finishes_despite_the_cut_leaves_no_cancellation():
    async def stubborn():
        with pytest.raises(asyncio.CancelledError):
            await asyncio.Event().wait()
        return "done"

    assert await Cutoff().wait(stubborn(), 0, "") == "done"
    assert not asyncio.current_task().cancelling()


async def test_a_failed_wait_can_be_collected():
    task = waiting(Cutoff(), 0)
    await asyncio.wait([task])
    assert isinstance(task.exception(), Unreachable)
    alive, task = weakref.ref(task), None
    await asyncio.sleep(0)
    gc.collect()
    assert alive() is None
