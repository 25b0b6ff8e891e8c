"""How the servers that are Java programs are run. `make test-servers` copies the jars that NAME.pom.xml names."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def jars(name):
    folder = ROOT / ".cache" / name
    if not (folder / "installed").exists():
        raise RuntimeError(f"{name} is not installed: run make test-servers")
    return folder


def java(name, heap):
    """The start of a command, to be followed by more options and a main class."""
    return [
        subprocess.check_output([ROOT / "scripts" / "find-java-17"], text=True).strip(),
        f"-Xmx{heap}",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",  # starts sooner, and leaves the cores to the tests
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-BytecodeVerificationRemote",  # likewise
        *("-cp", f"{jars(name)}/*"),
    ]
