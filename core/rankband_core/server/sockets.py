"""The sockets under a server: its port, and the connections that it has accepted."""

import os
import resource
import socket
from collections.abc import Container
from contextlib import suppress

from rankband_core.errors import Misconfigured

_BACKLOG = 4096
_FILES_WANTED = 1 << 17
# A host that has vanished is noticed after a minute. Accepted connections inherit these.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}

Peer = tuple[str, int]


class Port:
    """Bound from the start, so that a taken port fails early and a free one can be advertised."""

    def __init__(self, host: str, number: int, option: str) -> None:
        """An IPv6 host is in brackets. `option` is what to change if it fails."""
        self.host, self.number, self._option = host, number, option
        try:
            family, *_, address = socket.getaddrinfo(host.strip("[]"), number, type=socket.SOCK_STREAM)[0]
            self.socket = socket.socket(family)
        except OSError as error:
            raise self._refusal(error) from None
        try:
            self._set_options()
            self.socket.bind(address)
        except OSError as error:
            self.socket.close()
            raise self._refusal(error) from None
        self._family = family
        self._bound_host, self.number, *_ = self.socket.getsockname()

    def listen(self) -> None:
        """Until now, connections were refused."""
        try:
            self.socket.listen(_BACKLOG)
        except OSError as error:
            raise self._refusal(error) from None

    def disconnect(self, peers: Container[Peer] | None = None) -> None:
        """Ends these connections, or all. h2corn has no call for it, so they are found among the process's files."""
        for name in os.listdir("/dev/fd"):
            with suppress(OSError):
                # A copy, because h2corn's threads may close the number and use it again meanwhile.
                copy = os.dup(int(name))
                try:
                    self._disconnect(copy, peers)
                finally:
                    os.close(copy)

    def _disconnect(self, file: int, peers: Container[Peer] | None) -> None:
        found = socket.socket(fileno=file)
        try:
            if found.family == self._family and found.getsockname()[1] == self.number:
                host, port, *_ = found.getpeername()
                ours = self._bound_host in (found.getsockname()[0], "0.0.0.0", "::")
                if ours and (peers is None or (host, port) in peers or (host.removeprefix("::ffff:"), port) in peers):
                    found.shutdown(socket.SHUT_RDWR)
        finally:
            found.detach()

    def _set_options(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                self.socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        if self.socket.family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)

    def _refusal(self, error: OSError) -> Misconfigured:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        advice = f"stop what is using it, or choose another {self._option}"
        return Misconfigured(f"cannot listen on {self.host}:{self.number} ({cause}): {advice}")


def free_port(host: str, port: int = 0, option: str = "address or port") -> int:
    """The port if it can be listened on, or for 0 one that can."""
    held = Port(host, port, option)
    held.socket.close()
    return held.number


def open_files_max() -> int:
    """Raises the process's own limit first, as the usual 1,024 would let a few idle clients lock out the rest."""
    soft, hard = (
        _FILES_WANTED if n == resource.RLIM_INFINITY else n for n in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    wanted = min(hard, _FILES_WANTED)
    while wanted > soft:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            return wanted
        wanted //= 2  # macOS allows less than its hard limit says.
    return soft
