"""An event loop on a virtual clock, on which every callback belongs to a process that can be paused or crashed."""

import asyncio
from contextvars import Context, ContextVar, copy_context
from heapq import heappop, heappush
from itertools import count

_PROCESS = ContextVar("process", default=None)
# Each turn takes time, or nothing could arrive during a `sleep(0)`.
_TURN_S = 0.00005


class Stuck(AssertionError):
    pass


class Process:
    def __init__(self, loop, name):
        self.name = name
        self.dead = False
        self.tasks = {}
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
        tasks, self.dead = () if self.dead else self.tasks, True
        for task in tasks:
            task.cancel()
        self._resume()

    def pause(self, seconds):
        if self.held is None and not self.dead:
            self.held = []
            self._loop.outside(seconds, self._resume)

    def _resume(self):
        self._loop.ready += self.held or ()
        self.held = None


class _Callback:
    __slots__ = ("args", "context", "function")

    def __init__(self, function, args, context):
        self.function, self.args, self.context = function, args, copy_context() if context is None else context

    def cancel(self):
        self.function = self.args = None


class _Task(asyncio.Task):
    """A task group cancels its tasks in the order of a set, which must not depend on their addresses."""

    def __init__(self, serial, work, **options):
        self.serial = serial
        super().__init__(work, **options)

    def __hash__(self):
        return self.serial


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now = 0.0
        self.steps = 0
        self.ready = []
        self.nobody = Process(self, "outside")
        self._timers = []
        self._serials = count()
        self._tasks = {}

    def run(self, work, steps_max):
        """Returns what `work` does, then crashes every process. Raises `Stuck` if a task outlives its process."""
        asyncio._set_running_loop(self)
        try:
            main = self.nobody.spawn(work)
            self._run_until(main.done, steps_max)
            return main.result()
        finally:
            try:
                for process in dict.fromkeys(self._tasks.values()):
                    process.crash()
                self._run_until(lambda: not self._tasks, self.steps + steps_max)
            finally:
                asyncio._set_running_loop(None)

    def _run_until(self, done, steps_max):
        timers = self._timers
        while not done():
            if self.steps > steps_max or not (self.ready or timers):
                raise Stuck(f"no end after {self.steps} steps, at {self.now:.3f} s")
            now = self.now = self.now + _TURN_S if self.ready else max(self.now, timers[0][0])
            turn, self.ready = self.ready, []
            while timers and timers[0][0] <= now:
                turn.append(heappop(timers)[2])
            self.steps += len(turn)
            for callback in turn:
                if callback.function is None:
                    continue
                process = callback.context[_PROCESS]
                if process.held is not None:
                    process.held.append(callback)
                    continue
                callback.context.run(callback.function, *callback.args)
                if process.fuse:
                    process.fuse -= 1
                    if not process.fuse:
                        self.nobody.context.run(process.blow)

    def outside(self, delay, function, *args):
        """Schedules what a server or the network does, which no pause or crash of its client holds up."""
        self.call_at(self.now + delay, function, *args, context=self.nobody.context)

    def time(self):
        return self.now

    def call_soon(self, function, *args, context=None):
        self.ready.append(callback := _Callback(function, args, context))
        return callback

    def call_later(self, delay, function, *args, context=None):
        return self.call_at(self.now + delay, function, *args, context=context)

    def call_at(self, when, function, *args, context=None):
        heappush(self._timers, (when, next(self._serials), callback := _Callback(function, args, context)))
        return callback

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, work, *, context=None, **_):
        process = _PROCESS.get() if context is None else context[_PROCESS]
        task = _Task(next(self._serials), work, loop=self, context=context)
        self._tasks[task] = process.tasks[task] = process
        task.add_done_callback(self._forget, context=self.nobody.context)
        if process.dead:
            task.cancel()
        return task

    def _forget(self, task):
        del self._tasks.pop(task).tasks[task]

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        """Only the garbage collector comes here, of an outcome that nobody waited for. Callbacks raise into `run`."""
