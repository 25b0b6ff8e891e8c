"""Keeps a process's time right when a wall clock is wrong, by asking the nodes and the leader for theirs.

A process that most others disagree with takes their time, as when it has started with a wrong clock. It believes a
step of its own wall clock only once that has lasted, and most of the other wall clocks show the same.
"""

import asyncio
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from rankband_core.clock import TOLERANCE_US, Clock, Reading
from rankband_core.cluster.context import Context
from rankband_core.peers.messages import AskTime
from rankband_core.shardmap import entries

log = logging.getLogger(__name__)
BELIEVED_AFTER_S = 900
_TURN_S = 0.5
_ASK_EVERY_S = 5
# A slower answer says too little about the time.
_ANSWER_S = 1.0
_HEARD_FOR_S = 30
_SHOWN_FOR_S = 3_600


def majority(times_us: Sequence[int]) -> int | None:
    """A time that more than half of these agree with."""
    middle_us = sorted(times_us)[len(times_us) // 2]
    return middle_us if 2 * sum(abs(one - middle_us) <= TOLERANCE_US for one in times_us) > len(times_us) else None


def answer(clock: Clock, call: AskTime) -> Reading:
    clock.heard[call.own.process] = call.own, clock.elapsed_s()
    return clock.reading()


def readings(clock: Clock) -> list[Reading]:
    """Of this process, and of those that asked it lately."""
    return [clock.reading(), *(reading for reading, _ in clock.heard.values())]


def warnings(clock: Clock, reported: Iterable[Reading]) -> Iterator[str]:
    """For `status`, a line for each host at most."""
    lines = {}
    for one in [*reported, clock.reading()]:
        if one.wall_ahead_us:
            lines[one.host] = (
                f"the clock of {one.host} is {_off(one.wall_ahead_us)}, and is not being followed; check it"
            )
        elif one.last_step_us and one.last_step_age_s < _SHOWN_FOR_S:
            lines.setdefault(one.host, f"the clock of {one.host} went {_off(one.last_step_us)} within the last hour")
    for one, ahead_us in clock.others():
        if abs(ahead_us) > TOLERANCE_US:
            lines.setdefault(one.host, f"the time on {one.host} is {_off(ahead_us)}; check the clocks")
    yield from lines.values()


def _off(ahead_us: int) -> str:
    return f"{timedelta(seconds=round(abs(ahead_us) / 10**6))} {'ahead' if ahead_us > 0 else 'behind'}"


class Timekeeper:
    """One for each process."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._clock = context.clock
        self._wake = asyncio.Event()
        self._asked_at_s = -math.inf
        self._steps = 0
        self._stepped_at_s = self._clock.elapsed_s()
        self._believed_at_s = -math.inf

    async def run(self) -> None:
        clock = self._clock
        with self._context.view.listening(self._notice):
            while True:
                own = clock.reading()
                if stepped := clock.steps != self._steps:
                    self._steps, self._stepped_at_s = clock.steps, clock.elapsed_s()
                    if own.wall_ahead_us:
                        log.warning("the wall clock is %s, and is not being followed", _off(own.wall_ahead_us))
                    else:
                        log.warning("the wall clock is right again")
                if stepped or self._wake.is_set() or clock.elapsed_s() - self._asked_at_s >= _ASK_EVERY_S:
                    self._wake.clear()
                    await self.compare()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TURN_S):
                        await self._wake.wait()

    def _notice(self, keys: list[str]) -> None:
        if any(key.startswith((entries.INCARNATIONS, entries.LEADER, entries.CLUSTER)) for key in keys):
            self._wake.set()

    async def compare(self) -> None:
        clock, view = self._clock, self._context.view
        incarnations = [*view.incarnations, *([view.leader.id] if view.leader else [])]
        answers = await asyncio.gather(*map(self._ask, incarnations))
        now_s = self._asked_at_s = clock.elapsed_s()
        clock.heard = {process: one for process, one in clock.heard.items() if now_s - one[1] < _HEARD_FOR_S}
        # The leader's answer to itself would confirm nothing.
        own = clock.reading()
        clock.answers = {
            incarnation: one
            for incarnation, one in zip(incarnations, answers, strict=True)
            if one and (incarnation in view.incarnations or one[0].process != own.process)
        }
        if len(clock.answers) < len(view.incarnations):
            self._asked_at_s -= _ASK_EVERY_S - 2 * _TURN_S
        self._settle(own, now_s)

    def _settle(self, own: Reading, now_s: float) -> None:
        clock, others = self._clock, self._clock.others()
        theirs_us = majority([0, *(ahead_us for _, ahead_us in others)])
        walls_us = majority([own.wall_ahead_us, *(ahead_us + one.wall_ahead_us for one, ahead_us in others)])
        # Unless every node has answered, it cannot tell whether its wall clock is one of a few.
        heard_all = len(clock.answers) >= len(self._context.view.incarnations) > 0
        shared = heard_all and walls_us is not None and abs(walls_us - own.wall_ahead_us) <= TOLERANCE_US
        if own.wall_ahead_us and shared and now_s - self._stepped_at_s >= BELIEVED_AFTER_S:
            log.warning("the wall clock has stayed %s, so it is followed from now on", _off(own.wall_ahead_us))
            clock.jump(own.wall_ahead_us)
            self._believed_at_s = now_s
        # The first to believe a step must not be outvoted by those that are about to.
        elif theirs_us and abs(theirs_us) > TOLERANCE_US and now_s - self._believed_at_s >= BELIEVED_AFTER_S:
            log.warning("this process's time was %s, so it takes that of the others", _off(-theirs_us))
            clock.jump(theirs_us)

    async def _ask(self, incarnation: str) -> tuple[Reading, int] | None:
        clock, began_s = self._clock, self._clock.elapsed_s()
        reading = await self._context.peers.attempt(incarnation, AskTime(clock.reading()), _ANSWER_S)
        # The timeout does not count a pause of this process.
        if reading is None or clock.elapsed_s() - began_s > 2 * _ANSWER_S:
            return None
        return reading, reading.now_us - clock.now_us()
