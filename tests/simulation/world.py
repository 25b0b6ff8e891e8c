"""What all simulated seams share: one source of chance, and what may become of a message."""

import asyncio
import random
from collections import defaultdict
from dataclasses import dataclass
from math import log

from rankband_core.errors import Unreachable

# A day ends during each run, and its grace soon after.
DAYS = ("2025-06-10", "2025-06-11")
MIDNIGHT_US = 1_749_600_000 * 10**6
START_US = MIDNIGHT_US - 4 * 10**6
GRACE_S = 1
SKEW_MAX_US = 200_000
CLOSES_FROM_S = (MIDNIGHT_US - START_US - SKEW_MAX_US) / 10**6 + GRACE_S
LATE_MAX_S = 5.0
_TIMEOUT_S = 0.5


@dataclass(frozen=True)
class Noise:
    """The chance of each mishap, for each message."""

    lost: float = 0
    late: float = 0
    repeated: float = 0


CALM = Noise()

_PAUSE_MAX_S = 8


class World:
    def __init__(self, loop, seed, show=None):
        self.loop = loop
        self.random = random.Random(seed)
        self.noise = {}  # by seam
        self.delay_s = 0.002
        self.cuts = {}  # until when, by seam and the process's name, or None for every process
        self.clock_steps = {}  # how far ahead the wall clock is, by the process's name
        self.quiet_at = 0.0  # when the last late message arrives, or the last cut heals
        self.trace = []  # when, and what
        self.skipped_share = 0.5  # of watches that were cut, which then miss the states in between
        self._healed_at = defaultdict(float)  # by seam
        self._show = show
        self._instant = 0.0

    def instant(self):
        """The time, but never the same twice, so that a history shows which of two things came first."""
        self._instant = max(self.loop.now, self._instant + 1e-9)
        return self._instant

    def note(self, what, *details):
        """Adds an event to the trace."""
        self.trace.append((self.loop.now, what))
        if self._show:
            self._show(f"{self.loop.now:9.4f}", what, *details)

    def chance(self, share):
        return share > 0 and self.random.random() < share

    async def pause(self, mean_s):
        """Bounded, or a story's own last pauses could use up the time that the cluster has to converge."""
        await asyncio.sleep(min(self.random.expovariate(1 / mean_s), _PAUSE_MAX_S))

    def cut(self, seam, name, seconds):
        until = self.cuts[seam, name] = self.loop.now + self.late(seconds)
        self._healed_at[seam] = max(self._healed_at[seam], until)

    def cut_for_s(self, seam, name):
        if self.loop.now >= self._healed_at[seam]:
            return 0
        return max(self.cuts.get((seam, name), 0), self.cuts.get((seam, None), 0)) - self.loop.now

    def noise_of(self, seam):
        return self.noise.get(seam, CALM)

    def loses(self, seam, name, other=None):
        if self.loop.now < self._healed_at[seam] and max(self.cut_for_s(seam, name), self.cut_for_s(seam, other)) > 0:
            return True
        return seam in self.noise and self.random.random() < self.noise[seam].lost

    def delay(self, seam):
        draw = self.random.random
        if seam in self.noise and draw() < self.noise[seam].late:
            return self.late(LATE_MAX_S * draw() ** 2)
        return -log(1 - draw()) * self.delay_s

    def late(self, delay_s):
        self.quiet_at = max(self.quiet_at, self.loop.now + delay_s)
        return delay_s

    async def ask(self, seam, process, act, in_part=None, fate=None):
        """One round trip to a server, which runs `act` even after its client's timeout or crash.

        A request that is lost may have reached one replica, which `in_part` stands for. A `fate` of "lost" or
        "partial" leaves that to no chance.
        """
        loop, answer = self.loop, self.loop.create_future()
        if process.dead:
            return await answer
        there_s, back_s = self.delay(seam), self.delay(seam)
        if fate or self.loses(seam, process.name):
            if fate == "partial" or (in_part and not fate and self.chance(0.7)):
                loop.outside(there_s, in_part)
        elif there_s + back_s > _TIMEOUT_S or self.loses(seam, process.name):
            loop.outside(there_s, act)
        else:
            loop.outside(there_s, lambda: loop.outside(back_s, settle, answer, act()))
            return await answer
        await asyncio.sleep(_TIMEOUT_S * self.random.random())
        raise Unreachable(f"the {seam} did not answer")


def settle(future, result):
    if not future.done():
        future.set_result(result)


class WallClock:
    """A process's own: its date is off by a little, and its seconds are a little long or short."""

    def __init__(self, world, name):
        self._loop = world.loop
        self._steps, self._name = world.clock_steps, name
        self._random = random.Random(world.random.random())
        self._start_us = START_US + self._random.randint(-SKEW_MAX_US, SKEW_MAX_US)
        self._rate = self._random.uniform(0.97, 1.03)

    def now_us(self):
        return self._start_us + int(self._loop.now * 10**6) + self._steps.get(self._name, 0)

    def elapsed_s(self):
        return self._loop.now * self._rate

    def random_bits(self, count):
        return self._random.getrandbits(count)
