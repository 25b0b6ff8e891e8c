"""What can be known of the Dockerfile without a container engine."""

import signal
import sys
import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from tests.deploy.chart import CHART, ROOT, render, run, workloads

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_lowest_versions_allowed_are_the_ones_that_the_tests_run_on():
    pins = [Requirement(line) for line in (ROOT / "requirements.txt").read_text().splitlines()]
    for needed in map(Requirement, PROJECT["project"]["dependencies"]):
        lowest = min(Version(one.version) for pin in pins if pin.name == needed.name for one in pin.specifier)
        assert [Version(one.version) for one in needed.specifier if one.operator == ">="] == [lowest], needed


def test_the_image_and_the_chart_agree():
    security = workloads(render({}))["single"]["spec"]["template"]["spec"]["securityContext"]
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
