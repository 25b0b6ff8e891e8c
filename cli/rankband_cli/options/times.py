"""Times and durations as people type and read them."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from rankband_cli.failures import CommandError

_UNITS_S = {"y": 31_536_000, "w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


def parse_time(text: str, zone: str) -> datetime:
    """Read ISO 8601. With no offset it is a time in `zone`, which must have shown it exactly once."""
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise CommandError(f"{text!r} is not an ISO 8601 time. Write it like 2025-06-10T18:30:00Z.") from None
    if time.tzinfo:
        return time
    try:
        time = time.replace(tzinfo=ZoneInfo(zone))
    except (KeyError, OSError):
        raise CommandError(f"{zone!r} is not a time zone. Write it like Europe/Paris or UTC.") from None
    # A bare date means the start of that day, even where the clocks change at midnight.
    if time.utcoffset() != time.replace(fold=1).utcoffset() and len(text.strip()) > len("2025-06-10"):
        raise CommandError(f"the clocks in {zone} change at {text}. Add an offset, as in {time.isoformat()}.")
    return time


def format_time(time_us: int, zone: str) -> str:
    from rankband import times

    return times.format_time(time_us, zone)


def parse_duration(text: str) -> timedelta:
    """Read 90s, 5m, 1h30m, 7d, 2w or 1y, which is 365d. A bare number is seconds."""
    compact = "".join(text.lower().split())
    if not compact or not re.fullmatch(r"\d{1,12}|(\d{1,4}y)?(\d{1,7}[wdhms]){0,5}", compact, re.ASCII):
        raise CommandError(f"{text!r} is not a duration. Write it like 90s, 5m, 1h30m or 7d.")
    return timedelta(seconds=sum(int(n) * _UNITS_S[unit or "s"] for n, unit in re.findall(r"(\d+)(\D?)", compact)))


def format_duration(seconds: int) -> str:
    parts = []
    for unit in "dhms":
        count, seconds = divmod(seconds, _UNITS_S[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
