"""Clusters in which every link that can be harmed runs through a proxy."""

from tests.harness.caller_proxy import CallerProxy
from tests.harness.cluster import Cluster, Role
from tests.harness.proxy import Proxy


class LinkedCluster(Cluster):
    """Each role has `links` by name: those to its callers, to etcd and, if there is one, to Cassandra."""

    ring = None
    _callers_proxy = Proxy

    def __init__(self, folder, cassandra, lease_s):
        store = cassandra and cassandra.url()
        super().__init__(folder, nodes=3, routers=2, coordinators=2, etcd_members=3, store=store, lease_s=lease_s)
        self.cassandra = cassandra

    @property
    def address(self):
        return ",".join(router.links["callers"][0].address for router in self.routers)

    def _add(self, others, role, flags, wait):
        added = Role(self.folder, role, f"{role}-{len(others) + 1}", flags, self.variables())
        added.links = {
            "callers": [self._held.enter_context(self._callers_proxy(added.address))],
            "etcd": [self._held.enter_context(Proxy(address)) for address in self.etcd.endpoints],
        }
        added.flags += ["--advertise", added.links["callers"][0].address]
        added.variables["RANKBAND_ETCD"] = ",".join(proxy.address for proxy in added.links["etcd"])
        self._link(added)
        others.append(added)
        self._held.callback(added.kill)
        added.launch()
        return added

    def _link(self, role):
        if self.cassandra:
            proxy = self._held.enter_context(Proxy(f"127.0.0.1:{self.cassandra.port}"))
            role.links["Cassandra"] = [proxy]
            role.variables["RANKBAND_STORE"] = self.cassandra.url_through(proxy, self.store)


class RingCluster(LinkedCluster):
    """On a `Ring`. It also has a link for the calls of each role to each other: `between[caller, called]`."""

    _callers_proxy = CallerProxy

    def __init__(self, folder, ring, lease_s):
        super().__init__(folder, ring, lease_s)
        self.ring = ring
        self.between = {}

    def _link(self, role):
        role.links["Cassandra"] = [node.clients.link_from(role) for node in self.ring.nodes]
        for other in self.roles:
            for caller, called in ((role, other), (other, role)):
                self.between[caller, called] = called.links["callers"][0].link_from(caller)
                called.links["callers"].append(self.between[caller, called])
