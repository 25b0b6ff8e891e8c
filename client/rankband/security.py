"""What a client shows to prove who it is, and how that is kept from others on the way."""

import ipaddress
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import grpc

# A function is asked before each attempt, so a token can be renewed. It must not block.
Token = str | Callable[[], str]
File = str | os.PathLike[str]
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9.-]+)(:\d+)?")


def is_loopback(address: str) -> bool:
    """Takes HOST or HOST:PORT. No name but localhost counts, since DNS could send any other one elsewhere."""
    if not (found := _HOST.fullmatch(address.lower())):
        return False
    try:
        return ipaddress.ip_address(found[1].strip("[]")).is_loopback
    except ValueError:
        return found[1] == "localhost"


def chosen_token(given: Token | None) -> Token:
    if given is None:
        given = os.environ.get("RANKBAND_TOKEN", "")
        if not given and (file := os.environ.get("RANKBAND_TOKEN_FILE")):
            given = _read(file, "RANKBAND_TOKEN_FILE").decode(errors="replace")
    return given if callable(given) else _checked(given)


def bearer(token: str) -> tuple[tuple[str, str], ...] | None:
    """The metadata of a call."""
    return (("authorization", f"Bearer {token}"),) if (token := _checked(token)) else None


def chosen_credentials(tls: bool | None, ca_file: File | None) -> grpc.ChannelCredentials | None:
    if tls is False and not ca_file:
        return None
    if ca_file := ca_file or os.environ.get("RANKBAND_CA_FILE"):
        authorities = _read(ca_file, "the CA file")
        # gRPC would report a bad file only as a failure to connect.
        if b"-----BEGIN CERTIFICATE-----" not in authorities:
            raise ValueError(f"the CA file {os.fspath(ca_file)} holds no certificate in PEM")
        return grpc.ssl_channel_credentials(authorities)
    return grpc.ssl_channel_credentials() if tls or _is_on("RANKBAND_TLS") else None


def check_plaintext(addresses: Sequence[str], allowed: bool | None) -> None:
    """For a client that has a token and no TLS."""
    if _is_on("RANKBAND_ALLOW_PLAINTEXT") if allowed is None else allowed:
        return
    for address in addresses:
        if not (address.startswith("unix:") or is_loopback(address)):
            raise ValueError(
                f"the token would go to {address} in plain text. Set RANKBAND_TLS=1 or RANKBAND_CA_FILE, "
                "or RANKBAND_ALLOW_PLAINTEXT=1 if something else encrypts it."
            )


def _checked(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("the token has characters that no token has: copy it again")
    return token


def _read(file: File, what: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        # Without the name, which may be a token put in the wrong place.
        raise ValueError(f"cannot read {what}: {error.strerror}") from None


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")
