"""Submitters that take scores one at a time and send them in batches.

One batch is in flight at a time, which keeps each player's order. The next is whatever arrived meanwhile.
A score that was taken is recorded, or handed to `on_error`, or raised in a SubmitterError.
"""

import asyncio
import atexit
import inspect
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Self, TypeVar, Unpack

from grpc import StatusCode

from rankband.client import AsyncClient, Client
from rankband.errors import BatchError, RankbandError, SubmitterError
from rankband.messages import Event, submission
from rankband.v1.leaderboard_pb2 import Submission

AnyClient = TypeVar("AnyClient", Client, AsyncClient)

# A small batch waits this long for company.
_LINGER_S = 0.005
_SMALL_BATCH = 1_000

_log = logging.getLogger("rankband")


class Failures:
    """Hands each failed score to `on_error`, or else keeps it to be raised."""

    def __init__(self, on_error: Callable[[RankbandError], object] | None) -> None:
        if inspect.iscoroutinefunction(on_error):
            raise TypeError("on_error must be a plain function: it is not awaited")
        self._on_error = on_error
        self._kept: list[RankbandError] = []

    def __len__(self) -> int:
        return len(self._kept)

    def report(self, error: RankbandError) -> None:
        if self._on_error:
            try:
                self._on_error(error)
                return
            except Exception:
                _log.exception("on_error failed, so the score's failure will be raised instead")
        self._kept.append(error)

    def raise_all(self) -> None:
        # By count, because the sender's thread may be adding more.
        if count := len(self._kept):
            failures = self._kept[:count]
            del self._kept[:count]
            raise SubmitterError(failures)


class _Buffer(Generic[AnyClient]):
    def __init__(
        self,
        client: AnyClient,
        *,
        capacity: int = 10_000,
        on_error: Callable[[RankbandError], object] | None = None,
        timeout_s: float | None = None,
    ) -> None:
        """Up to `capacity` scores wait behind the batch in flight. `timeout_s` is how long a batch is retried.

        `on_error` gets each failure, on the sender's thread or task; it must not wait for this submitter.
        """
        if capacity < 1:
            raise ValueError("capacity must be at least 1")
        self._client: AnyClient = client
        self._capacity = capacity
        self._timeout_s = timeout_s
        self._waiting: list[Submission] = []
        self._failures = Failures(on_error)
        self._taken = 0
        self._settled = 0
        self._closed = False
        self._start()

    @property
    def full(self) -> bool:
        """Whether `submit` would wait."""
        return len(self._waiting) >= self._capacity

    def _start(self) -> None:
        raise NotImplementedError

    def _add(self, item: Submission) -> None:
        if self._closed:
            raise RuntimeError("the submitter is closed")
        if len(self._failures) >= self._capacity:
            self._failures.raise_all()
        self._waiting.append(item)
        self._taken += 1

    def _take_batch(self) -> list[Submission]:
        batch, self._waiting = self._waiting, []
        return batch

    @contextmanager
    def _reporting(self, batch: list[Submission]) -> Iterator[None]:
        try:
            yield
        except BatchError as failure:
            for error in failure.errors.values():
                self._failures.report(error)
        except BaseException as cause:
            self._abandon(batch, cause)
            if not isinstance(cause, Exception):
                raise
        finally:
            self._settled += len(batch)

    def _abandon(self, batch: list[Submission], cause: BaseException) -> None:
        for item in batch:
            error = RankbandError(StatusCode.CANCELLED, "CANCELLED", f"sending was stopped by {cause!r}")
            error.submission = item
            self._failures.report(error)


class Submitter(_Buffer[Client]):
    """Batches scores on a thread of its own. Any thread may submit. Close it before its client."""

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._sender = threading.Thread(target=self._send, name="rankband-submitter", daemon=True)
        self._sender.start()
        atexit.register(self.close)

    def submit(self, board: str, player: str, score: int, **event: Unpack[Event]) -> None:
        """Take a score, waiting while the buffer is full. If this raises, the score was not taken."""
        item = submission(board, player, score, **event)
        with self._lock:
            while self.full and not self._closed:
                self._changed.wait()
            self._add(item)
            if len(self._waiting) == 1:
                self._changed.notify_all()

    def flush(self) -> None:
        """Wait for the scores taken so far. Raise SubmitterError for failures not yet reported."""
        with self._lock:
            taken = self._taken
            self._changed.wait_for(lambda: self._settled >= taken)
            self._failures.raise_all()

    def close(self) -> None:
        """Take no more, and flush."""
        with self._lock:
            self._closed = True
            self._changed.notify_all()
        self._sender.join()
        atexit.unregister(self.close)
        self.flush()

    def _send(self) -> None:
        while True:
            with self._lock:
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
            if len(self._waiting) < min(_SMALL_BATCH, self._capacity):
                time.sleep(_LINGER_S)
            with self._lock:
                batch = self._take_batch()
                self._changed.notify_all()
            with self._reporting(batch):
                self._client.submit_many(batch, timeout_s=self._timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSubmitter(_Buffer[AsyncClient]):
    """Batches scores in a task of its own, which runs while any are waiting. Close it before its client."""

    def _start(self) -> None:
        self._sender: asyncio.Task[None] | None = None
        self._progress = asyncio.Event()
        self._turn = asyncio.Lock()
        self._held_back = 0

    async def submit(self, board: str, player: str, score: int, **event: Unpack[Event]) -> None:
        """Take a score, waiting while the buffer is full. If this raises or is cancelled, the score was not taken."""
        item = submission(board, player, score, **event)
        if self._held_back or self.full:
            # In turn, so that a later call cannot take the room that an earlier one is waiting for.
            self._held_back += 1
            try:
                async with self._turn:
                    await self._until(lambda: not self.full)
            finally:
                self._held_back -= 1
        self._add(item)
        if not self._sender:
            self._sender = asyncio.create_task(self._send(), name="rankband-submitter")
            self._sender.add_done_callback(self._stopped)

    async def flush(self) -> None:
        """Wait for the scores taken so far. Raise SubmitterError for failures not yet reported."""
        taken = self._taken
        await self._until(lambda: self._settled >= taken)
        self._failures.raise_all()

    async def close(self) -> None:
        """Take no more, and flush."""
        self._closed = True
        await self.flush()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._progress.clear()
            await self._progress.wait()

    async def _send(self) -> None:
        while self._waiting:
            if len(self._waiting) < min(_SMALL_BATCH, self._capacity):
                await asyncio.sleep(_LINGER_S)
            batch = self._take_batch()
            self._progress.set()
            with self._reporting(batch):
                await self._client.submit_many(batch, timeout_s=self._timeout_s)
            self._progress.set()
        self._sender = None

    def _stopped(self, sender: asyncio.Task[None]) -> None:
        """The sender is cancelled when the loop or the client ends first. Nobody may be left to call `close`."""
        if sender.cancelled():
            self._sender = None
            self._abandon(self._take_batch(), asyncio.CancelledError())
            self._settled = self._taken
            self._progress.set()
            if self._failures:
                _log.error(
                    "a submitter was stopped before it was closed; scores not confirmed: %d", len(self._failures)
                )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
