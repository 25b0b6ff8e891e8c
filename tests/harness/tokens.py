"""Tokens made without the product's help, and a mock identity provider on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt

SECRET = "auth-s3cret-" + "0123456789" * 3


def token(scope, subject="someone", lifetime_s=3600, key=SECRET, algorithm="HS256", kid=None, **changes):
    """A claim that is changed to None is left out."""
    claims = {"iss": "rankband", "aud": "rankband", "sub": subject, "exp": time.time() + lifetime_s}
    claims |= {"scope": f"rankband:{scope}", **changes}
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.api_jws.encode(json.dumps(given).encode(), key, algorithm, {"kid": kid} if kid else None)


class Provider(HTTPServer):
    """A context manager that serves `keys` as a JWKS, and counts its `fetches`. Clear `answering` to make it hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/keys"
        self.keys, self.fetches, self.status = [], 0, 200
        self.answering = threading.Event()
        self.answering.set()

    def publish(self, kid, public_key, algorithm):
        described = jwt.get_algorithm_by_name(algorithm).to_jwk(public_key, as_dict=True)
        self.keys.append(described | {"kid": kid, "alg": algorithm})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self.server.answering.wait()
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"keys": self.server.keys}).encode())

    def log_message(self, *_):
        pass
