"""A proxy that can harm the connections of one process and no other's, for partitions that go one way. Linux only."""

import contextlib
import os
import re
from pathlib import Path

from tests.harness.proxy import Link, Proxy


class CallerProxy(Proxy):
    """Every caller uses one address, as servers announce only one. They are told apart by who owns the socket."""

    def __init__(self, *targets, **options):
        self._links = {}
        super().__init__(*targets, **options)

    def link_from(self, process):
        """Carries the connections that a process opens from now on, also after it has been restarted."""
        return self._links.setdefault(process, Link())

    def carry(self, near, target):
        with contextlib.suppress(OSError):
            name = _socket_name(near.getpeername()[1], self.port)
            for process, link in list(self._links.items()):
                if process._process and name in _open_files(process.pid):
                    return link.carry(near, target)
        return super().carry(near, target)

    def close(self):
        for link in self._links.values():
            link.close()
        super().close()


def _socket_name(own_port, far_port):
    """As /proc/PID/fd shows it. Java and gRPC reach IPv4 addresses from IPv6 sockets."""
    for table in ("tcp", "tcp6"):
        text = Path("/proc/net", table).read_text()
        if found := re.search(rf":{own_port:04X} \w+:{far_port:04X} 01(?: +\S+){{5}} +(\d+)", text):
            return f"socket:[{found[1]}]"
    return None


def _open_files(pid):
    with contextlib.suppress(OSError):
        for entry in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                yield os.readlink(f"/proc/{pid}/fd/{entry}")
