"""Several real Cassandra nodes on loopback addresses, with a proxy before each of their ports. Linux only."""

import contextlib
import itertools
from urllib.parse import urlencode

from tests.harness.caller_proxy import CallerProxy
from tests.harness.cassandra import Cassandra
from tests.harness.ports import free_ports


class RingNode(Cassandra):
    """It listens on 127.0.1.N, and announces 127.0.2.N, where its proxies `clients` and `peers` are."""

    def __init__(self, folder, number, datacenter, count, ports, config, options):
        folder.mkdir(parents=True)
        self.name, self.host = f"cassandra-{number}", f"127.0.2.{number}"
        own, (port, storage_port) = f"127.0.1.{number}", ports
        self.clients, self.peers = (CallerProxy(f"{own}:{one}", listen=(self.host, one)) for one in ports)
        seeds = [{"seeds": ",".join(f"127.0.2.{other + 1}:{storage_port}" for other in range(count))}]
        rack = folder / "rackdc.properties"
        rack.write_text(f"dc={datacenter}\nrack=rack1\n")
        placed = {
            "seed_provider": [{"class_name": "org.apache.cassandra.locator.SimpleSeedProvider", "parameters": seeds}],
            "endpoint_snitch": "GossipingPropertyFileSnitch",
            "listen_address": own,
            "rpc_address": own,
            "broadcast_address": self.host,
            "broadcast_rpc_address": self.host,
            "native_transport_port": port,
            "storage_port": storage_port,
            "num_tokens": 1,
            "initial_token": str(number * (2**64 // (count + 1)) - 2**63),
            # Logins have one replica by default, so a node's loss would refuse them.
            "authenticator": "AllowAllAuthenticator",
            "client_encryption_options": {"enabled": False},
        }
        options = [
            *options,
            "-Xmx512m",
            f"-Dcassandra-rackdc.properties={rack.as_uri()}",
            "-Dcassandra.ring_delay_ms=1000",
            "-Dcassandra.approximate_time_precision_ms=50",
        ]
        super().__init__(folder, config=placed | config, options=options)
        # Its idle workers poll for work, in sleeps of microseconds. A coarser timer saves most of their wakings.
        self.command = ["/bin/sh", "-c", 'echo 1000000 >/proc/self/timerslack_ns; exec "$@"', "sh", *self.command]
        self.port = port

    def wait_ready(self):
        self.wait_until(lambda: "Startup complete" in self.log.read_text())

    def sees(self, other):
        states = [line for line in self.log.read_text().splitlines() if f"/{other.host}:" in line and "is now" in line]
        return any(line.endswith("UP") for line in [one for one in states if one.endswith(("UP", "DOWN"))][-1:])


class Ring:
    """A context manager, with a node in each of the named data centres. `config` and `options` are `Cassandra`'s."""

    def __init__(self, folder, datacenters=("east",) * 3, options=(), **config):
        ports = free_ports(2)
        self.nodes = [
            RingNode(folder / f"cassandra-{number}", number, datacenter, len(datacenters), ports, config, options)
            for number, datacenter in enumerate(datacenters, 1)
        ]
        # By the node that connects and the one that listens.
        self.links = {(one, other): other.peers.link_from(one) for one, other in itertools.permutations(self.nodes, 2)}
        self._keyspaces = (f"test_{number}" for number in itertools.count(1))

    def url(self, keyspace=None, nodes=None, **settings):
        hosts = ",".join(node.clients.address for node in nodes or self.nodes)
        return f"cassandra://{hosts}/{keyspace or next(self._keyspaces)}?{urlencode(settings)}"

    def links_of(self, node):
        """Those with the other nodes, in both directions."""
        return [link for ends, link in self.links.items() if node in ends]

    def wait_whole(self):
        for node in self.nodes:
            node.wait_ready()
        for one, other in self.links:
            one.wait_until(lambda one=one, other=other: one.sees(other))

    def __enter__(self):
        with contextlib.ExitStack() as held:
            for node in self.nodes:
                for end in (node.clients.close, node.peers.close, node.kill):
                    held.callback(end)
                node.launch()
            self.wait_whole()
            self._held = held.pop_all()
        return self

    def __exit__(self, *_):
        self._held.close()
