"""A real server as a child process, which a test can stop, kill, freeze and start again."""

import signal
import subprocess
import time
from typing import NamedTuple

START_TIMEOUT_S = 180


class Certificate(NamedTuple):
    cert: object
    key: object


def make_certificate(folder, name="server", also=()):
    """Self-signed for 127.0.0.1 and rankband.test, so it serves as authority, server and client. `also`: "DNS:x"."""
    made = Certificate(folder / f"{name}.crt", folder / f"{name}.key")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1,DNS:rankband.test"
    command = ",".join([command, *also])
    files = ["-out", made.cert, "-keyout", made.key]
    subprocess.run([*command.split(), "-subj", f"/O={name}", *files], check=True, capture_output=True)
    return made


class ServerProcess:
    def __init__(self, command, log):
        self.command = command
        self.log = log
        self._process = None

    @property
    def pid(self):
        return self._process.pid

    def launch(self):
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until(self, ready):
        deadline = time.monotonic() + START_TIMEOUT_S
        while not ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.log.read_text()[-4000:]}")
            time.sleep(0.05)

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _end(self, how):
        if self._process:
            self._process.send_signal(how)
            self._process.wait()
