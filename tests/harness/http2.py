"""A gRPC caller in HTTP/2 frames, for what a gRPC library will not do: send odd bytes, or leave replies unread."""

import socket
from contextlib import suppress

from h2 import events
from h2.connection import H2Connection

LEADERBOARD = "/rankband.v1.LeaderboardService"


def framed(message, compressed=False):
    return bytes([compressed]) + len(message).to_bytes(4) + message


class Closed(Exception):
    """The server has ended the connection."""


class Http2Caller:
    """A context manager. It never lets the server send more than the first 64 KiB of replies."""

    def __init__(self, port):
        self.ended = {}  # the headers of each stream that has ended
        self._heard = {}
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._connection = H2Connection()
        self._connection.initiate_connection()
        self._flush()
        self._receive()

    def send(self, path, body, end=True, **headers):
        """Returns the stream's id."""
        connection, given = self._connection, {"content_type": "application/grpc", "te": "trailers", **headers}
        stream = connection.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        head |= {name.replace("_", "-"): value for name, value in given.items() if value}
        connection.send_headers(stream, list(head.items()))
        while body and stream not in self.ended:
            if size := min(connection.local_flow_control_window(stream), connection.max_outbound_frame_size):
                connection.send_data(stream, body[:size])
                body = body[size:]
                self._flush()
            else:
                self._receive()
        if end and stream not in self.ended:
            connection.end_stream(stream)
        self._flush()
        return stream

    def wait(self, stream):
        """Returns the headers and trailers of its reply."""
        while stream not in self.ended:
            self._receive()
        return self.ended[stream]

    def listen(self, seconds):
        """Takes in what comes, until nothing has for so long."""
        self._socket.settimeout(seconds)
        with suppress(TimeoutError):
            while True:
                self._receive()
        self._socket.settimeout(60)

    def _flush(self):
        try:
            self._socket.sendall(self._connection.data_to_send())
        except ConnectionError:
            raise Closed from None

    def _receive(self):
        data = b""
        with suppress(ConnectionError):
            data = self._socket.recv(1 << 16)
        if not data:
            raise Closed
        for event in self._connection.receive_data(data):
            if isinstance(event, events.ResponseReceived | events.TrailersReceived):
                heard = self._heard.setdefault(event.stream_id, {})
                heard.update((name.decode(), value.decode()) for name, value in event.headers)
            elif isinstance(event, events.StreamEnded | events.StreamReset):
                self.ended.setdefault(event.stream_id, self._heard.pop(event.stream_id, {}))
        self._flush()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()
