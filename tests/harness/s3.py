"""A real S3 server on loopback: SeaweedFS, with one bucket that anyone may read and only its login may write."""

import json
from contextlib import suppress

from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess
from tests.harness.web import fetch

BUCKET = "tops"
_KEY, _SECRET = "publisher", "s3-s3cret"


class S3(ServerProcess):
    """A context manager."""

    def __init__(self, folder):
        parts = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(parts, free_ports(len(parts)), strict=True))
        self.address = f"127.0.0.1:{ports['s3.port']}"
        self._filer = f"127.0.0.1:{ports['filer.port']}"
        identities = [
            {"name": "anonymous", "actions": ["Read"]},
            {"name": _KEY, "actions": ["Read", "Write"], "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}]},
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
        command += [f"-dir={folder}", f"-s3.config={folder / 's3.json'}", "-master.volumeSizeLimitMB=16"]
        super().__init__([*command, *(f"-{part}={port}" for part, port in ports.items())], folder / "s3.log")

    @property
    def variables(self):
        login = {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _SECRET, "AWS_REGION": "us-east-1"}
        return login | {"AWS_ENDPOINT_URL": f"http://{self.address}"}

    def get(self, key):
        """As a CDN would."""
        return fetch(self.address, f"/{BUCKET}/{key}")

    def __enter__(self):
        self.launch()
        self.wait_until(self._has_bucket)
        return self

    def __exit__(self, *_):
        self.kill()

    def _has_bucket(self):
        with suppress(ConnectionError):
            fetch(self._filer, f"/buckets/{BUCKET}/", "POST")
            return b"NoSuchKey" in self.get("absent").body
        return False
