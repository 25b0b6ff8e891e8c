import os
import re
import subprocess
import sys

import pytest

from tests.simulation.faults import Faults
from tests.simulation.run import simulate, story_of
from tests.simulation.workload import Workload


@pytest.mark.parametrize("seed", range(68))
def test_random_faults_break_no_promise(seed):
    assert simulate(seed, story_of(seed)).findings == {}, f"replay it with: make simulate SEED={seed}"


def test_a_seed_replays_in_any_process_whatever_ran_before(request):
    def trace_in_a_new_process(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--seed", "6"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        output = subprocess.check_output(command, cwd=request.config.rootpath, env=environment, text=True)
        return re.search(r"^trace (\w+)$", output, re.MULTILINE)[1]

    other, here = simulate(8).digest, simulate(6).digest
    assert trace_in_a_new_process("1") == trace_in_a_new_process("2") == here != other


async def _idle(*_):
    pass


def test_a_run_with_too_little_traffic_fails(monkeypatch):
    for name in ("writer", "write_once", "source"):
        monkeypatch.setattr(Workload, name, _idle)
    monkeypatch.setattr(Workload, "leaver", lambda workload, _, leave=Workload.leaver: leave(workload, stay_s=0))
    monkeypatch.setattr(Faults, "run", _idle)
    findings = simulate(0).findings
    assert list(findings) == ["traffic"] and "applied" in findings["traffic"]


def test_a_cluster_that_does_not_recover_fails():
    async def lose_a_node_and_the_coordinators(run):
        run.cluster.crash("node-1", "coordinator-1", "coordinator-2")

    assert list(simulate(0, lose_a_node_and_the_coordinators).findings) == ["convergence"]
