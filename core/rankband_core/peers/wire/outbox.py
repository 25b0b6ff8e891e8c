"""Frames that wait for their turn on a stream. Those that are ready together leave in one message."""

import asyncio

from rankband_core.peers.wire import frames


class Outbox:
    def __init__(self) -> None:
        self.size = 0  # in bytes
        self._frames: dict[int, bytes] = {}
        self._filled = asyncio.Event()

    def __len__(self) -> int:
        return len(self._frames)

    def put(self, number: int, frame: bytes) -> None:
        self._frames[number] = frame
        self.size += len(frame)
        self._filled.set()

    def withdraw(self, number: int) -> bool:
        """False if it has left."""
        frame = self._frames.pop(number, b"")
        self.size -= len(frame)
        return bool(frame)

    async def wait(self) -> None:
        while not self._frames:
            self._filled.clear()
            await self._filled.wait()

    async def take(self) -> bytes:
        """The next message, in the order of putting."""
        await self.wait()
        batch, size = [], 0
        for number, frame in self._frames.items():
            batch.append((number, frame))
            size += len(frame)
            if size >= frames.BATCH_BYTES:
                break
        for number, _ in batch:
            del self._frames[number]
        self.size -= size
        return frames.pack(batch)
