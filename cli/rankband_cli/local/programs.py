"""Finds the servers that `rankband up` starts, or says how to install them."""

import os
import shutil
from collections.abc import Sequence

from rankband_cli.failures import CommandError


def find_redis() -> str:
    return _find(["redis-server", "valkey-server"], "Redis", apt="redis-server", others="redis")


def find_etcd() -> str:
    return _find(["etcd"], "etcd", apt="etcd-server", others="etcd")


def _find(programs: Sequence[str], name: str, apt: str, others: str) -> str:
    if found := next(filter(None, map(shutil.which, programs)), None):
        return found
    sudo = "sudo " if os.geteuid() else ""
    installers = {
        "apt-get": f"{sudo}apt-get install {apt}",
        "brew": f"brew install {others}",
        "dnf": f"{sudo}dnf install {others}",
    }
    commands = [command for manager, command in installers.items() if shutil.which(manager)][:1]
    how = " or ".join(f"`{command}`" for command in commands or installers.values())
    raise CommandError(f"{name} is not installed: there is no {' or '.join(programs)} on PATH. Install it with {how}.")
