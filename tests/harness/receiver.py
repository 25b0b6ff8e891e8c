"""A webhook's receiver on loopback, which checks each request with the Standard Webhooks library."""

import threading
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + b64encode(b"webhook-s3cret-" * 2).decode()


class Receiver(ThreadingHTTPServer):
    """A context manager. It answers with `status`, and hangs while `answering` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook?key=url-s3cret"
        self.status, self.answering = 204, threading.Event()
        self.answering.set()
        self.paths, self.tried, self.taken = [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        receiver.paths.append(self.path)
        event = Webhook(SECRET).verify(self.rfile.read(int(self.headers["content-length"])), dict(self.headers))
        assert (self.headers["webhook-id"], self.headers["content-type"]) == (event["id"], "application/json")
        receiver.tried.append(event)
        receiver.answering.wait()
        if (status := receiver.status) < 300:
            receiver.taken.append(event)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass
