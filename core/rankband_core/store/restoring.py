"""Marks a store that is being restored, so that nothing starts on half of a backup."""

from rankband_core.errors import Misconfigured
from rankband_core.model.formats import CLAIM_SHELF
from rankband_core.store import Store

# On the claim shelf while a restore is unfinished. It holds the backup's id.
RESTORING = "restoring"


async def require_whole(store: Store) -> None:
    if await unfinished_restore(store) is not None:
        raise Misconfigured("a restore into this store did not finish: run the same `rankband restore` again")


async def unfinished_restore(store: Store) -> str | None:
    found = await store.fetch(CLAIM_SHELF, [RESTORING])
    return found[RESTORING].decode() if found else None
