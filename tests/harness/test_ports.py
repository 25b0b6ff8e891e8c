import subprocess
import sys
from pathlib import Path

from tests.harness.ports import free_ports

_TAKE_MANY = "from tests.harness.ports import free_ports; print(*free_ports(2000))"


def test_ports_are_given_once_across_processes_and_never_by_the_kernel():
    ours = free_ports(300)
    root = Path(__file__).parents[2]
    theirs = subprocess.run([sys.executable, "-c", _TAKE_MANY], cwd=root, check=True, capture_output=True).stdout
    ports = [*ours, *map(int, theirs.split())]
    assert len(set(ports)) == 2300
    assert max(ports) < 32768, "where Linux begins to pick ports"
