"""A pod's container as the image would run it: the installed wheel, as process 1 and user 65532, on a read-only root.

Bubblewrap's root has the system's programs, Python, the installation and the pod's volumes, and not this checkout.
"""

import re
import shutil
import sys
from functools import partial

import psutil

from tests.deploy.chart import ROOT, succeed
from tests.deploy.pods import Container

_copy_folder = partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))


def copy_source(folder):
    """The files that .dockerignore lets through. Returns their new folder."""
    source = folder / "source"
    source.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        (_copy_folder if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    return source


def install(folder):
    """As the Dockerfile does. Returns the environment's folder."""
    source, environment = copy_source(folder), folder / "rankband"
    succeed(sys.executable, "-m", "venv", environment)
    succeed(environment / "bin/pip", "install", "--no-compile", "--constraint", source / "requirements.txt", source)
    return environment


class Sandboxed(Container):
    def __init__(self, installed, pod, spec):
        self._installed = installed
        super().__init__(pod, spec)

    def execute(self, *words):
        """As `kubectl exec` would."""
        return succeed(*self._command(words))

    def terminate(self, grace_s):
        [first] = psutil.Process(self.pid).children()
        first.terminate()
        assert self._process.wait(grace_s) == 0, self.log.read_text()

    def _command(self, words):
        command = ["bwrap", "--unshare-user", "--uid", "65532", "--gid", "65532", "--unshare-pid", "--as-pid-1"]
        command += ["--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--chdir", "/", "--clearenv"]
        for mount in self.spec["volumeMounts"]:
            command += ["--ro-bind" if mount.get("readOnly") else "--bind", self._mounts[mount["mountPath"]]]
            command += [mount["mountPath"]]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", sys.base_prefix, self._installed):
            command += ["--ro-bind-try", path, path]
        variables = {"PATH": f"{self._installed}/bin:/usr/local/bin:/usr/bin", "HOME": "/"} | self._variables
        command += [word for variable in variables.items() for word in ("--setenv", *variable)]
        return [*command, "--remount-ro", "/", *map(self._local, words)]

    def _local(self, text):
        return self._pod.own(text)
