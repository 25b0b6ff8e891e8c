import pytest

from rankband import Client
from tests.coordinator.boards import fill
from tests.harness.up import Up


@pytest.fixture(scope="package")
def own(tmp_path_factory):
    """A service of these tests' own, as they move and harm things. It has the board "big"."""
    with Up(tmp_path_factory.mktemp("coordinator")) as up, Client(up.address, token="") as up.client:
        up.ranked = fill(up.client, "big")
        yield up
