"""TLS towards etcd and Cassandra."""

import ssl
from pathlib import Path

from rankband_core.errors import Misconfigured


def client_context(server: str, ca_file: Path | None, cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext:
    """Verifies the server and its name, against the system's authorities if no other is given."""
    if bool(cert_file) != bool(key_file):
        raise Misconfigured(f"give both a client certificate and its key for {server}, or neither")
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")  # never a prompt
    except OSError as error:
        files = ", ".join(str(file) for file in (ca_file, cert_file, key_file) if file)
        raise Misconfigured(f"cannot load the PEM files for TLS to {server} ({files}): {error}") from error
    return context
