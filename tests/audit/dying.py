"""`rankband`, but it dies just after the step of an erasure or a merge that DIE_AFTER names."""

import os
import signal

from rankband_cli.main import main
from rankband_core.model.writes import Action
from rankband_core.store.sqlite.store import SqliteStore
from rankband_node.admin.eraser import Eraser
from rankband_node.home.writer import Writer

ERASURE_STEPS = {
    "change": (Writer, "commit_apart", lambda changes=(), erasures=(): changes),
    "snapshot": (Eraser, "_snapshot", lambda *_: True),
    "standings": (SqliteStore, "swap_item", lambda *_: True),
    "entry": (SqliteStore, "swap_entry", lambda *_: True),
    "end": (Writer, "commit_apart", lambda changes=(), erasures=(): erasures and not changes),
}
MERGE_STEPS = {
    "merge_out": (Writer, "commit_apart", lambda changes=(): changes and changes[0].write.action is Action.MERGE_OUT),
    "merge_in": (Writer, "commit_apart", lambda changes=(): changes and changes[0].write.action is Action.MERGE_IN),
}

if __name__ == "__main__":
    owner, name, is_fatal = (ERASURE_STEPS | MERGE_STEPS)[os.environ["DIE_AFTER"]]
    original = getattr(owner, name)

    async def dying(self, *args, **kwargs):
        await original(self, *args, **kwargs)
        if is_fatal(*args, **kwargs):
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, dying)
    main()
