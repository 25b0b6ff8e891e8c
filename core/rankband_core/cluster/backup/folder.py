"""A backup on disk: the pieces in one file, each behind its length, and then a manifest that vouches for that file."""

import contextlib
import fcntl
import hashlib
import os
import struct
from collections.abc import AsyncGenerator, Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, cast

import msgspec

from rankband_core.cluster.backup import stream
from rankband_core.cluster.backup.checks import Inspection
from rankband_core.cluster.backup.pieces import Piece
from rankband_core.errors import Misconfigured
from rankband_core.model import formats
from rankband_core.store import Store

CHUNK_BYTES = 1 << 20
CONTENT = "store.bin"
MANIFEST = "manifest.json"
_DRAFT = "manifest.json.part"
_LENGTH = struct.Struct(">I")


class Manifest(msgspec.Struct, frozen=True):
    format: int
    began: datetime
    bytes: int
    sha256: str


async def chunks(store: Store) -> AsyncGenerator[bytes, None]:
    """The content of a backup of the store, at most CHUNK_BYTES at a time. It fails if no cluster could start on it."""
    pending, inspection = bytearray(), Inspection()
    async with contextlib.aclosing(stream.copy(store)) as pieces:
        async for piece in pieces:
            inspection.add(piece)
            data = formats.encode(piece)
            pending += _LENGTH.pack(len(data)) + data
            while len(pending) >= CHUNK_BYTES:
                yield bytes(pending[:CHUNK_BYTES])
                del pending[:CHUNK_BYTES]
    inspection.finish()
    yield bytes(pending)


async def save(folder: Path, content: AsyncGenerator[bytes, None], advance: Callable[[int], None]) -> Manifest:
    """Writes into a folder that is new, empty, or left by an interrupted backup."""
    began = datetime.now(UTC).replace(microsecond=0)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with _locked(folder) as folder_descriptor:
        if {entry.name for entry in folder.iterdir()} - {CONTENT, _DRAFT, "lost+found"}:
            raise Misconfigured(f"{folder} is not empty: back up into a new folder")
        digest = hashlib.sha256()
        with _synced(folder / CONTENT) as file:
            async with contextlib.aclosing(content):
                async for chunk in content:
                    digest.update(chunk)
                    advance(file.write(chunk))
            manifest = Manifest(formats.VERSION, began, file.tell(), digest.hexdigest())
        with _synced(folder / _DRAFT) as file:
            file.write(msgspec.json.encode(manifest) + b"\n")
        (folder / _DRAFT).rename(folder / MANIFEST)
        os.fsync(folder_descriptor)
    return manifest


def verify(folder: Path) -> Manifest:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, NotADirectoryError):
        raise Misconfigured(f"{folder} is not a finished backup, as it has no {MANIFEST}: use another") from None
    except msgspec.DecodeError as error:
        raise Misconfigured(f"{folder / MANIFEST} is damaged ({error}): use another backup") from None
    formats.check_version(manifest.format, "backup")
    with (folder / CONTENT).open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != manifest.sha256:
            raise Misconfigured(f"{folder / CONTENT} is damaged or cut short: copy it again, or use another backup")
    return manifest


async def restore(folder: Path, verified: Manifest, store: Store, advance: Callable[[int], None]) -> None:
    def pieces() -> Iterator[Piece]:
        with (folder / CONTENT).open("rb") as file:
            while file.tell() < verified.bytes:
                (length,) = _LENGTH.unpack(file.read(_LENGTH.size))
                yield formats.decode(file.read(length), cast("type[Piece]", Piece), "the backup")
                advance(_LENGTH.size + length)

    await stream.load(store, verified.sha256, pieces())


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Misconfigured(f"another backup is being written to {folder}: use a new folder") from None
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    """A private file that is on the disk once the block ends, and is gone if the block fails."""
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise
