"""What an update of a board would stop feeding or would drop. Pure functions."""

from collections.abc import Iterator

from rankband.v1 import types_pb2 as pb
from rankband_core.model.boards import Board
from rankband_core.model.names import ladder_parts, period_parts
from rankband_core.model.periods import WINDOW_NAMES
from rankband_core.model.segments import SegmentRules, dimension_of
from rankband_core.shardmap.view import ShardMap

_NAMED_MAX = 3


def losses(old: Board, new: pb.Board, view: ShardMap, now_us: int) -> Iterator[str]:
    """Each reads on from "this update would"."""
    prefix, rules = old.id + "/", SegmentRules(new)
    periods = [name for name in view.ladders_of if name.startswith(prefix) and name not in view.periods]
    windows = {found.window for name in periods if (found := old.calendar.named(period_parts(name)[1]))}
    for window in sorted(windows.intersection(old.windows).difference(new.windows)):
        yield f"stop feeding the scores of the window `{WINDOW_NAMES[window]}`"

    segments = {ladder_parts(ladder)[2] for name in periods for ladder in view.ladders_of[name]} - {""}
    if refused := sorted(one for one in segments if old.segments.takes(one) and not rules.takes(one)):
        yield f"stop feeding the scores of {_some(refused)}"
    for dimension in sorted((old.segments.exclusive - rules.exclusive).intersection(map(dimension_of, segments))):
        yield f"stop keeping each player in one `{dimension}` for good"

    if new.retention_s and new.retention_s != old.definition.retention_s:
        expiring = [
            period_parts(name)[1]
            for name, entry in view.periods.items()
            if name.startswith(prefix)
            and entry.state == "closed"
            and entry.closed_us + new.retention_s * 10**6 <= now_us
        ]
        if expiring:
            yield f"drop the final standings of {_some(sorted(expiring))}"


def _some(names: list[str]) -> str:
    more = len(names) - _NAMED_MAX
    return ", ".join(names[:_NAMED_MAX]) + (f" and {more:,} more" if more > 0 else "")
