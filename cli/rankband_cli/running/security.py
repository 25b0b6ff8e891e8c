"""The options that secure `up` and `serve`, and how secrets are read and handed on."""

import dataclasses
import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rankband_cli.failures import CommandError
from rankband_cli.running.options import setting
from rankband_core import limits

if TYPE_CHECKING:
    from rankband_core.server.auth.settings import Security

_SECRETS = ("auth_secret", "auth_second_secret", "cluster_secret")

AuthSecretFile = Annotated[
    Path | None, setting("auth-secret-file", "FILE", "The key of HS256 tokens. Or set RANKBAND_AUTH_SECRET.")
]
Issuer = Annotated[str | None, setting("auth-issuer", "NAME", "The `iss` of tokens. The default is rankband.")]
Audience = Annotated[str | None, setting("auth-audience", "NAME", "The `aud` of tokens. The default is rankband.")]


def read_secret(file: Path | None, variable: str) -> str | None:
    """Never a flag's value, as other users can read a command line."""
    try:
        secret = os.fsdecode(file.read_bytes()) if file else os.environ.get(variable)
        return secret and secret.encode().decode("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        # Without the file's name, which may be the secret itself by mistake.
        raise CommandError(f"cannot read the file given for {variable}: {error.strerror}.") from None
    except UnicodeError:
        raise CommandError(f"the secret given for {variable} is not UTF-8 text.") from None


def variables(security: "Security") -> dict[str, str | None]:
    """What gives a child process these settings. None is for a variable that must not be set."""
    return {
        f"RANKBAND_{name.upper()}": None if value is None else str(value)
        for name, value in (dataclasses.asdict(security) | {f"{name}_file": None for name in _SECRETS}).items()
    }


def _of_api(
    auth_secret_file: AuthSecretFile = None,
    auth_second_secret_file: Annotated[
        Path | None,
        setting("auth-second-secret-file", "FILE", "A second key to accept. Or set RANKBAND_AUTH_SECOND_SECRET."),
    ] = None,
    jwks_url: Annotated[str | None, setting("jwks-url", "URL", "Where an identity provider lists its keys.")] = None,
    auth_issuer: Issuer = None,
    auth_audience: Audience = None,
    tls_cert_file: Annotated[Path | None, setting("tls-cert-file", "FILE", "The certificate chain, in PEM.")] = None,
    tls_key_file: Annotated[Path | None, setting("tls-key-file", "FILE", "The certificate's key, in PEM.")] = None,
    tls_proxy: Annotated[bool, setting("tls-proxy", None, "A proxy or a service mesh ends TLS.")] = False,
    public_top: Annotated[
        int, setting("public-top", "N", "How much of a public board needs no token.", min=10, max=limits.PAGE_SIZE_MAX)
    ] = limits.PUBLIC_TOP,
    rate_limit: Annotated[
        int, setting("rate-limit", "N", "Calls a second for a service, server or admin token.", min=1)
    ] = limits.RATE,
    player_rate_limit: Annotated[
        int, setting("player-rate-limit", "N", "Calls a second for a player.", min=1)
    ] = limits.PLAYER_RATE,
    public_rate_limit: Annotated[
        int, setting("public-rate-limit", "N", "Calls a second with no token, in all.", min=1)
    ] = limits.PUBLIC_RATE,
) -> None:
    """Only its signature is used."""


def _of_peers(
    cluster_secret_file: Annotated[
        Path | None,
        setting("cluster-secret-file", "FILE", "The roles' shared secret. Or set RANKBAND_CLUSTER_SECRET."),
    ] = None,
    peer_ca_file: Annotated[
        Path | None, setting("peer-ca-file", "FILE", "Call other roles with TLS, trusting this authority.")
    ] = None,
    peer_name: Annotated[
        str | None, setting("peer-name", "NAME", "The name in other roles' certificates, if not their address.")
    ] = None,
) -> None:
    """Only its signature is used."""


def secured(peers: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command all of these options, as its one argument `security`."""
    groups: list[Callable[..., None]] = [_of_api, _of_peers] if peers else [_of_api]
    added = [option for group in groups for option in inspect.signature(group).parameters.values()]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            from rankband_core.server.auth.settings import Security

            chosen = {option.name: given.pop(option.name) for option in added}
            for name in _SECRETS:
                if f"{name}_file" in chosen:
                    chosen[name] = read_secret(chosen.pop(f"{name}_file"), f"RANKBAND_{name.upper()}")
            command(security=Security(**chosen), **given)

        options = [option for option in inspect.signature(command).parameters.values() if option.name != "security"]
        run.__signature__ = inspect.Signature([*options, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in (*options, *added)}
        return run

    return decorate
