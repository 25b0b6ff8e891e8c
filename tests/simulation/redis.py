"""The commands of Redis that a node uses, and a link to it that can stall or break."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import deque
from fnmatch import fnmatchcase
from itertools import islice, repeat

from hiredis import ReplyError

from rankband_core.errors import Unreachable
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_node.redis_link import ForEach
from tests.simulation.world import settle

TIMEOUT_S = 2.0


class SimulatedRedis:
    def __init__(self, world):
        self.world = world
        self.full_until = self.stalled_until = self.down_until = 0.0
        self._sets = {}  # sorted lists, by name
        self._links = []

    async def connect(self, process):
        if self.world.loop.time() < self.down_until:
            raise Unreachable("no Redis answers")
        self._links.append(SimulatedLink(self, process))
        return self._links[-1]

    def hang_up(self):
        for link in self._links:
            link.fail(IncarnationEnded("the connection to its Redis broke"))
        self._links.clear()

    def holds(self, text):
        return any(text in key for keys in self._sets.values() for key in keys)

    def run(self, name, *arguments):
        return getattr(self, name.decode().lower())(*arguments)

    def flushall(self):
        self._sets.clear()

    def info(self, _):
        used = 1000 + 100 * sum(map(len, self._sets.values()))
        return b"used_memory:%d\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n" % used

    def scan(self, _cursor, _match, pattern, *_):
        return [b"0", [name for name in self._sets if fnmatchcase(name, pattern)]]

    def unlink(self, *names):
        return sum(self._sets.pop(name, None) is not None for name in names)

    def zadd(self, name, *pairs):
        size = self.zcard(name)
        stored = self._store(name, sorted({*self._sets.get(name, ()), *pairs[1::2]}))
        return stored if isinstance(stored, ReplyError) else stored - size

    def zrem(self, name, *keys):
        size = self.zcard(name)
        self._sets[name] = [key for key in self._sets.get(name, ()) if key not in keys]
        return size - self.zcard(name)

    def zremrangebylex(self, name, low, high):
        return self.zrem(name, *self._between(name, low, high))

    def zremrangebyrank(self, name, start, stop):
        return self.zrem(name, *self.zrange(name, start, stop))

    def zrangestore(self, target, name, start, stop):
        return self._store(target, self.zrange(name, start, stop))

    def zunionstore(self, target, _, *names):
        return self._store(target, sorted({key for name in names for key in self._sets.get(name, ())}))

    def _store(self, name, keys):
        if self.world.loop.time() < self.full_until:
            return ReplyError("OOM command not allowed when used memory > 'maxmemory'.")
        self._sets[name] = keys
        return len(keys)

    def zcard(self, name):
        return len(self._sets.get(name, ()))

    def zlexcount(self, name, low, high):
        return len(self._between(name, low, high))

    def zrange(self, name, start, stop, *options):
        step = -1 if b"REV" in options else 1
        if b"BYLEX" in options:
            return self._between(name, *(start, stop)[::step])[::step][: int(options[-1])]
        return self._sets.get(name, [])[::step][int(start) : int(stop) + 1 or None]

    def _between(self, name, low, high):
        keys = self._sets.get(name, [])
        start = (bisect_right if low[:1] == b"(" else bisect_left)(keys, low[1:])
        return keys[
            start : None if high == b"+" else (bisect_left if high[:1] == b"(" else bisect_right)(keys, high[1:])
        ]


def spelled_out(commands):
    for command in commands:
        if isinstance(command, ForEach):
            keys = iter(command.keys)
            for name, count in zip(command.names, command.counts or repeat(1), strict=False):
                words = [word for key in islice(keys, count) for word in (*command.before, command.prefix + key)]
                yield command.verb, name, *words, *command.after
        else:
            yield command


class SimulatedLink:
    """Commands that were sent run in order, even after the link has timed out or its process has crashed."""

    def __init__(self, redis, process):
        self._redis = redis
        self._process = process
        self._loop = asyncio.get_running_loop()
        self._broken = self._loop.create_future()
        self._sent = deque()
        self._answered = deque()

    def send(self, commands, read):
        future = self._loop.create_future()
        if not (self._broken.done() or self._process.dead):
            self._sent.append((commands, read, future))
            stall_s = max(self._redis.stalled_until - self._loop.time(), 0)
            if stall_s > TIMEOUT_S:
                self._loop.call_later(TIMEOUT_S, self.fail, IncarnationEnded("its Redis stopped answering"))
            self._redis.world.loop.outside(stall_s + self._redis.world.delay("redis"), self._run_next)
        return future

    def _run_next(self):
        commands, read, future = self._sent.popleft()
        self._answered.append(([self._redis.run(*command) for command in spelled_out(commands)], read, future))
        self._loop.call_later(self._redis.world.delay("redis"), self._read_next, context=self._process.context)

    def _read_next(self):
        replies, read, future = self._answered.popleft()
        if not self._broken.done():
            try:
                settle(future, read(replies))
            except IncarnationEnded as ended:
                self.fail(ended)

    async def keep(self):
        raise await asyncio.shield(self._broken)

    def close(self):
        self.fail(IncarnationEnded("it was stopped"))

    def fail(self, cause):
        settle(self._broken, cause)
