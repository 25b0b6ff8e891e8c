"""Times as the API carries them: whole microseconds since 1970 UTC."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

Time = datetime | int

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_microseconds(time: Time) -> int:
    """Convert an aware datetime. An integer is microseconds already."""
    if not isinstance(time, datetime):
        return time
    if time.utcoffset() is None:
        raise ValueError(f"the time {time} has no zone: give it a tzinfo, such as datetime.UTC")
    return (time - _EPOCH) // _MICROSECOND


def to_datetime(time_us: int) -> datetime:
    """Convert a `time_us` or `period_end_us` to a datetime in UTC."""
    return _EPOCH + _MICROSECOND * time_us


def format_time(time_us: int, zone: str) -> str:
    """Write ISO 8601 with the offset of `zone`."""
    return to_datetime(time_us).astimezone(ZoneInfo(zone)).isoformat().replace("+00:00", "Z")
