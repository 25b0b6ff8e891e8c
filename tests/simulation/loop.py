"""An event loop on a virtual clock, on which every callback belongs to a process that can be paused or crashed."""

import asyncio
from contextvars import Context, ContextVar, copy_context
from functools import partial
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter

_PROCESS = ContextVar("process", default=None)
# Each turn takes time, or nothing could arrive during a `sleep(0)`.
_TURN_S = 0.00005
_SWEEP_EVERY_TASKS = 128


class Stuck(AssertionError):
    pass


class Process:
    def __init__(self, loop, name):
        self.name = name
        self.dead = False
        self.held = None  # its callbacks, while it is paused
        self.fuse = 0
        self.context = Context()
        self.context.run(_PROCESS.set, self)
        self._loop = loop

    def spawn(self, work):
        return self._loop.create_task(work, context=self.context.copy())

    def after_steps(self, steps, act):
        """Acts once this many more of its callbacks have run, which reaches awaits that take no time."""
        self.fuse, self.blow = steps, act

    def crash(self):
        """Its clean-up runs, to free memory, but every seam ignores the dead."""
        if not self.dead:
            self.dead = True
            for task in self._loop.tasks():
                if task.process is self:
                    task.cancel()
        self._resume()

    def pause(self, seconds):
        if self.held is None and not self.dead:
            self.held = []
            self._loop.outside(seconds, self._resume)

    def _resume(self):
        self._loop.ready += self.held or ()
        self.held = None


class _Callback(list):
    """A function, its arguments and its context. A run makes 20,000, so no Python code runs to make or cancel one."""

    __slots__ = ()
    cancel = list.clear


class _Task(asyncio.Task):
    """A task group cancels its tasks in the order of a set, which must not depend on their addresses."""

    __slots__ = ("get_serial", "process")
    __hash__ = property(attrgetter("get_serial"))


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now = 0.0
        self.steps = 0
        self.ready = []
        self.nobody = Process(self, "outside")
        self._timers = []
        self._serials = count()
        self._tasks = []
        self._task_serials = count()
        self.create_future = partial(asyncio.Future, loop=self)

    def run(self, work, steps_max):
        """Returns what `work` does, then crashes every process. Raises `Stuck` if a task outlives its process."""
        asyncio._set_running_loop(self)
        try:
            main = self.nobody.spawn(work)
            self._run_until(main.done, steps_max)
            return main.result()
        finally:
            try:
                for process in dict.fromkeys(task.process for task in self.tasks()):
                    process.crash()
                self._run_until(lambda: not self.tasks(), self.steps + steps_max)
            finally:
                asyncio._set_running_loop(None)

    def _run_until(self, done, steps_max):
        timers = self._timers
        while not done():
            if self.steps > steps_max or not (self.ready or timers):
                raise Stuck(f"no end after {self.steps} steps, at {self.now:.3f} s")
            turn, self.ready = self.ready, []
            if turn:
                self.now += _TURN_S
            elif timers[0][0] > self.now:
                self.now = timers[0][0]
            while timers and timers[0][0] <= self.now:
                turn.append(heappop(timers)[2])
            self.steps += len(turn)
            for callback in turn:
                if not callback:
                    continue
                function, args, context = callback
                process = context[_PROCESS]
                if process.held is not None:
                    process.held.append(callback)
                    continue
                context.run(function, *args)
                if process.fuse:
                    process.fuse -= 1
                    if not process.fuse:
                        self.nobody.context.run(process.blow)

    def tasks(self):
        """Those that have not ended, oldest first."""
        self._tasks = [task for task in self._tasks if not task.done()]
        return self._tasks

    def outside(self, delay, function, *args):
        """Schedules what a server or the network does, which no pause or crash of its client holds up."""
        heappush(self._timers, (self.now + delay, next(self._serials), (function, args, self.nobody.context)))

    def time(self):
        return self.now

    def call_soon(self, function, *args, context=None):
        callback = _Callback((function, args, context or copy_context()))
        self.ready.append(callback)
        return callback

    def call_later(self, delay, function, *args, context=None):
        return self.call_at(self.now + delay, function, *args, context=context)

    def call_at(self, when, function, *args, context=None):
        callback = _Callback((function, args, context or copy_context()))
        heappush(self._timers, (when, next(self._serials), callback))
        return callback

    def create_task(self, work, *, context=None, **_):
        task, serial = _Task.__new__(_Task), next(self._task_serials)
        task.get_serial, task.process = serial.__int__, context[_PROCESS] if context else _PROCESS.get()
        task.__init__(work, loop=self, context=context, name="")
        if not serial % _SWEEP_EVERY_TASKS:
            self.tasks()
        self._tasks.append(task)
        if task.process.dead:
            task.cancel()
        return task

    get_debug = bool  # False, without a call of Python code for each future

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        """Only the garbage collector comes here, of an outcome that nobody waited for. Callbacks raise into `run`."""
