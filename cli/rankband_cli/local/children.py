"""Child processes that are restarted when they die, and never outlive this process."""

import asyncio
import logging
import os
import signal
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from rankband_cli.failures import CommandError
from rankband_cli.running.process import background

log = logging.getLogger(__name__)
_POLL_S = 0.05
_WATCH_S = 0.1
_RESTART_PAUSE_MAX_S = 5.0
_STOP_TIMEOUT_S = 15.0
_LOG_BYTES_MAX = 10 << 20
# The command takes the shell's place. Beside it, a subshell waits for the end of a pipe that only this process can
# write to, and then kills their process group. The kernel closes that pipe however this process ends.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&-'


class Child:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        lock: int,
        log_file: Path | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """It inherits the folder's `lock`, so the folder stays in use until it is gone. It logs here by default."""
        self.name = name
        self.command = command
        self._lock = lock
        self._log_file = log_file
        self._environment = environment
        self._process = self._launch()

    def check(self) -> None:
        if self._process.poll() is not None:
            raise CommandError(f"{self._ending()} as it was starting{self._last_words()}")

    async def keep(self) -> None:
        pause_s = 0.0
        while True:
            began_s = time.monotonic()
            while self._process.poll() is None:
                await asyncio.sleep(_WATCH_S)
            log.warning("%s, and is being restarted", self._ending())
            self.kill()
            lasted = time.monotonic() - began_s > _RESTART_PAUSE_MAX_S
            pause_s = 0.0 if lasted else min(2 * pause_s + _WATCH_S, _RESTART_PAUSE_MAX_S)
            await asyncio.sleep(pause_s)
            self._process = self._launch()

    async def stop(self) -> None:
        # Not SIGTERM, which a node takes as a request to hand its share to the others.
        self._process.send_signal(signal.SIGINT)
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < deadline_s:
            await asyncio.sleep(_POLL_S)

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()  # closes the pipe

    def _launch(self) -> subprocess.Popen[bytes]:
        with ExitStack() as held:
            output = None
            if file := self._log_file:
                full = file.exists() and file.stat().st_size > _LOG_BYTES_MAX
                output = held.enter_context(file.open("wb" if full else "ab"))
            # In a session of its own, Ctrl-C does not reach it: children are stopped in order.
            return subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, self.name, *self.command],
                stdin=subprocess.PIPE,
                stdout=output or subprocess.DEVNULL,
                stderr=output,
                env=self._environment,
                pass_fds=[self._lock],
                start_new_session=True,
            )

    def _ending(self) -> str:
        status = self._process.returncode
        return f"{self.name} " + (f"was ended by signal {-status}" if status < 0 else f"exited with status {status}")

    def _last_words(self) -> str:
        if not self._log_file:
            return "."
        lines = self._log_file.read_text(errors="replace").strip().splitlines() or ["nothing"]
        return f"; {os.path.relpath(self._log_file)} ends with: {lines[-1]}"


@asynccontextmanager
async def supervised(
    starts: Sequence[Callable[[], Child]], ready: Callable[[], Awaitable[bool]]
) -> AsyncIterator[list[Child]]:
    """Starts children and waits until they are ready. To die before that is an error; afterwards it is mended.

    The last is stopped first.
    """
    children: list[Child] = []

    async def keep_all() -> None:
        async with asyncio.TaskGroup() as tasks:
            for child in children:
                tasks.create_task(child.keep())

    try:
        children.extend(start() for start in starts)
        while not await ready():
            for child in children:
                child.check()
            await asyncio.sleep(_POLL_S)
        try:
            async with background(keep_all()):
                yield children
        finally:
            # The last, such as a coordinator, must not see the others go.
            for group in (children[-1:], children[:-1]):
                await asyncio.gather(*(child.stop() for child in group))
    finally:
        # One that is still starting is not asked first: it has no handler yet, and would print a traceback.
        for child in children:
            child.kill()
