"""BackupService: streams a copy of the store, no faster than its caller reads it."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from rankband.v1.backup_pb2 import ReadBackupRequest, ReadBackupResponse
from rankband_core.cluster.backup.folder import chunks
from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged, Failure, Misconfigured, Reason, Unreachable

BACKUPS_AT_ONCE_MAX = 2


class Backups:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._running = 0

    async def read_backup(self, request: ReadBackupRequest) -> AsyncIterator[ReadBackupResponse]:
        self._context.view.require_founded()
        if self._running >= BACKUPS_AT_ONCE_MAX:
            raise Failure(Reason.LIMIT_REACHED, f"{BACKUPS_AT_ONCE_MAX} backups are running: wait for one to end")
        self._running += 1
        try:
            async with aclosing(chunks(self._context.store)) as content:
                async for chunk in content:
                    yield ReadBackupResponse(chunk=chunk)
        except Damaged as error:
            raise Failure(Reason.DATA_DAMAGED, f"no backup was made, as {error}") from error
        except Misconfigured as error:
            raise Failure(Reason.NOT_POSSIBLE, f"no backup was made, as {error}") from error
        except Unreachable as error:
            raise Failure(Reason.NOT_READY, f"the backup did not finish: {error}") from error
        finally:
            self._running -= 1
