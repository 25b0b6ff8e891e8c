"""The command line of an etcd member on loopback."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path


def etcd_command(
    data: Path, client_port: int, peer_port: int, peer_ports: Sequence[int] = (), scheme: str = "http"
) -> list[str]:
    """`peer_ports` lists every member's peer port, this one's too, when there are several."""
    client_url = f"{scheme}://127.0.0.1:{client_port}"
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
        f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
        f"--initial-advertise-peer-urls=http://127.0.0.1:{peer_port}",
        f"--initial-cluster={','.join(f'{name}=http://127.0.0.1:{port}' for name, port in members.items())}",
        "--logger=zap",
        "--log-level=warn",
    ]
