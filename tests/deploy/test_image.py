"""What can be known of the Dockerfile without a container engine."""

import re
import shutil
import signal
import sys
import tomllib
import zipfile

import yaml

from tests.deploy.chart import CHART, ROOT, render, run, succeed, workloads

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_build_context_is_enough_for_the_wheel(tmp_path):
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=tmp_path)
    [wheel] = (tmp_path / "dist").iterdir()
    packages = {path.partition("/")[2] for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]}
    with zipfile.ZipFile(wheel) as files:
        assert {f"{package}/__init__.py" for package in packages} <= set(files.namelist())


def test_the_image_and_the_chart_agree():
    security = workloads(render({}))["node"]["spec"]["template"]["spec"]["securityContext"]
    assert f"USER {security['runAsUser']}:{security['runAsGroup']}\n" in (ROOT / "Dockerfile").read_text()
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == PROJECT["project"]["version"]


def test_a_containers_first_process_can_be_stopped_while_it_starts():
    """It is only told that its id is 1. Ignoring the signal is what Linux does for such a process."""
    script = """
import os, signal
from rankband_cli import main
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.getpid = lambda: 1
main.run = lambda _: signal.raise_signal(signal.SIGTERM)
main.main()
"""
    assert run(sys.executable, "-c", script).returncode == 128 + signal.SIGTERM
