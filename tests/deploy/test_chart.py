import json
import re

import pytest
import yaml
from typer.main import get_command

from rankband_cli.main import app
from tests.deploy.chart import CHART, CLUSTER, ROOT, render, succeed, template, workloads

_SECRETS = {"loginSecret": "login", "caSecret": "ca", "clientCertificateSecret": "client"}
EVERYTHING = {
    "image": {"tag": "1.10", "pullSecrets": ["pull"]},
    "etcd": CLUSTER["etcd"] | _SECRETS,
    "cassandra": CLUSTER["cassandra"]
    | _SECRETS
    | {"datacenter": "eu west&1", "serverName": "db", "allowPeriodicSync": True},
    "auth": {"jwksUrl": "https://id.example.com/keys?a=1#b", "issuer": 'say: "hi"\n- x', "audience": "true"},
    "ipv6": True,
    "router": {"serviceType": "LoadBalancer", "serviceAnnotations": {"a": "b"}},
    "node": {"drainTimeoutSeconds": 1_000_000},
    "coordinator": {"recover": True},
    "ingest": {"replicas": 2, "brokers": ["k:9092"], "topics": ["scores"], "group": "g", "configSecret": "kafka"},
    "monitoring": {"dashboard": True, "labels": {"release": "prometheus"}},
    "extraEnv": [{"name": "RANKBAND_PUBLIC_TOP", "value": "10"}],
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"a": "b"},
    "tolerations": [{"key": "a", "operator": "Exists"}],
}
MESH = {"tls": {"mesh": True, "certificateSecret": ""}, "networkPolicy": {"enabled": False}}
[DOCUMENTED] = map(
    yaml.safe_load, re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/operators/deployment.md").read_text(), re.S)
)


@pytest.fixture(scope="module")
def manifests():
    return render(EVERYTHING)


@pytest.fixture(scope="module")
def pods(manifests):
    return {role: one["spec"]["template"]["spec"] for role, one in workloads(manifests).items()}


def variables(pod):
    return {one["name"]: one.get("value") or one["valueFrom"] for one in pod["containers"][0]["env"]}


@pytest.mark.parametrize(
    "values",
    [{}, MESH, EVERYTHING, CLUSTER | MESH, DOCUMENTED],
    ids=["single", "single-mesh", "all", "mesh", "documented"],
)
def test_it_passes_lint_and_the_schemas_of_kubernetes(values, tmp_path):
    (tmp_path / "values.yaml").write_text(json.dumps(values))
    succeed("helm", "lint", "--strict", "--kube-version=1.29.0", CHART, "--values", tmp_path / "values.yaml")
    built_in = [one for one in render(values).values() if "coreos" not in one["apiVersion"]]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(built_in))
    said = succeed("kubernetes-validate", "--strict", "-k", "1.29", tmp_path / "all.yaml")
    assert said.count(" passed ") == len(built_in) >= 3


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"node": {"replica": 3}}, "replica"),
        ({"leaseSeconds": 1}, "leaseSeconds"),
        ({"cassandra": {"hosts": ["user:password@db"]}}, "hosts"),
        ({"auth": {"clusterSecret": ""}}, "clusterSecret"),
        ({"auth": {"tokenSecret": ""}}, "without auth"),
        ({"auth": {"jwksUrl": "https://id.example.com"}}, "auth.issuer"),
        ({"tls": {"certificateSecret": ""}}, "without TLS"),
        (CLUSTER | {"ingest": {"replicas": 1}}, "ingest.brokers"),
        ({"ingest": {"replicas": 1}}, "needs a cluster"),
        ({"etcd": CLUSTER["etcd"]}, "needs both"),
        ({"router": {"minReplicas": 11}}, "maxReplicas"),
    ],
)
def test_bad_values_are_refused_by_name(values, cause):
    done = template(values)
    assert done.returncode and cause in done.stderr


def test_every_variable_is_one_that_serve_reads(pods):
    known = {option.envvar for option in get_command(app).commands["serve"].params}
    secret = {"AUTH_SECRET", "AUTH_SECOND_SECRET", "CLUSTER_SECRET", "ETCD_PASSWORD", "STORE_USER", "STORE_PASSWORD"}
    given = {name for pod in [*pods.values(), *_pods(CLUSTER | MESH)] for name in variables(pod)}
    assert given - known == {"POD_IP", *(f"RANKBAND_{name}" for name in secret)}


