"""What a cassandra:// URL says. No message here repeats the URL, which may hold a secret by mistake."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec.structs import replace

from rankband_core.errors import Misconfigured

USER_VARIABLE = "RANKBAND_STORE_USER"
PASSWORD_VARIABLE = "RANKBAND_STORE_PASSWORD"
DEFAULT_PORT = 9042


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    replication: Annotated[int, msgspec.Meta(ge=1)] = 3  # used only to create the keyspace
    datacenter: str = ""  # the one that the keyspace has recorded, or its only one
    allow_periodic_sync: bool = False  # accepts a single replica that acknowledges writes before they are on its disk
    user: str = ""
    password_file: Path | None = None
    tls: bool = False  # any of the four settings below turns it on too
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    server_name: str = ""  # expected in each node's certificate, in place of the node's address

    @property
    def uses_tls(self) -> bool:
        return any((self.tls, self.ca_file, self.cert_file, self.key_file, self.server_name))


class CassandraSettings(msgspec.Struct, frozen=True):
    hosts: tuple[tuple[str, int], ...]
    keyspace: str
    options: Options
    login: tuple[str, str] | None  # user and password

    def within(self, datacenter: str) -> Self:
        return replace(self, options=replace(self.options, datacenter=datacenter))

    def __repr__(self) -> str:
        return f"Cassandra at {','.join(f'{host}:{port}' for host, port in self.hosts)}"


def parse_url(url: str, environment: Mapping[str, str]) -> CassandraSettings:
    location, _, query = url.removeprefix("cassandra://").partition("?")
    hosts, _, keyspace = location.partition("/")
    given = dict(parse_qsl(query, keep_blank_values=True))
    if "@" in location or "password" in given or ("@" in query and not keyspace):
        raise Misconfigured(f"keep the password out of the store's URL: set {USER_VARIABLE} and {PASSWORD_VARIABLE}")
    # The name goes into statements as it is.
    if not re.fullmatch(r"[a-zA-Z]\w{0,47}/?", keyspace, re.ASCII):
        raise Misconfigured(
            "end the store's URL with a keyspace of up to 48 letters, digits and underscores, starting with a letter: "
            "cassandra://HOST/rankband"
        )
    try:
        options = msgspec.convert(given, Options, strict=False, dec_hook=lambda kind, text: kind(text))
    except msgspec.ValidationError as error:
        known = ", ".join(Options.__struct_fields__)
        raise Misconfigured(f"bad setting in the store's URL: {error}. The settings are {known}") from None
    login = _login(options, environment)
    return CassandraSettings(tuple(map(_host, hosts.split(","))), keyspace.rstrip("/").lower(), options, login)


def _host(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text.strip()}")
        if parts.hostname:
            return parts.hostname, parts.port or DEFAULT_PORT
    except ValueError:
        pass
    raise Misconfigured("give the hosts in the store's URL as HOST or HOST:PORT, with commas between them")


def _login(options: Options, environment: Mapping[str, str]) -> tuple[str, str] | None:
    # A Kubernetes secret that was made from a file ends in that file's newline.
    user = options.user or environment.get(USER_VARIABLE, "").rstrip("\r\n")
    password = environment.get(PASSWORD_VARIABLE, "").rstrip("\r\n")
    if options.password_file:
        try:
            password = options.password_file.read_text().rstrip("\r\n")
        except OSError as error:
            raise Misconfigured(f"cannot read the store's password_file: {error}") from error
    if bool(user) != bool(password):
        raise Misconfigured(f"give both a user and a password for the store: {USER_VARIABLE} and {PASSWORD_VARIABLE}")
    return (user, password) if user else None
