import json
import uuid

import pytest

from rankband_cli.main import run


@pytest.fixture
def ann():
    """A player whom no other test hides or erases."""
    return f"ann-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def command(address, capsys):
    """Runs `rankband` in this process, and gives what it printed: parsed, if that is JSON."""

    def invoke(*args, status=0):
        assert run([*map(str, args), "--address", address]) == status, capsys.readouterr()
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in args else printed.out

    return invoke
