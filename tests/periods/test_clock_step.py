"""The simulation has every kind of step. This shows one through a real process, its log, `status` and its metrics."""

import sys
import time
from datetime import timedelta
from pathlib import Path
from urllib.request import urlopen

from rankband import Client
from tests.harness import up as harness
from tests.harness.ports import free_ports
from tests.harness.up import Up, run_cli, wait_for


def test_a_clock_that_is_days_ahead_for_a_moment_does_no_damage(tmp_path, monkeypatch):
    def metrics():
        with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            return reply.read().decode()

    (clock := tmp_path / "clock").write_text("0")
    [port] = free_ports(1)
    up = Up(tmp_path, "--shards", 1, "--metrics-listen", f"127.0.0.1:{port}", CLOCK_FILE=str(clock))
    with monkeypatch.context() as patch:
        patch.setattr(harness, "RANKBAND", [sys.executable, str(Path(__file__).with_name("stepping.py"))])
        up.start()
    try:
        with Client(up.address, token="") as client:
            client.create_board("cup", operator="add", season_length=timedelta(2))
            client.submit("cup", "ann", 1, event_id="first")
            clock.write_text(str(3 * 86_400))
            wait_for(lambda: "3 days, 0:00:00 ahead" in up.output())
            wait_for(lambda: "rankband_clock_ahead_seconds 259" in metrics())
            assert "is not being followed" in run_cli("status", RANKBAND_ADDRESS=up.address).stdout
            client.submit("cup", "bob", 1)
            clock.write_text("0")
            wait_for(lambda: "right again" in up.output())
            assert "within the last hour" in run_cli("status", RANKBAND_ADDRESS=up.address).stdout
            assert client.submit("cup", "ann", 1, event_id="first").duplicate
            client.submit("cup", "cy", 1)
            entries = client.top("cup", period="S1", details=True).entries
            assert [entry.time_us <= time.time_ns() // 1000 for entry in entries] == [True] * 3
    finally:
        up.kill()
