"""One real service for each test process, shared by the tests that do it no harm. Others start an `Up` of their own."""

import signal
import uuid
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from rankband import Client, submission
from rankband.v1.coordinator_pb2 import PauseRequest, PauseResponse
from tests.harness.proxy import Proxy
from tests.harness.up import Up, run_cli

pytest_plugins = ["tests.harness.servers"]

# A shell starts a background job with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "rankband", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("rankband")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Up(tmp_path_factory.mktemp("service")) as up:
        # Or one test's load would have the balancer move slots and bands under a later test.
        with Client(up.address, token="") as client:
            client.call(PauseRequest(), PauseResponse)
        yield up


@pytest.fixture(scope="session")
def address(service):
    return service.address


@pytest.fixture(scope="session")
def client(address):
    with Client(address, token="") as client:
        yield client


@pytest.fixture
def board_name():
    """A name that no board has."""
    return _fresh_name()


@pytest.fixture
def new_board(client):
    """Creates a board with the arguments of `Client.create_board`, and returns its name."""
    return lambda **definition: client.create_board(_fresh_name(), **definition).name


@pytest.fixture
def nine(client, new_board):
    """The name of a board with p1 to p9 on 99 down to 91."""
    board = new_board()
    client.submit_many(submission(board, f"p{number}", 100 - number) for number in range(1, 10))
    return board


@pytest.fixture
def proxy(address):
    with Proxy(address) as proxy:
        yield proxy


@pytest.fixture
def proxied(proxy):
    """A client that has connected through `proxy`."""
    with Client(proxy.address, token="") as client:
        client.list_boards()
        yield client


@pytest.fixture
def cli(address):
    """Runs `rankband` against the shared service, as `run_cli` does."""
    return partial(run_cli, RANKBAND_ADDRESS=address)


def _fresh_name():
    return f"board-{uuid.uuid4().hex[:12]}"
