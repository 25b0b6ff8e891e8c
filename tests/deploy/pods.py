"""Runs a rendered pod as processes, as the kubelet would: commands, variables, volumes, probes and order of stopping.

Each pod has a loopback address of its own, as Linux allows, so its ports are the chart's. Only two things are
rewritten: 0.0.0.0 becomes that address, and a volume's path becomes a scratch folder.
"""

import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rankband_cli.local.programs import find_redis
from tests.deploy.chart import run
from tests.harness.server_process import ServerProcess
from tests.harness.up import clean_environment, health
from tests.harness.web import fetch


class Container(ServerProcess):
    def __init__(self, pod, spec):
        self.spec = spec
        self._pod = pod
        self._mounts = {mount["mountPath"]: str(pod.folder / mount["name"]) for mount in spec["volumeMounts"]}
        self._variables = {}
        for variable in spec.get("env", []):
            if (value := self._value(variable)) is not None:
                self._variables[variable["name"]] = value
        super().__init__(self._command(spec["command"]), pod.folder / f"{spec['name']}.log")

    def launch(self):
        environment = clean_environment(**self._variables)
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=log, env=environment)

    def passes(self, name):
        probe, ip = self.spec[name], self._pod.ip
        if "exec" in probe:
            return run(*self._command(probe["exec"]["command"])).returncode == 0
        if "grpc" in probe:
            return health(f"{ip}:{probe['grpc']['port']}") == "SERVING"
        with suppress(ConnectionError):
            if "tcpSocket" in probe:
                socket.create_connection(self._pod.address(probe["tcpSocket"]["port"]).split(":")).close()
                return True
            return (
                fetch(f"http://{self._pod.address(probe['httpGet']['port'])}", probe["httpGet"]["path"]).status == 200
            )
        return False

    def terminate(self, grace_s):
        self._process.send_signal(signal.SIGTERM)
        assert self._process.wait(grace_s) == 0, self.log.read_text()

    def _command(self, words):
        redis = find_redis()
        programs = {
            "rankband": Path(sys.executable).with_name("rankband"),
            "redis-server": redis,
            "redis-cli": Path(redis).name.replace("-server", "-cli"),
        }
        return [programs[words[0]], *map(self._local, words[1:])]

    def _value(self, variable):
        if "value" in variable:
            return self._local(re.sub(r"\$\((\w+)\)", lambda found: self._variables[found[1]], variable["value"]))
        if secret := variable["valueFrom"].get("secretKeyRef"):
            data = self._pod.secrets[secret["name"]]
            return data.get(secret["key"]) if secret.get("optional") else data[secret["key"]]
        fields = {"metadata.name": self._pod.name, "status.podIP": self._pod.ip}
        return fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]

    def _local(self, text):
        paths = "|".join(map(re.escape, self._mounts))
        text = re.sub(rf"({paths})(?=/|$)", lambda found: self._mounts[found[1]], text)
        return self._pod.own(text)


class Pod:
    def __init__(self, workload, name, ip, folder, secrets, container=Container):
        self.name, self.ip, self.folder, self.secrets = name, ip, folder, secrets
        self._spec = workload["spec"]["template"]["spec"]
        for volume in self._spec["volumes"]:
            (folder / volume["name"]).mkdir(parents=True)
            if secret := volume.get("secret"):
                data = secrets[secret["secretName"]]
                for item in secret.get("items") or [{"key": key, "path": key} for key in data]:
                    (folder / volume["name"] / item["path"]).write_text(data[item["key"]])
        self.sidecars = [Container(self, spec) for spec in self._spec.get("initContainers", [])]
        [self.main] = [container(self, spec) for spec in self._spec["containers"]]
        self.role = self.main.spec["name"]

    def own(self, text):
        return re.sub(r"^0\.0\.0\.0\b", self.ip, text)

    def address(self, port_name):
        [port] = [port["containerPort"] for port in self.main.spec["ports"] if port["name"] == port_name]
        return f"{self.ip}:{port}"

    def launch(self):
        for sidecar in self.sidecars:
            sidecar.launch()
            sidecar.wait_until(lambda sidecar=sidecar: sidecar.passes("startupProbe"))
        self.main.launch()

    def wait_ready(self):
        self.main.wait_until(lambda: self.main.passes("startupProbe") and self.main.passes("readinessProbe"))
        assert all(container.passes("livenessProbe") for container in [self.main, *self.sidecars])

    def delete(self):
        """No preStop hook is run, as no Service has to forget the pod."""
        for container in [self.main, *self.sidecars]:
            container.terminate(self._spec["terminationGracePeriodSeconds"])

    def kill(self):
        for container in [self.main, *self.sidecars]:
            container.kill()
