"""`rankband serve`: one role of a cluster."""

import os
import socket
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.running import addresses
from rankband_cli.running.options import (
    DEFAULT_LEASE_S,
    DEFAULT_PORT,
    DEFAULT_RETRY_WINDOW,
    HttpPort,
    Lease,
    LogLevel,
    RetryWindow,
    choose_http_port,
    settings,
)
from rankband_cli.times import parse_duration

app = typer.Typer()

# A node's peers learn its port from the shard map, so any will do.
_PORTS = {"router": DEFAULT_PORT, "coordinator": 7422, "node": 0}


def _setting(name: str, metavar: str | None, text: str, **rules: Any) -> Any:
    variable = "RANKBAND_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=text, **rules)


@app.command()
def serve(
    role: Annotated[
        Literal["router", "node", "coordinator"], typer.Argument(metavar="ROLE", help="router, node or coordinator.")
    ],
    etcd: Annotated[str, _setting("etcd", "HOST:PORT", "etcd's members, with commas.")],
    store: Annotated[str, _setting("store", "URL", "cassandra://HOST/KEYSPACE, or sqlite:///PATH on one machine.")],
    listen: Annotated[
        str, _setting("listen", "HOST[:PORT]", "The port is 7420 for a router, 7422 for a coordinator, any for a node.")
    ] = "127.0.0.1",
    http_host: Annotated[str, _setting("http-host", "HOST", "Router: where HTTP listens.")] = "127.0.0.1",
    http_port: HttpPort = None,
    advertise: Annotated[
        str | None, _setting("advertise", "HOST[:PORT]", "Where other roles reach it, if not where it listens.")
    ] = None,
    name: Annotated[
        str | None, _setting("name", "NAME", "A node needs one, which is its own and the same on every start.")
    ] = None,
    redis: Annotated[
        str, _setting("redis", "URL", "Node: its Redis, as redis://, rediss:// or unix://.", show_default=False)
    ] = "",
    redis_password_file: Annotated[
        Path | None, _setting("redis-password-file", "FILE", "Node: or set RANKBAND_REDIS_PASSWORD.")
    ] = None,
    drain_timeout: Annotated[
        str, _setting("drain-timeout", "DURATION", "Node: how long it waits to be emptied after SIGTERM.")
    ] = "5m",
    recover: Annotated[
        bool, _setting("recover", None, "Coordinator: rebuild a lost shard map. The old cluster must have stopped.")
    ] = False,
    expect_nodes: Annotated[
        int, _setting("expect-nodes", "N", "Coordinator: a cold start goes ahead once this many are up.", min=0)
    ] = 0,
    etcd_prefix: Annotated[str, _setting("etcd-prefix", "PREFIX", "Where the shard map is in etcd.")] = "/rankband/",
    etcd_user: Annotated[str | None, _setting("etcd-user", "NAME", "The user to sign in as.")] = None,
    etcd_password_file: Annotated[
        Path | None, _setting("etcd-password-file", "FILE", "Or set RANKBAND_ETCD_PASSWORD.")
    ] = None,
    etcd_ca_file: Annotated[Path | None, _setting("etcd-ca-file", "FILE", "Authorities to trust, in PEM.")] = None,
    etcd_cert_file: Annotated[Path | None, _setting("etcd-cert-file", "FILE", "A client certificate, in PEM.")] = None,
    etcd_key_file: Annotated[Path | None, _setting("etcd-key-file", "FILE", "Its key, in PEM.")] = None,
    lease: Lease = DEFAULT_LEASE_S,
    retry_window: RetryWindow = DEFAULT_RETRY_WINDOW,
    log_level: LogLevel = "info",
) -> None:
    """Run one role of a cluster: router, node or coordinator."""
    from rankband_core.names import NAME, NAME_RULE

    if role == "node" and not (name and redis):
        raise CommandError("a node needs --name and --redis, such as --name node-1 --redis redis://127.0.0.1:6379.")
    if name and not NAME.fullmatch(name):
        raise CommandError(f"--name {NAME_RULE}.")
    host, port = addresses.split(listen, "--listen", _PORTS[role])

    from rankband_cli.running.process import run_process
    from rankband_cli.running.roles import ROLES, Setup
    from rankband_core.shardmap.etcd import EtcdSettings

    setup = Setup(
        name=name or f"{role}-{socket.gethostname().partition('.')[0]}-{os.getpid()}",
        host=host,
        port=port,
        http_host=http_host,
        http_port=choose_http_port(http_port, port) if role == "router" else 0,
        advertise=advertise,
        etcd=EtcdSettings(
            endpoints=tuple(etcd.replace(",", " ").split()),
            prefix=etcd_prefix,
            user=etcd_user,
            password=_secret(etcd_password_file, "RANKBAND_ETCD_PASSWORD"),
            ca_file=etcd_ca_file,
            cert_file=etcd_cert_file,
            key_file=etcd_key_file,
        ),
        store=store,
        settings=settings(lease, retry_window),
        redis=redis,
        redis_password=_secret(redis_password_file, "RANKBAND_REDIS_PASSWORD") if role == "node" else "",
        drain_timeout_s=parse_duration(drain_timeout).total_seconds(),
        recover=recover,
        expected_nodes=expect_nodes,
    )
    run_process(partial(ROLES[role], setup), setup.name, log_level)


def _secret(file: Path | None, variable: str) -> str:
    """Never a flag's value, as other users can read a command line."""
    return file.read_text().rstrip("\r\n") if file else os.environ.get(variable, "")
