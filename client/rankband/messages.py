"""Builds the API's messages from plain arguments."""

from collections.abc import Iterable
from os import urandom
from typing import Any, Literal, TypedDict, Unpack

from rankband.signing import SigningKey, sign
from rankband.times import Time, to_microseconds
from rankband.v1 import leaderboard_pb2, types_pb2
from rankband.v1.leaderboard_pb2 import Submission
from rankband.v1.types_pb2 import Ladder, Season

Operator = Literal["best", "set", "add"]
Order = Literal["desc", "asc"]
Ties = Literal["first", "shared", "random"]
Window = Literal["all", "daily", "weekly", "monthly", "season"]
Precision = Literal["exact", "approximate"]

_ENUMS: dict[str, Any] = {
    "operator": types_pb2.Operator,
    "order": types_pb2.Order,
    "format": types_pb2.Format,
    "ties": types_pb2.Ties,
    "window": types_pb2.Window,
    "move": types_pb2.Move,
    "precision": leaderboard_pb2.Precision,
}
_NUMBERS = {
    kind: {name.partition("_")[2].lower(): number for name, number in enum.items() if number}
    for kind, enum in _ENUMS.items()
}


class Choice(TypedDict, total=False):
    """Chooses one ladder of a board. With none of these: the first window's current period, and no segment."""

    window: Window | None
    period: str | None
    segment: str | None


class Event(TypedDict, total=False):
    """What a score may come with."""

    subscores: Iterable[int] | None
    event_id: str | None
    at: Time | None
    metadata: str | None
    segments: Iterable[str] | None
    suspect: str | None
    device: str | None
    address: str | None
    signing_key: SigningKey | None
    if_score: int | None
    if_absent: bool


def enum_number(kind: str, name: str | None) -> Any:
    """("order", "asc") gives ORDER_ASC. None leaves the field unset."""
    if name is None:
        return None
    if name not in _NUMBERS[kind]:
        raise ValueError(f"{kind} must be one of {', '.join(_NUMBERS[kind])}, not {name!r}")
    return _NUMBERS[kind][name]


def enum_name(kind: str, number: int) -> str:
    """("order", ORDER_ASC) gives "asc"."""
    return str(_ENUMS[kind].Name(number)).partition("_")[2].lower()


def ladder(board: str, **choice: Unpack[Choice]) -> Ladder:
    """Name one ranking of a board."""
    if not choice:
        return Ladder(board=board)
    fields: dict[str, Any] = {**choice, "window": enum_number("window", choice.get("window"))}
    if unknown := fields.keys() - Choice.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    return Ladder(board=board, **fields)


def season(name: str, start: Time | None = None, end: Time | None = None) -> Season:
    """Describe a season, up to but not including `end`."""
    start_us, end_us = (None if time is None else to_microseconds(time) for time in (start, end))
    return Season(name=name, start_us=start_us, end_us=end_us)


def listed(texts: Iterable[str]) -> Iterable[str]:
    """Take a lone string as one item, where iterating would give its letters."""
    return (texts,) if isinstance(texts, str) else texts


def one_or_many(player: str | Iterable[str]) -> dict[str, Any]:
    """The fields of a request that takes either."""
    return {"player": player} if isinstance(player, str) else {"players": player}


def new_event_id() -> str:
    # Not a counter, which a forked worker would repeat. The service keeps 64 bits of it.
    return urandom(12).hex()


def submission(
    board: str,
    player: str,
    score: int,
    *,
    subscores: Iterable[int] | None = None,
    event_id: str | None = None,
    at: Time | None = None,
    metadata: str | None = None,
    segments: Iterable[str] | None = None,
    position: int | None = None,
    suspect: str | None = None,
    device: str | None = None,
    address: str | None = None,
    signing_key: SigningKey | None = None,
    if_score: int | None = None,
    if_absent: bool = False,
) -> Submission:
    """Describe one event. It gets an event id unless it has one or a position, so it counts once if sent twice."""
    if score is None:
        raise TypeError("score must be an integer, not None")  # Protobuf would take it for 0.
    item = Submission(board=board, player=player, score=score)
    if event_id or signing_key or not position:
        item.event_id = event_id or new_event_id()
    # Each field that is named costs time, even if it is empty.
    if position:
        item.position = position
    if subscores is not None:
        item.subscores.extend(subscores)
    if at is not None:
        item.time_us = to_microseconds(at)
    if metadata:
        item.metadata = metadata
    if segments:
        item.segments.extend(listed(segments))
    if suspect or device or address:
        item.suspect, item.device, item.address = suspect or "", device or "", address or ""
    if if_score is not None or if_absent:
        item.MergeFrom(Submission(if_score=if_score, if_absent=if_absent))
    return sign(item, signing_key) if signing_key else item
