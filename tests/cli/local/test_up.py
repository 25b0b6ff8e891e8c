import os
import re
import shutil
import signal
import stat
from pathlib import Path

import grpc
import psutil
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from rankband import Client, ladder, submission
from rankband.v1 import coordinator_pb2 as api
from tests.harness.up import Up, health, is_gone, run_cli, wait_for

PLAYERS = 300


def play(up):
    """Adds each player's number to their score."""
    with Client(up.address) as client:
        client.create_board("laps", operator="add", exist_ok=True)
        client.submit_many(submission("laps", f"p{number}", number) for number in range(PLAYERS))


def assert_played(up, times):
    with Client(up.address) as client:
        page = client.top("laps", PLAYERS)
    assert page.exact
    assert [(entry.player, entry.score) for entry in page.entries] == [
        (f"p{number}", times * number) for number in reversed(range(PLAYERS))
    ]


def socket_folder(up):
    return Path(psutil.Process(up.redis_pids()[0]).cwd())


def refusal(*flags, **variables):
    result = run_cli("up", *flags, **variables)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    return result.stderr


def test_reflection_and_health(address):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert {"rankband.v1.LeaderboardService", "grpc.health.v1.Health"} <= set(database.get_services())
        assert "GetRank" in DescriptorPool(database).FindServiceByName("rankband.v1.LeaderboardService").methods_by_name
    statuses = [health(address, name) for name in ("", "rankband.v1.AdminService", "other")]
    assert statuses == ["SERVING", "SERVING", "NOT_FOUND"]


def test_only_the_announced_loopback_ports_are_open_and_the_rest_is_private(service):
    processes = [psutil.Process(service.pid), *service.descendants()]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}
    assert {each.laddr.port for each in sockets} == set(map(int, re.findall(r"127.0.0.1:(\d+)", service.output())))
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in (service.data, socket_folder(service))] == [0o700] * 2


def test_a_folder_or_a_port_in_use_is_refused(service, tmp_path):
    assert f"in use by another `rankband up` (process {service.pid})" in refusal("--data", service.data, "--port", 0)
    assert "Address already in use" in refusal("--data", tmp_path, "--port", service.port)
    assert health(service.address) == "SERVING"


def test_without_redis_it_says_how_to_install_it(tmp_path):
    assert "apt-get install redis-server" in refusal("--data", tmp_path / "data", "--port", 0, PATH=str(tmp_path))
    assert not (tmp_path / "data").exists()


def test_a_redis_that_cannot_start_is_quoted(tmp_path):
    (tmp_path / "redis-server").write_text("#!/bin/sh\necho out of luck; exit 3")
    (tmp_path / "redis-server").chmod(0o700)
    message = refusal("--data", tmp_path / "data", "--port", 0, PATH=str(tmp_path))
    assert "status 3" in message
    assert "out of luck" in message


def test_no_way_of_stopping_leaves_anything_behind_or_loses_a_score(tmp_path):
    deep = tmp_path.joinpath(*["a deep folder?#%"] * 12)
    with Up(deep, TMPDIR=str(deep)) as up:
        with Client(up.address) as client:
            client.create_board("laps", operator="add")
            client.call(api.SplitRequest(ladder=ladder("laps"), score=100, node="node-3"), api.SplitResponse)
        for times, (how, status, shards) in enumerate([(signal.SIGINT, 0, 1), (signal.SIGKILL, -9, 4)], 1):
            play(up)
            children, sockets = up.descendants(), socket_folder(up)
            up.signal(how)
            assert up.wait() == status
            assert "WARNING" not in up.output()
            assert "Traceback" not in up.output()
            wait_for(lambda children=children: all(map(is_gone, children)))
            if how == signal.SIGKILL:
                shutil.rmtree(sockets)  # Nothing else can, and it holds no data.
            assert not sockets.exists()

            up.flags = ["--shards", shards]
            up.start()
            assert len(up.redis_pids()) == shards
            assert_played(up, times)
            with Client(up.address) as client:
                status = client.call(api.GetStatusRequest(), api.GetStatusResponse)
                bands = client.call(api.ListBandsRequest(ladder=ladder("laps")), api.ListBandsResponse).bands
            assert (status.serving, len(status.nodes)) == (True, shards)
            assert not any(band.pinned_to for band in bands), "its node was left out"


def test_a_dead_redis_is_restarted_with_nothing_lost(tmp_path):
    with Up(tmp_path) as up:
        play(up)
        dead = up.redis_pids()
        for pid in dead:
            os.kill(pid, signal.SIGKILL)
        play(up)
        wait_for(lambda: len(set(up.redis_pids()) - set(dead)) == 3 and health(up.address) == "SERVING")
        assert_played(up, 2)


def test_a_lost_store_is_not_replaced_by_an_empty_one(tmp_path):
    (tmp_path / "map.db").touch()
    assert "store.db is missing" in refusal("--data", tmp_path, "--port", 0)


@pytest.mark.parametrize(("file", "flags"), [("store.db", ["--store", "sqlite:///"]), ("store-is-elsewhere", [])])
def test_a_folder_keeps_to_its_kind_of_store(tmp_path, file, flags):
    (tmp_path / file).write_text("an empty store.db would count as none")
    assert "--store" in refusal("--cluster", "--data", tmp_path, "--port", 0, *flags)


def test_a_folder_serves_either_form_in_turn(tmp_path):
    embedded = ["--shards", 2, "--lease", 2]
    with Up(tmp_path, *embedded) as up:
        play(up)
        up.flags = [*embedded, "--cluster"]
        up.restart(kill=True)
        assert_played(up, 1)

        [router], [node] = up.child_pids("serve router"), up.child_pids("--name=node-2")
        for pid in (router, node):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: set(up.child_pids("--name=node-2")) - {node})
        play(up)
        [etcd] = up.child_pids("--listen-client-urls")
        os.kill(etcd, signal.SIGKILL)
        with Client(up.address) as client:
            client.create_board("later", exist_ok=True)
        children = up.descendants()
        assert up.stop() == 0
        wait_for(lambda: all(map(is_gone, children)))

        up.flags = embedded
        up.start()
        assert_played(up, 2)
        with Client(up.address) as client:
            assert [board.name for board in client.list_boards()] == ["laps", "later"]
        assert not (up.data / "etcd").exists(), "it would be stale by the next --cluster"
