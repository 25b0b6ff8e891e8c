"""Kubernetes' real API server and controllers on loopback. With no scheduler or kubelet, pods never run."""

import base64
import json
import secrets
from contextlib import ExitStack

from tests.deploy.chart import CHART, run, succeed
from tests.harness.etcd import Etcd
from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess, make_certificate


class ControlPlane(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.config = folder / "kubeconfig"

    def start(self):
        folder, [port], token = self._folder, free_ports(1), secrets.token_hex()
        etcd, (cert, key) = self.enter_context(Etcd(folder)), make_certificate(folder)
        (folder / "tokens.csv").write_text(f'{token},admin,1,"system:masters"\n')
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(cert)}
        parts = {"cluster": server, "user": {"token": token}, "context": {"cluster": "test", "user": "test"}}
        config = {f"{kind}s": [{"name": "test", kind: part}] for kind, part in parts.items()}
        self.config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test", **config}))
        self.config.chmod(0o600)
        self._launch(
            "kube-apiserver",
            f"--etcd-servers=http://{etcd.endpoints[0]}",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--secure-port={port}", f"--tls-cert-file={cert}", f"--tls-private-key-file={key}"),
            *(f"--token-auth-file={folder / 'tokens.csv'}", "--authorization-mode=RBAC"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=local", "--service-cluster-ip-range=127.96.0.0/16"),
        ).wait_until(lambda: run("kubectl", f"--kubeconfig={self.config}", "get", "--raw=/readyz").returncode == 0)
        self._launch(
            "kube-controller-manager",
            *(f"--kubeconfig={self.config}", "--secure-port=0", "--leader-elect=false"),
            *(f"--service-account-private-key-file={key}", f"--flex-volume-plugin-dir={folder / 'plugins'}"),
        )

    def _launch(self, *command):
        server = ServerProcess(command, self._folder / f"{command[0]}.log")
        self.callback(server.kill)
        server.launch()
        return server


class Namespace:
    """A new one, which enforces the `restricted` policy."""

    def __init__(self, control_plane, name):
        self.flags = f"--kubeconfig={control_plane.config}", f"--namespace={name}"
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")

    def kubectl(self, *words, **options):
        return succeed("kubectl", *self.flags, *words, **options)

    def helm(self, verb, values):
        """Installs or upgrades the release `rankband`. The result has `returncode` and `stderr`."""
        return run("helm", *self.flags, verb, "rankband", CHART, "--values=-", input=json.dumps(values))

    def get(self, kind):
        return {one["metadata"]["name"]: one for one in json.loads(self.kubectl("get", kind, "-o=json"))["items"]}

    def secrets(self):
        return {
            name: {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
            for name, secret in self.get("secrets").items()
            if secret["type"] == "Opaque"
        }
