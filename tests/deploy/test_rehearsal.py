"""examples/rehearsal.sh, as it is written: grow, lose a node, back up and restore."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rankband_cli.local.socket_folders import socket_folder
from tests.docs.examples import ROOT
from tests.harness.ports import free_ports
from tests.harness.up import clean_environment


def test_the_rehearsal_ends_with_every_score(tmp_path):
    script = (ROOT / "examples/rehearsal.sh").read_text()
    for port, free in zip((23790, 23800, 7420), free_ports(3), strict=True):
        assert f":{port} " in script or f":{port}\n" in script
        script = script.replace(f":{port}", f":{free}")
    environment = clean_environment(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    log = tmp_path / "log"
    with socket_folder() as folder, log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
        try:
            status = shell.wait(240)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    printed = log.read_text()
    assert status == 0, printed
    assert re.search(r"^node-5 +up +[1-9]", printed, re.MULTILINE), "it has slots"
    assert "node-2 is forgotten" in printed
    assert "Checked 256 slots and 30,000 keys: the store, the records and the bands agree" in printed
