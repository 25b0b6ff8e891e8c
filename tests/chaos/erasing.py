"""Erases one player after another while the faults go on, and checks that each is gone and that nobody else is."""

import contextlib
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rankband import RankbandError, submission
from rankband_core.model.keys import SLOTS
from rankband_core.store import journals

BOARD, WITNESS = "erasures", "witness"
_ERASED = re.compile(rb"erased-\d{6}")
_PATIENCE_S = 300


@contextlib.contextmanager
def erasing(cluster):
    """Yields the list of players who have been erased."""
    client, stop, erased = cluster.client(), threading.Event(), []
    client.create_board(BOARD, operator="add")

    def erase_each():
        while not stop.wait(3):
            player = f"erased-{len(erased):06}"
            for number in range(3):
                # In one call, so that they may share a journal entry.
                items = [submission(BOARD, one, 1, event_id=f"{len(erased)}-{number}") for one in (player, WITNESS)]
                _patiently(partial(client.submit_many, items, timeout_s=5))
            _patiently(partial(client.erase, player, timeout_s=30))
            assert _patiently(partial(client.rank, BOARD, player, precision="exact")) is None, f"{player} has a rank"
            erased.append(player)

    with ThreadPoolExecutor(1) as pool:
        eraser = pool.submit(erase_each)
        try:
            yield erased
        finally:
            stop.set()
    eraser.result()
    assert erased, "no erasure was finished"
    left = [(entry.player, entry.score) for entry in client.entries(BOARD, timeout_s=_PATIENCE_S)]
    assert left == [(WITNESS, 3 * len(erased))], left
    stored = cluster.inspect(_stored_players)
    assert WITNESS.encode() in stored, "the search of the store finds nobody"
    assert not (found := list(filter(_ERASED.fullmatch, stored))), f"the store still holds {found}"


def _patiently(call):
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return call()
        except RankbandError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


async def _stored_players(context):
    """Everyone in the journals, and the erased players in the latest snapshots."""
    store, players = context.store, set()
    for journal, first in (await store.journals()).items():
        async for _, entry in store.read_journal(journal, first):
            players.update(journals.read_entry(entry).changes.writes.players)
    for slot in range(SLOTS):
        while (blocks := await store.read_snapshot(slot, await store.latest_header(slot))) is None:
            pass  # a later snapshot has replaced it
        players.update(_ERASED.findall(b"".join(blocks)))
    return players
