"""Where a process listens, and where its peers find it."""

import ipaddress
import re

from rankband_cli.failures import CommandError

_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[\w:.%]+\])(:(?P<port>\d{1,5}))?", re.ASCII)


def split(address: str, option: str, default_port: int) -> tuple[str, int]:
    """Reads HOST or HOST:PORT. An IPv6 host is in brackets, and keeps them."""
    found = _ADDRESS.fullmatch(address.strip())
    if not found or found["host"].isdigit() or int(found["port"] or 0) > 65535:
        raise CommandError(f"{option}: {address!r} is not HOST:PORT. Write it like 127.0.0.1:7420 or [::1]:7420.")
    return found["host"], int(found["port"] or default_port)


def advertised(given: str | None, host: str, port: int) -> str:
    """By default, where it listens."""
    if given:
        host, port = split(given, "--advertise", port)
    if _is_wildcard(host) or not port:
        raise CommandError(f"other roles cannot connect to {host}:{port}. Give this machine's address as --advertise.")
    return f"{host}:{port}"


def _is_wildcard(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_unspecified
    except ValueError:
        return False
