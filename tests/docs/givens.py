"""What a page takes for granted: the reader's boards, files and functions. Each is named after its page.

One is given a client, the reader's folder and an exit stack. It may return words of the page with what to put for them.
"""

import gzip
import shutil
from datetime import UTC, datetime, timedelta

import redis

from rankband import submission
from rankband.v1.types_pb2 import PERIOD_STATE_CLOSED
from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess
from tests.harness.up import wait_for

# For a Python block that does not make a client of its own.
PYTHON = """
import sys, rankband
client = rankband.Client()
draw = lambda page: sys.exit(not page.entries)
"""


def anti_cheat(client, folder, stack):
    return {"approve ID": "approve $(rankband quarantine list | awk 'NR == 2 {print $1}')"}


def audit(client, folder, stack):
    client.create_board("kills", operator="add", windows=["all", "weekly"], grace=timedelta(days=100 * 365))
    client.submit("kills", "ann", 3, at=datetime(2025, 1, 1, tzinfo=UTC))
    client.submit("kills", "ann", 90, event_id="match-17")
    client.update_board("kills", grace=timedelta(0))
    _wait_closed(client, "kills", "2025-W01")


def balancing(client, folder, stack):
    client.create_board("laps")
    client.submit_many(submission("laps", f"p{number}", number) for number in range(100))


def import_(client, folder, stack):
    for board in ("laps", "marathon", "kills"):
        client.create_board(board)
    (folder / "results.csv").write_text("Player,Score\nann,61\n")
    (folder / "finishers.csv").write_text("bib,official\n17,9012\n")
    (folder / "places.txt").write_text("1;ann;7390\n2;bob;DNF\n")
    (folder / "goals.csv").write_text("player,goals,date\nann,2,2025-06-10\n")
    (folder / "events.jsonl.gz").write_bytes(gzip.compress(b'{"player": "ann", "score": 3}\n'))
    return _old_redis(folder, stack, {"kills": {"ann": 7}, "kills:eu": {"ann": 7}})


def recipes(client, folder, stack):
    return _old_redis(folder, stack, {"lb:track:monza": {"ann": 63.5, "bob": 62}, "lb:track:spa": {"ann": 104.125}})


def support(client, folder, stack):
    client.create_board("gold", operator="add")
    client.submit_many(submission("gold", player, 5) for player in ("ann", "guest-17", "bot1", "bot2"))


def _old_redis(folder, stack, sorted_sets):
    [port] = free_ports(1)
    program = shutil.which("redis-server") or "valkey-server"
    server = ServerProcess([program, "--bind", "127.0.0.1", "--port", str(port), "--dir", folder], folder / "redis.log")
    server.launch()
    stack.callback(server.kill)
    server.wait_until(lambda: "Ready to accept" in server.log.read_text())
    with redis.Redis("127.0.0.1", port) as old:
        for key, members in sorted_sets.items():
            old.zadd(key, members)
    return {"localhost:6379": f"127.0.0.1:{port}"}


def _wait_closed(client, board, name):
    wait_for(lambda: any((one.name, one.state) == (name, PERIOD_STATE_CLOSED) for one in client.periods(board)))


BY_PAGE = {
    given.__name__.rstrip("_").replace("_", "-"): given
    for given in (anti_cheat, audit, balancing, import_, recipes, support)
}