def test_values_reach_the_processes_as_they_were_written(pods):
    router = variables(pods["router"])
    assert [router[f"RANKBAND_{name}"] for name in ("JWKS_URL", "AUTH_ISSUER", "AUTH_AUDIENCE")] == list(
        EVERYTHING["auth"].values()
    )
    assert "datacenter=eu+west%261&allow_periodic_sync=true&" in router["RANKBAND_STORE"]
    assert variables(pods["node"])["RANKBAND_ADVERTISE"] == "[$(POD_IP)]"


def test_secrets_are_by_reference_and_only_where_needed(manifests, pods):
    assert "Secret" not in {kind for kind, _ in manifests}
    for role, pod in pods.items():
        given = variables(pod)
        assert all("secretKeyRef" in given[name] for name in given if name.endswith(("SECRET", "PASSWORD")))
        assert ("RANKBAND_AUTH_SECRET" in given) == (role in ("router", "coordinator"))
        volumes = {volume["name"]: volume.get("secret", {}).get("items", []) for volume in pod["volumes"]}
        mounts = pod["containers"][0]["volumeMounts"]
        files = {f"{mount['mountPath']}/{item['path']}" for mount in mounts for item in volumes[mount["name"]]}
        assert files == set(re.findall(r"/etc/rankband/[\w-]+/\w+\.(?:crt|key)", str(given)))


def test_every_container_is_confined_and_bounded(pods):
    for pod in pods.values():
        assert pod["securityContext"]["runAsNonRoot"] and not pod["enableServiceLinks"]
        for container in [*pod["containers"], *pod.get("initContainers", [])]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["requests"]["cpu"] and container["resources"]["limits"]["memory"]


def test_a_node_has_time_to_drain_and_its_redis_outlives_it(pods):
    node = pods["node"]
    assert variables(node)["RANKBAND_DRAIN_TIMEOUT"] == "1000000s"
    assert node["terminationGracePeriodSeconds"] == 1_000_030
    assert [(one["name"], one["restartPolicy"]) for one in node["initContainers"]] == [("redis", "Always")]


def test_each_selector_picks_its_own_role(manifests):
    labels = {role: one["spec"]["template"]["metadata"]["labels"] for role, one in workloads(manifests).items()}
    for (kind, name), one in manifests.items():
        if selector := one.get("spec", {}).get("selector"):
            wanted = selector.get("matchLabels", selector).items()
            picked = [role for role in labels if wanted <= labels[role].items()]
            assert picked == [name.partition("-")[2] or "router"], (kind, name)


def test_an_empty_list_of_callers_lets_nobody_in():
    policy = render({"networkPolicy": {"clients": [], "scrapers": []}})["NetworkPolicy", "rankband"]
    assert [rule["ports"] for rule in policy["spec"]["ingress"]] == [[{"port": 7422}]]


def test_long_release_names_fit_and_differ():
    first, second = (render(CLUSTER, "a" * 52 + last) for last in "12")
    assert first.keys().isdisjoint(second) and max(len(name) for _, name in first) <= 52


def test_rules_and_dashboard_are_shipped_whole():
    shipped = render({"monitoring": {"prometheusOperator": True, "dashboard": True}})
    assert shipped["PrometheusRule", "rankband"]["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert shipped["ConfigMap", "rankband-dashboard"]["data"] == {
        "rankband.json": (CHART / "files/dashboard.json").read_text()
    }


@pytest.mark.parametrize(("form", "values"), [("A single pod", {}), ("A cluster", CLUSTER)])
def test_the_manual_totals_what_each_form_requests(form, values):
    count = millicores = mebibytes = 0
    for one in workloads(render(values)).values():
        pod, replicas = one["spec"]["template"]["spec"], one["spec"].get("replicas", 2)
        count += replicas
        for container in [*pod["containers"], *pod.get("initContainers", [])]:
            cpu, memory = map(container["resources"]["requests"].get, ("cpu", "memory"))
            millicores += replicas * (int(cpu[:-1]) if cpu.endswith("m") else 1000 * int(cpu))
            mebibytes += replicas * int(memory[:-2]) * {"Mi": 1, "Gi": 1024}[memory[-2:]]
    row = f"| {form} | {count} | {millicores / 1000:g} | {mebibytes / 1024:g} GiB |"
    assert row in (ROOT / "docs/operators/deployment.md").read_text()


def test_a_single_pod_generates_only_the_secrets_that_are_not_named():
    def generated(values):
        return {name for kind, name in render(values) if kind == "Secret"}

    assert generated({}) == {"rankband-tokens", "rankband-tls"}
    assert generated({"auth": {"tokenSecret": "mine"}}) == {"rankband-tls"}
    assert generated({"tls": {"certificateSecret": "mine"}}) == generated(MESH) == {"rankband-tokens"}


def _pods(values):
    return [one["spec"]["template"]["spec"] for one in workloads(render(values)).values()]
