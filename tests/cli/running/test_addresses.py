import pytest

from rankband_cli.failures import CommandError
from rankband_cli.running.addresses import advertised, split


@pytest.mark.parametrize(
    ("text", "expected"),
    [("db-1.local", ("db-1.local", 7420)), (" 10.0.0.1:0", ("10.0.0.1", 0)), ("[::1]:80", ("[::1]", 80))],
)
def test_an_address_is_read(text, expected):
    assert split(text, "--listen", 7420) == expected


@pytest.mark.parametrize("text", ["", "7420", ":7420", "::1", "host:65536", "host:port", "http://host:1"])
def test_a_bad_address_names_its_option(text):
    with pytest.raises(CommandError, match="--listen"):
        split(text, "--listen", 7420)


def test_what_is_advertised_can_be_connected_to():
    assert advertised(None, "10.0.0.1", 5) == "10.0.0.1:5"
    assert advertised("node-1.nodes", "0.0.0.0", 5) == "node-1.nodes:5"
    for given, host in [(None, "0.0.0.0"), (None, "[::]"), ("host:0", "10.0.0.1")]:
        with pytest.raises(CommandError, match="--advertise"):
            advertised(given, host, 5)
