"""The chart, installed and upgraded by the real Helm against a real control plane."""

import random
from functools import partial

import grpc
import pytest

from rankband.v1 import admin_pb2, admin_pb2_grpc, leaderboard_pb2, leaderboard_pb2_grpc
from tests.deploy import sandbox
from tests.deploy.chart import CLUSTER, run, succeed
from tests.deploy.control_plane import ControlPlane, Namespace
from tests.deploy.pods import Pod
from tests.deploy.test_chart import DOCUMENTED, EVERYTHING
from tests.harness.up import wait_for

pytestmark = pytest.mark.timeout(600)
IMAGE = {"repository": "images.example.com/rankband"}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as control_plane:
        control_plane.start()
        yield control_plane


def deploy(namespace, verb, values, tag):
    done = namespace.helm(verb, values | {"image": IMAGE | {"tag": tag}})
    assert done.returncode == 0, done.stderr


def pods_of(namespace, tag):
    pods = namespace.get("pods").values()
    return [pod for pod in pods if pod["spec"]["containers"][0]["image"].endswith(f":{tag}")]


def roles_of(namespace, tag):
    return sorted(pod["spec"]["containers"][0]["name"] for pod in pods_of(namespace, tag))


def test_a_cluster_is_installed_and_upgraded_under_the_restricted_policy(control_plane):
    namespace = Namespace(control_plane, "cluster")
    deploy(namespace, "install", DOCUMENTED | {"monitoring": {}}, "1")
    wait_for(lambda: roles_of(namespace, "1") == ["coordinator"] * 2 + ["node"] * 4 + ["router"] * 2, 120)
    assert namespace.secrets() == {}
    assert "PodSecurity" in run("kubectl", *namespace.flags, "run", "plain", "--image=none").stderr

    deploy(namespace, "upgrade", EVERYTHING | CLUSTER, "2")
    # No pod becomes ready, so each role's roll-out stops at its first.
    wait_for(lambda: set(roles_of(namespace, "2")) == {"coordinator", "ingest", "node", "router"}, 120)
    assert "This release is a cluster" in namespace.helm("upgrade", {"image": IMAGE}).stderr


def test_a_single_pod_works_and_keeps_its_secrets_and_scores(control_plane, tmp_path):
    namespace, ip = Namespace(control_plane, "games"), f"127.{random.randrange(1, 255)}.{random.randrange(255)}.1"
    container = partial(sandbox.Sandboxed, sandbox.install(tmp_path))
    volume = tmp_path / "volume"
    volume.mkdir()

    def start(tag):
        [made] = wait_for(lambda: pods_of(namespace, tag), 120)
        pod = Pod({"spec": {"template": made}}, "single-0", ip, tmp_path / tag, namespace.secrets(), container)
        (pod.folder / "data").rmdir()
        (pod.folder / "data").symlink_to(volume)
        pod.launch()
        pod.wait_ready()
        return pod

    def add_one(pod):
        trust = grpc.ssl_channel_credentials(secrets["rankband-tls"]["ca.crt"].encode())
        options = [("grpc.ssl_target_name_override", "rankband.games"), ("grpc.enable_http_proxy", 0)]
        with grpc.secure_channel(pod.address("grpc"), trust, options) as channel:
            if pod is first:
                board = {"name": "kills", "operator": "OPERATOR_ADD"}
                create = admin_pb2_grpc.AdminServiceStub(channel).CreateBoard
                wait_for(lambda: once_ready(create, admin_pb2.CreateBoardRequest(board=board)))
            request = leaderboard_pb2.SubmitScoreRequest(submission={"board": "kills", "player": "ann", "score": 1})
            submit = leaderboard_pb2_grpc.LeaderboardServiceStub(channel).SubmitScore
            return wait_for(lambda: once_ready(submit, request)).result.score

    def once_ready(method, request):
        try:
            return method(request, metadata=[("authorization", f"Bearer {token}")], timeout=60)
        except grpc.RpcError as error:
            assert error.code() is grpc.StatusCode.UNAVAILABLE, error

    deploy(namespace, "install", {}, "1")
    secrets, first = namespace.secrets(), start("1")
    try:
        assert list(namespace.get("persistentvolumeclaims")) == ["data-rankband-single-0"]
        confined = first.main.execute("sh", "-c", "id -u; touch /usr/new /new 2>&1 | grep -c Read-only")
        assert confined.split() == ["65532", "2"]
        token = first.main.execute("rankband", "token", "create", "admin", "alice").strip()
        assert add_one(first) == 1
        deploy(namespace, "upgrade", {"logLevel": "warning"}, "2")
        first.delete()
    finally:
        first.kill()
    second = start("2")
    try:
        assert add_one(second) == 2
        second.delete()
    finally:
        second.kill()
    assert "This release is a single pod" in namespace.helm("upgrade", CLUSTER).stderr

    succeed("helm", *namespace.flags, "uninstall", "rankband")
    deploy(namespace, "install", {}, "3")
    assert namespace.secrets() == secrets
