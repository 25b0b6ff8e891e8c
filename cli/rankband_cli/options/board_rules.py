"""The options of `rankband board` for its rules against cheating, and how it shows them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankband_cli.failures import CommandError

if TYPE_CHECKING:
    from rankband import Board
    from rankband.scores import Format
    from rankband.signing import SigningKey

_OFF = "off"
# Each rule's field in a board, and its option. The first five are scores.
_OPTIONS = {
    "min_score": "min",
    "max_score": "max",
    "max_gain": "max-gain",
    "max_hourly_gain": "max-hourly-gain",
    "gain_from": "gain-from",
    "max_hourly_submissions": "max-hourly-submissions",
    "max_hourly_devices": "max-hourly-devices",
    "max_hourly_addresses": "max-hourly-addresses",
}
_SCORES = list(_OPTIONS)[:5]
_COUNT_MAX = 2**32 - 1
_KEY_FILE_BYTES = 16 << 10


def _option(field: str, text: str) -> Any:
    return typer.Option(f"--{_OPTIONS[field]}", metavar="N|off", help=text)


Min = Annotated[str | None, _option("min_score", "Hold a score below this; on an add board, a total.")]
Max = Annotated[str | None, _option("max_score", "Hold a score above this; on an add board, a total.")]
MaxGain = Annotated[str | None, _option("max_gain", "Hold a score that improves the player's by more than this.")]
HourlyGain = Annotated[str | None, _option("max_hourly_gain", "The most that a player gains in an hour.")]
GainFrom = Annotated[str | None, _option("gain_from", "What a first score gains from, such as a starting rating.")]
Submissions = Annotated[str | None, _option("max_hourly_submissions", "The most scores of a player in an hour.")]
Devices = Annotated[str | None, _option("max_hourly_devices", "The most devices of a player in an hour.")]
Addresses = Annotated[str | None, _option("max_hourly_addresses", "The most addresses of a player in an hour.")]
VerifyKeys = Annotated[
    list[str] | None,
    typer.Option(
        "--verify-key", metavar="FILE|off", help="Take only scores signed for this Ed25519 public key, in PEM. Up to 4."
    ),
]


def settings(
    decimals: int, format: "Format", texts: Sequence[str | None], verify_keys: list[str] | None
) -> dict[str, Any]:
    """The client's arguments for the options that were given. `texts` has one for each rule, in their order."""
    from rankband import ScoreError, parse_score

    given: dict[str, Any] = {}
    for field, text in zip(_OPTIONS, texts, strict=True):
        if text is None:
            continue
        try:
            off = text.strip().lower() == _OFF
            unit: tuple[int, Format] = (decimals, format) if field in _SCORES else (0, "number")
            given[field] = value = _OFF if off else parse_score(text, *unit)
        except ScoreError as error:
            raise CommandError(f"--{_OPTIONS[field]}: {error}.") from None
        if field not in _SCORES and isinstance(value, int) and not 0 < value <= _COUNT_MAX:
            raise CommandError(f"--{_OPTIONS[field]} must be 1 to {_COUNT_MAX:,}, or off.")
    if verify_keys:
        given["verify_keys"] = [] if verify_keys == [_OFF] else [_public_key(Path(path)) for path in verify_keys]
    return given


def fields(board: "Board") -> dict[str, Any]:
    """The rules that are on."""
    from rankband import format_score

    rules: dict[str, Any] = {}
    for field in _OPTIONS:
        if board.HasField(field):  # type: ignore[arg-type]
            value = getattr(board, field)
            rules[field] = format_score(value, board.columns[0].decimals) if field in _SCORES else value
    return rules | ({"verify_keys": [key.hex() for key in board.verify_keys]} if board.verify_keys else {})


def readable(board: "Board") -> dict[str, str]:
    from rankband import format_of
    from rankband.durations import to_clock

    rules = fields(board)
    if format_of(board.columns[0]) == "time":
        rules |= {field: to_clock(rules[field]) for field in _SCORES if field in rules}
    keys = rules.pop("verify_keys", ())
    return {
        "rules": ", ".join(f"{_OPTIONS[field]} {value}" for field, value in rules.items()),
        "signed for": ", ".join(keys),
    }


def signing_key(path: Path) -> "SigningKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    if isinstance(key := _loaded(path, lambda data: load_pem_private_key(data, None)), Ed25519PrivateKey):
        return key
    raise CommandError(
        f"{path} is not an Ed25519 private key in PEM with no password. See `openssl genpkey -algorithm ed25519`."
    )


def _public_key(path: Path) -> bytes:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    if isinstance(key := _loaded(path, load_pem_public_key), Ed25519PublicKey):
        return key.public_bytes_raw()
    raise CommandError(f"{path} is not an Ed25519 public key in PEM. Get one with `openssl pkey -in KEY -pubout`.")


def _loaded(path: Path, load: Any) -> object:
    from cryptography.exceptions import UnsupportedAlgorithm

    with path.open("rb") as file:
        try:
            return load(file.read(_KEY_FILE_BYTES))
        except (ValueError, TypeError, UnsupportedAlgorithm):
            return None
