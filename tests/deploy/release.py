"""The chart, installed on loopback with auth and TLS, over a real etcd, Cassandra and Kafka that each need a login."""

import random
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka.admin import AdminClient

from rankband import Client
from tests.deploy.chart import render, workloads
from tests.deploy.pods import Pod
from tests.harness import cassandra as cassandra_server
from tests.harness import etcd as etcd_server
from tests.harness import kafka as kafka_server
from tests.harness.scraping import Scrape
from tests.harness.server_process import make_certificate
from tests.harness.tokens import SECRET, token
from tests.harness.up import wait_for


class Release(ExitStack):
    def __init__(self, cassandra, kafka):
        super().__init__()
        # pytest's folders can be too deep for a socket.
        self._folder = Path(tempfile.mkdtemp(prefix="rankband-", dir="/tmp"))
        self.callback(shutil.rmtree, self._folder)
        self._cassandra = cassandra
        self.kafka = kafka
        self.pods, self.every_pod = [], []
        self._network = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
        self._router_ips = [f"{self._network}.{host}" for host in (1, 2)]

    def install(self):
        self.etcd = self.enter_context(etcd_server.Etcd(self._folder, tls=True, auth=True))
        self.topic = self.kafka.new_topic()
        # On a busy machine a new JVM's first handshake takes longer than an ingester waits as it starts.
        self.kafka.client(AdminClient, bootstrap_servers=self.kafka.secure_address, **self._sasl()).list_topics(
            timeout=60
        )
        names = ["DNS:rankband", *(f"IP:{ip}" for ip in self._router_ips)]
        self.certificate = make_certificate(self._folder, "rankband", names)
        self._workloads = workloads(render(self._values()))
        for role, workload in self._workloads.items():
            for number in range(workload["spec"].get("replicas", 2)):
                self.pods.append(self._launch(role, f"{workload['metadata']['name']}-{number}", number))
        for pod in self.pods:
            pod.wait_ready()
        self.wait_whole()

    def of(self, role):
        return [pod for pod in self.pods if pod.role == role]

    def replace(self, old):
        """A router keeps its address, which stands in for the Service. Any other pod gets a new one."""
        old.delete()
        new = self.pods[self.pods.index(old)] = self._launch(old.role, old.name, int(old.name.rpartition("-")[2]))
        new.wait_ready()

    def client(self):
        addresses = [pod.address("grpc") for pod in self.of("router")]
        return self.enter_context(Client(addresses, token=token("admin"), ca_file=self.certificate.cert))

    def total(self, role, name, **labels):
        return sum(Scrape(pod.address("metrics")).total(name, **labels) for pod in self.of(role))

    def wait_whole(self):
        wait_for(lambda: self.total("coordinator", "cluster_nodes", state="up") == len(self.of("node")), 120)
        wait_for(lambda: self.total("coordinator", "cluster_serving") == 1, 120)

    def _launch(self, role, name, number):
        serial = len(self.every_pod)
        ip = self._router_ips[number] if role == "router" else f"{self._network}.{10 + serial}"
        pod = Pod(self._workloads[role], name, ip, self._folder / str(serial), self._secrets())
        self.every_pod.append(pod)
        self.callback(pod.kill)
        pod.launch()
        return pod

    def _values(self):
        return {
            "etcd": {
                "endpoints": [member.endpoint for member in self.etcd.members],
                "loginSecret": "etcd-login",
                "caSecret": "etcd-tls",
                "clientCertificateSecret": "etcd-tls",
            },
            "cassandra": {"hosts": [f"127.0.0.1:{self._cassandra.port}"], "replication": 1, "loginSecret": "db-login"},
            # A dozen processes share a test machine's two cores.
            "leaseSeconds": 20,
            "router": {"connectionAgeSeconds": 3},
            "ingest": {
                "replicas": 1,
                "brokers": [self.kafka.secure_address],
                "topics": [self.topic],
                "configSecret": "kafka",
            },
        }

    def _secrets(self):
        return {
            "rankband-cluster": {"secret": "cluster-" * 4},
            "rankband-tokens": {"secret": SECRET},
            "rankband-tls": _tls(self.certificate),
            "etcd-tls": _tls(self.etcd.certificate),
            "etcd-login": _login(etcd_server),
            "db-login": _login(cassandra_server),
            "kafka": {"kafka.properties": "".join(f"{name}={value}\n" for name, value in self._sasl().items())},
        }

    def _sasl(self):
        return {
            "security.protocol": "sasl_ssl",
            "ssl.ca.location": str(self.kafka.certificate.cert),
            "sasl.mechanism": "PLAIN",
            "sasl.username": kafka_server.USER,
            "sasl.password": kafka_server.PASSWORD,
        }


def _login(server):
    """As `kubectl create secret --from-file` reads them, each with its file's last newline."""
    return {"username": f"{server.USER}\n", "password": f"{server.PASSWORD}\n"}


def _tls(certificate):
    cert, key = (file.read_text() for file in certificate)
    return {"ca.crt": cert, "tls.crt": cert, "tls.key": key}
