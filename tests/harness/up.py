"""A real `rankband up` on a scratch folder and a free port."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time

import grpc
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess

RANKBAND = [sys.executable, "-m", "rankband_cli"]
_SERVING = re.compile(r"serving on (\S+:\d+)")


def clean_environment(**variables):
    """This process's, without any setting of the developer's own Rankband."""
    return {name: value for name, value in os.environ.items() if not name.startswith("RANKBAND_")} | variables


def run_cli(*args, stdin=None, cwd=None, **variables):
    """Runs a command to its end. The result has `returncode`, `stdout` and `stderr`, as text."""
    command, environment = [*RANKBAND, *map(str, args)], clean_environment(**variables)
    return subprocess.run(
        command, input=stdin or "", cwd=cwd, env=environment, capture_output=True, text=True, timeout=120
    )


def wait_for(condition, timeout_s=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def health(address, service=""):
    """The status by name, such as "SERVING", or the name of the code that the check failed with."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(address, options) as channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=service), timeout=20
            )
        except grpc.RpcError as error:
            return error.code().name
    return reply.ServingStatus.Name(reply.status)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class RankbandProcess(ServerProcess):
    """A `rankband` command that serves. It keeps its port across restarts."""

    command_prefix = ()

    def __init__(self, log, variables):
        super().__init__(None, log)
        self.variables = variables
        [self.port] = free_ports(1)

    def arguments(self):
        raise NotImplementedError

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        """Of the HTTP port."""
        return wait_for(lambda: re.search(r"https?://[\d.]+:\d+", self.output()))[0]

    def output(self):
        """Both streams, since the last start."""
        return self.log.read_text()

    def launch(self):
        command = [*self.command_prefix, *RANKBAND, *map(str, self.arguments())]
        environment = clean_environment(**self.variables)
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)

    def wait_ready(self):
        self.wait_until(lambda: _SERVING.search(self.output()))
        self.port = int(_SERVING.search(self.output())[1].rpartition(":")[2])

    def start(self):
        self.launch()
        self.wait_ready()
        return self

    def signal(self, number):
        self._process.send_signal(number)

    def lose_host(self):
        """Kills it with its children, so that nothing is left to end its lease early."""
        for child in psutil.Process(self.pid).children(recursive=True):
            child.kill()
        self.kill()

    def wait(self, timeout_s=60):
        """Returns the exit status."""
        return self._process.wait(timeout_s)


class Up(RankbandProcess):
    """A context manager. `flags` go to `rankband up`, and may be changed between starts; `variables` are set for it.

    `stop` is Ctrl-C, `kill` is `kill -9`, and `start` starts it again on the same folder and address.
    """

    def __init__(self, folder, *flags, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder / "up.log", variables)
        self.data = folder / "data"
        self.flags = flags
        # With --cluster, a restarted router listens there again.
        [self._http_port] = free_ports(1)

    def arguments(self):
        return ["up", "--data", self.data, "--port", self.port, "--http-port", self._http_port, *self.flags]

    def stop(self):
        """Returns the exit status."""
        self.signal(signal.SIGINT)
        return self.wait()

    def restart(self, kill=False):
        self.kill() if kill else self.stop()
        self.start()

    def descendants(self):
        """As `psutil.Process`es."""
        return psutil.Process(self.pid).children(recursive=True)

    def child_pids(self, *words):
        """Of the living children whose command line has all these words, such as "serve node" or "node-2.sock"."""
        found = []
        for child in psutil.Process(self.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if not is_gone(child) and all(word in " ".join(child.cmdline()) for word in words):
                    found.append(child.pid)
        return found

    def redis_pids(self):
        """In the order of their nodes."""
        return [pid for number in range(1, 65) for pid in self.child_pids(f"/node-{number}.sock", "-server")]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
