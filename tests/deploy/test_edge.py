"""Tops published to a real S3 server by a coordinator that is a process of its own."""

from datetime import timedelta

import psutil
import pytest

from rankband import Client
from tests.harness.s3 import BUCKET, S3
from tests.harness.up import Up, wait_for
from tests.harness.web import fetch


@pytest.fixture
def s3(tmp_path):
    (tmp_path / "s3").mkdir()
    with S3(tmp_path / "s3") as server:
        yield server


def test_the_bucket_follows_a_public_board_and_outlives_the_service(s3, tmp_path):
    def players():
        reply = s3.get("game/laps/top.json")
        return [entry["player"] for entry in reply.json["entries"]] if reply.status == 200 else reply.status

    flags = "--cluster", "--shards", 1, "--publish-url", f"s3://{BUCKET}/game"
    with Up(tmp_path / "up", *flags, **s3.variables) as up, Client(up.address) as client:
        for name in ("laps", "secret"):
            client.create_board(name, public=name == "laps", cache=timedelta(seconds=1))
            client.submit(name, "ann", 5)
        wait_for(lambda: players() == ["ann"])
        reply, origin = s3.get("game/laps/top.json"), fetch(up.url, "/v1/boards/laps/top", details="true")
        assert (reply.json, reply.headers["Content-Type"]) == (origin.json, "application/json")
        assert reply.headers["Cache-Control"] == origin.headers["Cache-Control"]
        assert s3.get("game/secret/top.json").status == 404

        s3.freeze()
        try:
            assert client.submit("laps", "bob", 9, with_rank=True).standings[0].rank == 1
        finally:
            s3.thaw()
        wait_for(lambda: players() == ["bob", "ann"])

        up.stop()
        assert players() == ["bob", "ann"]
        up.start()
        [coordinator] = up.child_pids("serve coordinator")
        psutil.Process(coordinator).kill()
        client.update_board("laps", public=False)
        wait_for(lambda: players() == 404)
