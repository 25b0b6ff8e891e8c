"""The command line of an etcd member on this machine."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote


def etcd_command(
    data: Path, client_port: int, peer_port: int, peer_ports: Sequence[int] = (), scheme: str = "http"
) -> list[str]:
    """`peer_ports` lists every member's peer port, this one's too, when there are several."""
    client_url = f"{scheme}://127.0.0.1:{client_port}"
    peer_host = "unix://127.0.0.1" if scheme == "unix" else "http://127.0.0.1"
    members = {f"member-{number}": port for number, port in enumerate(peer_ports or [peer_port], 1)}
    return [
        # etcd takes settings from ETCD_* variables too, and those are meant for some other etcd.
        "env",
        *(word for name in os.environ if name.startswith("ETCD_") for word in ("-u", name)),
        *(["ETCD_UNSUPPORTED_ARCH=arm64"] if platform.machine() in ("aarch64", "arm64") else []),
        "etcd",
        f"--name={next(name for name, port in members.items() if port == peer_port)}",
        f"--data-dir={data}",
        f"--listen-client-urls={client_url}",
        f"--advertise-client-urls={client_url}",
        f"--listen-peer-urls={peer_host}:{peer_port}",
        f"--initial-advertise-peer-urls={peer_host}:{peer_port}",
        f"--initial-cluster={','.join(f'{name}={peer_host}:{port}' for name, port in members.items())}",
        "--logger=zap",
        "--log-level=warn",
    ]


def private_etcd_command(data: Path, sockets: Path) -> tuple[list[str], str]:
    """The command and the endpoint of an etcd with no TCP port, to which any web page or local user could write."""
    # etcd names a socket after the URL's host and port, in its working folder. It will not start over one that a
    # killed etcd has left.
    in_folder = [
        "/bin/sh",
        "-c",
        'cd "$0" && command -p rm -f 127.0.0.1:2379 127.0.0.1:2380 && exec "$@"',
        str(sockets),
    ]
    return [*in_folder, *etcd_command(data, 2379, 2380, scheme="unix")], f"unix:{quote(str(sockets))}/127.0.0.1:2379"
