"""A cluster in which every link that can be harmed runs through a proxy."""

from tests.harness.cluster import Cluster, Role
from tests.harness.proxy import Proxy


class LinkedCluster(Cluster):
    """Each role has `links` by name: those to its callers, to etcd and, if there is one, to Cassandra."""

    def __init__(self, folder, cassandra=None):
        store = cassandra and cassandra.url()
        super().__init__(folder, nodes=3, routers=2, coordinators=2, etcd_members=3, store=store, lease_s=2)
        self.cassandra = cassandra

    @property
    def address(self):
        return ",".join(router.links["callers"][0].address for router in self.routers)

    def _add(self, others, role, flags, wait):
        added = Role(self.folder, role, f"{role}-{len(others) + 1}", flags, self.variables())
        targets = {"callers": [added.address], "etcd": self.etcd.endpoints}
        if self.cassandra:
            targets["Cassandra"] = [f"127.0.0.1:{self.cassandra.port}"]
        links = added.links = {
            name: [self._held.enter_context(Proxy(address)) for address in addresses]
            for name, addresses in targets.items()
        }
        added.flags += ["--advertise", links["callers"][0].address]
        added.variables["RANKBAND_ETCD"] = ",".join(proxy.address for proxy in links["etcd"])
        if self.cassandra:
            added.variables["RANKBAND_STORE"] = self.cassandra.url_through(links["Cassandra"][0], self.store)
        others.append(added)
        self._held.callback(added.kill)
        added.launch()
        return added
