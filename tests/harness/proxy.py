"""A TCP proxy on loopback that can cut, hold and slow a link. It runs on threads, so any test can use it."""

import itertools
import socket
import threading
import time
from contextlib import suppress


class Link:
    """The faults of some connections, and the copying of their bytes."""

    def __init__(self):
        self._lock = threading.Lock()
        self._sockets = set()
        self._requests_flow, self._replies_flow = threading.Event(), threading.Event()
        self._closed = False
        self.restore()

    def cut(self):
        """Break the open connections, losing whatever is held. New ones are let through."""
        with self._lock:
            sockets, self._sockets = self._sockets, set()
        _shut(*sockets)

    def refuse(self):
        """Cut, and drop each new connection too, as if the target had died."""
        self._refusing = True
        self.cut()

    def hold(self, *, requests=True, replies=True):
        """Keep connections open but pass nothing on, as if the target were frozen."""
        if requests:
            self._requests_flow.clear()
        if replies:
            self._replies_flow.clear()

    def slow(self, delay_s):
        """Delay each piece, in each direction."""
        self._delay_s = delay_s

    def restore(self):
        """End every fault. What was held on a connection that is still open arrives."""
        self._refusing = False
        self._delay_s = 0
        self._requests_flow.set()
        self._replies_flow.set()

    def close(self):
        self._closed = True
        self.cut()
        self.restore()

    def carry(self, near, target):
        with near, suppress(OSError):
            if self._refusing or self._closed:
                return
            with socket.create_connection(target) as far:
                with self._lock:
                    if self._refusing or self._closed:
                        return
                    self._sockets |= {near, far}
                replies = threading.Thread(target=self._pump, args=[far, near, self._replies_flow], daemon=True)
                replies.start()
                self._pump(near, far, self._requests_flow)
                replies.join()
                with self._lock:
                    self._sockets -= {near, far}

    def _pump(self, source, sink, flow):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if self._delay_s:
                    time.sleep(self._delay_s)
                flow.wait()
                sink.sendall(data)
        flow.wait()  # A held link does not pass on that one end has gone, either.
        _shut(source, sink)


class Proxy(Link):
    """A context manager that listens on `address` and forwards to a "host:port".

    With several targets it takes them in turn for each new connection, as a load balancer does.
    """

    def __init__(self, *targets, listen=("127.0.0.1", 0)):
        super().__init__()
        self._targets = itertools.cycle([(host, int(port)) for host, port in (one.rsplit(":", 1) for one in targets)])
        self._listener = socket.create_server(listen)
        self._host, self.port = self._listener.getsockname()
        self.address = f"{self._host}:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        super().close()
        # Closing the listener would not wake `accept` everywhere.
        with suppress(OSError):
            socket.create_connection((self._host, self.port)).close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _accept(self):
        with self._listener:
            while not self._closed:
                ends = [self._listener.accept()[0], next(self._targets)]
                threading.Thread(target=self.carry, args=ends, daemon=True).start()


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
