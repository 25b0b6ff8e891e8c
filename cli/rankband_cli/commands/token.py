"""`rankband token create`."""

from typing import Annotated, Literal

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import Json
from rankband_cli.options.times import parse_duration
from rankband_cli.output.text import print_json, print_line
from rankband_cli.running.security import Audience, AuthSecretFile, Issuer, read_secret

app = typer.Typer(help="Make tokens.", no_args_is_help=True)


@app.command()
def create(
    scope: Annotated[
        Literal["player", "service", "support", "server", "admin"],
        typer.Argument(metavar="SCOPE", case_sensitive=False, help="player, service, support, server or admin."),
    ],
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="The player's id, or a name for the holder.")],
    board: Annotated[
        list[str] | None, typer.Option("--board", metavar="BOARD", help="Limit it to this board. Repeat for several.")
    ] = None,
    expires: Annotated[str, typer.Option(metavar="DURATION", help="How long it lasts, such as 15m or 90d.")] = "1d",
    auth_secret_file: AuthSecretFile = None,
    auth_issuer: Issuer = None,
    auth_audience: Audience = None,
    as_json: Json = False,
) -> None:
    """Sign a token with the service's secret, and print it. The service need not be running."""
    from rankband_core.model.names import NAME, NAME_RULE
    from rankband_core.server.auth.caller import Scope
    from rankband_core.server.auth.settings import Security
    from rankband_core.server.auth.tokens import create_token

    secret = read_secret(auth_secret_file, "RANKBAND_AUTH_SECRET")
    if secret is None:
        raise CommandError("there is no secret to sign with. Set RANKBAND_AUTH_SECRET, or give --auth-secret-file.")
    if not all(map(NAME.fullmatch, board or ())):
        raise CommandError(f"--board {NAME_RULE}.")
    if (lifetime_s := int(parse_duration(expires).total_seconds())) < 1:
        raise CommandError("--expires must be at least 1s.")
    security = Security(auth_secret=secret, auth_issuer=auth_issuer, auth_audience=auth_audience)
    token = create_token(security, Scope[scope.upper()], subject, lifetime_s, board or ())
    if as_json:
        print_json({"token": token})
    else:
        print_line(token)
