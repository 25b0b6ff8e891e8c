"""Ports for a test's servers, which nothing else takes while a server is stopped.

They are below the range from which the kernel gives ports to connections and to whoever asks for port 0. A process
claims a block of them by holding the UDP port of the block's first number, so test runs on one machine never share one.
"""

import random
import socket
import threading
from itertools import islice

_FIRST, _END, _BLOCK = 10_000, 30_000, 50
_claims = []
_lock = threading.Lock()


def free_ports(count):
    """No port is given twice, by this process or by another that is still running."""
    with _lock:
        ports = list(islice(_ports, count))
    assert len(ports) == count, f"every port from {_FIRST} to {_END} is claimed"
    return ports


def _unclaimed_ports():
    blocks = range(_FIRST, _END, _BLOCK)
    for first in random.SystemRandom().sample(blocks, len(blocks)):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", first))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        yield from filter(_is_free, range(first, first + _BLOCK))


def _is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


_ports = _unclaimed_ports()
