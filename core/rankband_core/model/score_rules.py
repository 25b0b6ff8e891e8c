"""A board's rules against cheating: checked once, then held as plain numbers. None is a rule that is off."""

from typing import Any, NamedTuple

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import invalid

_KEY_BYTES = 32


class ScoreRules(NamedTuple):
    min_score: int | None = None
    max_score: int | None = None
    max_gain: int | None = None
    max_hourly_gain: int | None = None
    gain_from: int | None = None
    max_hourly_submissions: int | None = None
    max_hourly_devices: int | None = None
    max_hourly_addresses: int | None = None
    verify_keys: tuple[bytes, ...] = ()

    @property
    def hourly(self) -> bool:
        counts = self.max_hourly_submissions or self.max_hourly_devices or self.max_hourly_addresses
        return bool(counts) or self.max_hourly_gain is not None


NO_RULES = ScoreRules()
NUMBER_RULES: tuple[Any, ...] = ScoreRules._fields[:-1]


def rules_of(board: pb.Board) -> ScoreRules:
    """`NO_RULES` itself if there are none."""
    numbers = {name: getattr(board, name) for name in NUMBER_RULES if board.HasField(name)}
    return ScoreRules(**numbers, verify_keys=tuple(board.verify_keys)) if numbers or board.verify_keys else NO_RULES


def check_rules(board: pb.Board) -> None:
    rules = rules_of(board)
    if rules.min_score is not None and rules.max_score is not None and rules.min_score > rules.max_score:
        raise invalid("board.min_score", "is above the maximum, so every score would be held")
    for name in ("max_gain", "max_hourly_gain"):
        if getattr(board, name) < 0:
            raise invalid(f"board.{name}", "cannot be negative: on an ascending board too, a gain is an improvement")
    if rules.max_hourly_submissions == 0:
        raise invalid("board.max_hourly_submissions", "must be at least 1")
    for name in ("max_hourly_devices", "max_hourly_addresses"):
        if (count := getattr(rules, name)) is not None and not 0 < count <= limits.HOURLY_DEVICES_MAX:
            raise invalid(f"board.{name}", f"must be 1 to {limits.HOURLY_DEVICES_MAX}")
    if len(rules.verify_keys) > limits.VERIFY_KEYS_MAX or any(len(key) != _KEY_BYTES for key in rules.verify_keys):
        raise invalid("board.verify_keys", f"takes up to {limits.VERIFY_KEYS_MAX} Ed25519 public keys of 32 bytes")
