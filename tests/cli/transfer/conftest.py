import contextlib
import io
import itertools
from typing import NamedTuple

import pytest

from rankband_cli.main import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def command(address):
    """Runs `rankband` in this process, which saves the time that it takes to start."""

    def command(*args, at=address):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = run([*map(str, args), "--address", at])
        out.seek(0)
        return Outcome(status, out.read(), err.getvalue())

    return command


@pytest.fixture
def saved(tmp_path):
    """Writes text to a new file, and returns its path."""
    paths = (tmp_path / f"{number}.csv" for number in itertools.count())

    def saved(text):
        path = next(paths)
        path.write_bytes(text.encode())
        return path

    return saved


@pytest.fixture
def standings(client):
    return lambda board: [(entry.player, entry.score) for entry in client.entries(board)]
