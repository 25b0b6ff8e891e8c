"""What a board's clone makes of its ladders and records. Pure functions."""

import struct

from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure, Reason
from rankband_core.model.boards import Board
from rankband_core.model.names import ladder_name, ladder_parts

_SCORE_RULES = ("min_score", "max_score", "max_gain", "max_hourly_gain", "gain_from")


def scale_rules(board: pb.Board, places: int) -> None:
    """Keeps the meaning of the rules and tiers, which are in the smallest unit, for a score with more decimals."""
    tiers = [(tier, "score") for tier in board.tiers]
    for holder, field in (*((board, rule) for rule in _SCORE_RULES), *tiers):
        if holder.HasField(field):
            value = getattr(holder, field)
            scaled = value * 10**places if places >= 0 else value // 10**-places
            setattr(holder, field, max(min(scaled, 2**63 - 1), -(2**63)))


def require_fit(old: pb.Board, new: pb.Board, segments: int) -> None:
    """Raises unless the new board can take the scores of the old, which has so many segments."""
    rounded = any(after.decimals < before.decimals for before, after in zip(old.columns, new.columns, strict=False))
    problems = {
        "fewer columns or decimals": rounded or len(new.columns) < len(old.columns),
        "other leagues or smaller groups": new.leagues != old.leagues or new.group_size < old.group_size,
        "a new exclusive dimension": set(new.exclusive_dimensions) - set(old.exclusive_dimensions),
        "a new cap on entrants": new.max_entrants and not old.max_entrants,
        f"room for fewer than its {segments:,} segments": 0 < new.segments_max < segments,
    }
    for problem in filter(problems.get, problems):
        raise Failure(Reason.NOT_POSSIBLE, f"with_scores: those of {old.name} do not fit a board with {problem}")


class Cloning:
    def __init__(self, old: Board, new: Board) -> None:
        self.old = old
        self.new = new
        pairs = zip(old.definition.columns, new.definition.columns, strict=False)
        self._factors = [10 ** (after.decimals - before.decimals) for before, after in pairs]
        self._same_scores = old.columns.descending == new.columns.descending and set(self._factors) == {1}
        directions = new.columns.descending[: len(self._factors)] == old.columns.descending
        self.keeps_order = directions and old.random_ties == new.random_ties

    def has_period(self, name: str) -> bool:
        """Periods go by name. Those of a window that the old board had given up are kept too."""
        period = self.new.calendar.named(name)
        return period is not None and (period.window in self.new.windows or period.window not in self.old.windows)

    def runs_on(self, name: str, now_us: int) -> bool:
        """Whether a period that has ended on the old board has not on the new, as in a zone further west."""
        old, new = self.old.calendar.named(name), self.new.calendar.named(name)
        return bool(old and new and new.end_us > max(old.end_us, now_us))

    def ladder(self, name: str) -> str:
        """The new board's ladder for one of the old, or "" if it has none."""
        (_, period, segment), old, new = ladder_parts(name), self.old.segments, self.new.segments
        taken = (new.takes(segment) or not old.takes(segment)) if segment else new.has_global
        return ladder_name(self.new.id, period, segment) if taken and self.has_period(period) else ""

    def record(self, record: bytes) -> bytes:
        """Also for a score alone."""
        if self._same_scores:
            return record
        old, new = self.old.columns, self.new.columns
        values = zip((old.score(record), *old.subscores(record)), self._factors, strict=True)
        score, *subscores = [value * factor for value, factor in values]
        subscores += [0] * (len(new.descending) - len(old.descending))
        try:
            return record[: old.seat_end] + new.bare.pack(score, subscores) + record[old.score_end :]
        except (struct.error, OverflowError):
            raise Failure(Reason.SCORE_OVERFLOW, f"board.columns: a score of {self.old.name} does not fit") from None
