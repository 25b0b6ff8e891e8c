"""A real etcd of one or more members on loopback."""

import shutil

import grpc
from aetcd import rpc
from aetcd.rpc import KVStub

from rankband_cli.local.etcd import etcd_command
from rankband_core.shardmap.etcd import EtcdSettings
from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess, make_certificate

USER, PASSWORD = "game", "etcd-s3cret"


class EtcdMember(ServerProcess):
    def __init__(self, data, port, peer_port, peer_ports, certificate, flags):
        command = etcd_command(data, port, peer_port, peer_ports, "https" if certificate else "http")
        if certificate:
            command += [f"--cert-file={certificate.cert}", f"--key-file={certificate.key}"]
            command += [f"--trusted-ca-file={certificate.cert}", "--client-cert-auth"]
        super().__init__([*command, *flags], data.with_suffix(".log"))
        self.data = data
        self.endpoint = f"127.0.0.1:{port}"
        self._certificate = certificate

    def channel(self):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        if not self._certificate:
            return grpc.insecure_channel(self.endpoint, options)
        cert, key = (file.read_bytes() for file in self._certificate)
        return grpc.secure_channel(self.endpoint, grpc.ssl_channel_credentials(cert, key, cert), options)

    def start(self):
        self.launch()
        self.wait_ready()

    def wait_ready(self):
        self.wait_until(self.has_leader)

    def wipe(self):
        self.kill()
        shutil.rmtree(self.data)

    def has_leader(self):
        return bool((status := self._status()) and status.leader)

    def is_leader(self):
        return bool((status := self._status()) and status.leader == status.header.member_id)

    def _status(self):
        try:
            with self.channel() as channel:
                return rpc.MaintenanceStub(channel).Status(rpc.StatusRequest(), timeout=2)
        except grpc.RpcError:
            return None


class Etcd:
    """A context manager. `tls` asks for client certificates too; `auth` gives USER the default prefix alone."""

    def __init__(self, folder, members=1, tls=False, auth=False, flags=()):
        self.certificate = make_certificate(folder) if tls else None
        self._auth = auth
        ports = free_ports(2 * members)
        peers = ports[members:]
        flags = ["--heartbeat-interval=50", "--election-timeout=500", "--bcrypt-cost=4", *flags]
        self.members = [
            EtcdMember(folder / f"etcd-{number}", ports[number], peers[number], peers, self.certificate, flags)
            for number in range(members)
        ]
        self.endpoints = tuple(member.endpoint for member in self.members)

    def settings(self, **changes):
        given = {"endpoints": self.endpoints}
        if self.certificate:
            cert, key = self.certificate
            given |= {"ca_file": cert, "cert_file": cert, "key_file": key}
        if self._auth:
            given |= {"user": USER, "password": PASSWORD}
        return EtcdSettings(**given | changes)

    def start(self):
        for member in self.members:
            member.launch()
        for member in self.members:
            member.wait_ready()

    def kill(self):
        for member in self.members:
            member.kill()

    def compact(self, revision):
        """As root, on an etcd with `auth`."""
        with self.members[0].channel() as channel:
            token = rpc.AuthStub(channel).Authenticate(rpc.AuthenticateRequest(name="root", password=PASSWORD)).token
            KVStub(channel).Compact(rpc.CompactionRequest(revision=revision), metadata=[("token", token)])

    def __enter__(self):
        try:
            self.start()
            if self._auth:
                self._enable_auth()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def _enable_auth(self):
        with self.members[0].channel() as channel:
            auth = rpc.AuthStub(channel)
            for name in ("root", USER):
                auth.UserAdd(rpc.AuthUserAddRequest(name=name, password=PASSWORD))
                auth.RoleAdd(rpc.AuthRoleAddRequest(name=name))
                auth.UserGrantRole(rpc.AuthUserGrantRoleRequest(user=name, role=name))
            prefix = rpc.Permission(permType=rpc.Permission.READWRITE, key=b"/rankband/", range_end=b"/rankband0")
            auth.RoleGrantPermission(rpc.AuthRoleGrantPermissionRequest(name=USER, perm=prefix))
            auth.AuthEnable(rpc.AuthEnableRequest())
