"""A real Cassandra node on loopback. It asks for a password, and speaks TLS to the clients that do."""

import itertools
import json
from urllib.parse import urlencode

from tests.harness.jvm import jars, java
from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess, make_certificate

USER = PASSWORD = "cassandra"

_EXPORTS = """java.base/jdk.internal.misc java.base/java.lang.ref java.management.rmi/com.sun.jmx.remote.internal.rmi
    java.management/com.sun.jmx.remote.security java.rmi/sun.rmi.registry java.rmi/sun.rmi.server java.sql/java.sql
    jdk.unsupported/sun.misc"""
_OPENS = """java.lang java.lang.module java.lang.reflect java.io java.nio java.util sun.nio.ch jdk.internal.loader
    jdk.internal.ref jdk.internal.reflect jdk.internal.math jdk.internal.module jdk.internal.util.jar"""
_LOGBACK = """<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%d %p %m%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>"""


class Cassandra(ServerProcess):
    def __init__(self, folder, tuned=False, config=(), options=()):
        """`tuned` gives the JVM its optimizing compiler, as a deployed one has. Without, it leaves tests the cores.

        `config` changes cassandra.yaml, and `options` go to the JVM.
        """
        [agent] = jars("cassandra").glob("jamm-*.jar")
        self.port, storage_port = free_ports(2)
        self.certificate = make_certificate(folder)
        self._keyspaces = (f"test_{number}" for number in itertools.count(1))
        self._password_file = folder / "password"
        self._password_file.write_text(PASSWORD)
        (folder / "server.pem").write_text(self.certificate.key.read_text() + self.certificate.cert.read_text())
        (folder / "logback.xml").write_text(_LOGBACK)
        (folder / "cassandra.yaml").write_text(json.dumps(_config(folder, self.port, storage_port) | dict(config)))
        super().__init__(_command(folder, agent, tuned, options), folder / "cassandra.log")

    def start(self):
        first = not self.log.exists()
        signs = ["Startup complete"] + ["Created default superuser role"] * first
        self.launch()
        self.wait_until(lambda: all(sign in self.log.read_text() for sign in signs))

    def url(self, keyspace=None, **settings):
        """A store's URL, login included: by default that of a keyspace that does not exist yet."""
        query = {"replication": 1, "user": USER, "password_file": self._password_file} | settings
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f"cassandra://127.0.0.1:{self.port}/{keyspace or next(self._keyspaces)}?{given}"

    def url_through(self, proxy, url=None):
        """The same store as `url`, by way of a proxy."""
        return (url or self.url()).replace(f":{self.port}/", f":{proxy.port}/")


def _config(folder, port, storage_port):
    seeds = [{"seeds": f"127.0.0.1:{storage_port}"}]
    return {
        "cluster_name": "test",
        "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
        "endpoint_snitch": "SimpleSnitch",
        "commitlog_sync": "batch",
        "seed_provider": [{"class_name": "org.apache.cassandra.locator.SimpleSeedProvider", "parameters": seeds}],
        "listen_address": "127.0.0.1",
        "rpc_address": "127.0.0.1",
        "storage_port": storage_port,
        "native_transport_port": port,
        "auto_snapshot": False,
        "authenticator": "PasswordAuthenticator",
        "client_encryption_options": {
            "enabled": True,
            "optional": True,
            "ssl_context_factory": {"class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"},
            "keystore": str(folder / "server.pem"),
        },
    }


def _command(folder, agent, tuned, options):
    return [
        *java("cassandra", "1g"),
        *["-XX:TieredStopAtLevel=4"] * tuned,
        f"-javaagent:{agent}",
        "-Djdk.attach.allowAttachSelf=true",
        "-Dio.netty.tryReflectionSetAccessible=true",
        *(f"--add-exports={package}=ALL-UNNAMED" for package in _EXPORTS.split()),
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENS.split()),
        "--add-opens=jdk.management/com.sun.management.internal=ALL-UNNAMED",
        f"-Dcassandra.config={(folder / 'cassandra.yaml').as_uri()}",
        f"-Dcassandra.storagedir={folder}",
        "-Dcassandra-foreground=yes",
        "-Dcassandra.skip_wait_for_gossip_to_settle=0",
        "-Dcassandra.superuser_setup_delay_ms=0",
        "-Dcassandra.auth_bcrypt_gensalt_log2_rounds=4",
        f"-Dlogback.configurationFile={folder / 'logback.xml'}",
        *options,
        "org.apache.cassandra.service.CassandraDaemon",
    ]
