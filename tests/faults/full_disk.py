"""Fills a small disk under `rankband up`, in several ways. `test_healing` runs this where the given folder is one."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

from rankband import Client, RankbandError, submission
from tests.harness.bands import status
from tests.harness.up import Up, wait_for


def fill(file):
    with contextlib.suppress(OSError), file.open("ab", 0) as filler:
        while True:
            filler.write(bytes(1 << 16))


def is_full(client):
    return "the store's disk is full" in " ".join(status(client).problems)


def write_until_refused(client, board):
    """Returns how many players were acknowledged."""
    sent = 0
    while True:
        scores = [submission(board, f"p{sent + n}", n, metadata=os.urandom(400).hex()) for n in range(100)]
        try:
            client.submit_many(scores, timeout_s=3)
            sent += len(scores)
        except RankbandError as error:
            assert error.retryable, error
            if is_full(client):
                return sent


def takes_writes(client):
    wait_for(lambda: not is_full(client))
    assert client.submit("laps", "ann", 9).score == 9


def main(disk, elsewhere, *flags):
    up = Up(elsewhere, *flags)
    up.data = disk / "data"
    with up, Client(up.address, token="") as client:
        client.create_board("laps")
        client.create_board("big")

        # Another program fills the disk while it runs.
        client.create_board("spare")
        wait_for(lambda: (up.data / "reserve").stat().st_size >= 8 << 20)
        fill(disk / "filler")
        wait_for(lambda: is_full(client))
        client.delete_board("spare")
        (disk / "filler").unlink()
        takes_writes(client)

        # Its own scores fill the disk, and then another program takes what is left.
        players = write_until_refused(client, "big")
        up.kill()
        fill(disk / "filler")
        up.start()
        assert client.top("big", precision="exact").total >= players > 0
        wait_for(lambda: is_full(client))
        with pytest.raises(RankbandError, match="disk is full"):
            client.submit("laps", "ann", 8, timeout_s=1)

        client.create_board("bigger")
        client.delete_board("big")
        takes_writes(client)

        write_until_refused(client, "bigger")
        up.stop()
        fill(disk / "filler")
        up.flags = [*flags, "--journal-retention", "1s"]
        up.start()
        takes_writes(client)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *sys.argv[3:])
